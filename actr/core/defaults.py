"""Defaults that the command line and the add-on show. They live apart so that showing them loads no numpy."""

VIEW_COUNT = 21
MAX_VIEW_COUNT = 361
ELEVATION_STEP = 5.0
START_ELEVATION = 15.0
MAX_ELEVATION = 75.0
VIEW_SIZE = 576
FACE_BUDGET = 20_000
MIN_FACES, MAX_FACES = 100, 200_000
COVERAGE_RESOLUTION = 1024
"""In texels along one side of a UV tile."""
DEVICES = ("auto", "cpu", "cuda", "mps")
IMAGE_SUFFIXES = (
    ".png",
    ".jpg",
    ".jpeg",
    ".webp",
    ".tif",
    ".tiff",
    ".bmp",
    ".heic",
    ".heif",
    ".avif",
    ".tga",
    ".ppm",
    ".pgm",
)
VIDEO_SUFFIXES = (".mp4", ".mov", ".m4v", ".webm", ".mkv", ".gif")
