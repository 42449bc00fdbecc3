"""Networks, and finding, downloading and strictly loading their weights."""
