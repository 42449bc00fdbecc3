"""Specifications of the back ends and of their checkpoints."""
