"""Foreground segmentation: which pixels of an image show the prop."""
