"""The add-on's panels and widgets."""
