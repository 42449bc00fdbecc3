"""Content hashes for cache keys and manifests."""

import hashlib
from functools import cache
from pathlib import Path

import actr


def hash_values(*values: object) -> str:
    """Return 20 hex digits for `values`, which are bytes or objects whose `repr` is complete."""
    total = hashlib.sha256()
    for value in values:
        total.update(hashlib.sha256(value if isinstance(value, bytes) else repr(value).encode()).digest())
    return total.hexdigest()[:20]


def hash_file(path: Path) -> str:
    with path.open("rb") as file:
        return hash_values(hashlib.file_digest(file, "sha256").digest())


@cache
def get_code_revision() -> str:
    """Return a hash of the `actr` package's source. Unlike a version number, it changes with every update."""
    return hash_values(*(path.read_bytes() for path in sorted(Path(actr.__file__).parent.rglob("*.py"))))
