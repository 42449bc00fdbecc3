"""Output files: mesh formats, previews and view layouts for other tools."""
