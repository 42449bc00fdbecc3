"""The worker's socket protocol, its client and its launcher."""
