"""The optional dependency groups of an installation."""

from importlib.util import find_spec

from actr.core.errors import ActrError

_MARKER_MODULES = {"render": "bpy", "worker": "torch"}


def require_extra(extra: str) -> None:
    """Raise `ActrError` unless the dependency group `extra`, "render" or "worker", is installed."""
    if find_spec(module := _MARKER_MODULES[extra]) is None:
        raise ActrError(f'This needs {module}. In the ACT-R directory, run: pip install ".[{extra}]"')
