"""Image to prediction: the pose, a draft shape, slices and difference maps."""
