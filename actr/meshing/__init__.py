"""Surface extraction, repair, decimation, unwrapping, texture baking and shape metrics."""
