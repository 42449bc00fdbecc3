"""NumPy and Embree release the interpreter lock, so threads use every core.

The pool is joined before the call returns and its tasks never touch bpy, which keeps it safe in Blender.
"""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

THREAD_COUNT = min(int(os.environ.get("OMP_NUM_THREADS", "").partition(",")[0] or os.cpu_count() or 1), 8)


def map_in_threads(function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """Return `function(item)` for each of `items`, in order."""
    with ThreadPoolExecutor(THREAD_COUNT) as pool:
        return list(pool.map(function, items))
