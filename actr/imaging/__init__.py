"""Image codecs, resampling, masks and view selection."""
