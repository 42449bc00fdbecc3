"""Results in the user's scene: collections, blocks, orbits and heatmaps."""
