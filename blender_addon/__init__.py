"""ACT-R in Blender. Operators import numpy and the core when they run, so that enabling is fast.

Every module in `operators/` and `ui/` is discovered. Its optional `CLASSES` are registered, then its optional
`register()` hook runs. On disabling, the `unregister()` hooks run in reverse order.
"""

import pkgutil
from importlib import import_module
from types import ModuleType

import bpy

from . import handlers, operators, preferences, properties, ui, worker_client


def _import_submodules(package: ModuleType) -> list[ModuleType]:
    return [import_module(f"{package.__name__}.{module.name}") for module in pkgutil.iter_modules(package.__path__)]


MODULES = (preferences, properties, worker_client, handlers, *_import_submodules(operators), *_import_submodules(ui))
# Blender requires a parent panel to be registered before its subpanels.
CLASSES = sorted(
    (cls for module in MODULES for cls in getattr(module, "CLASSES", ())),
    key=lambda cls: bool(getattr(cls, "bl_parent_id", "")),
)


def register() -> None:
    for cls in CLASSES:
        bpy.utils.register_class(cls)
    for module in MODULES:
        if hasattr(module, "register"):
            module.register()


def unregister() -> None:
    worker_client.stop_client()
    for module in reversed(MODULES):
        if hasattr(module, "unregister"):
            module.unregister()
    for cls in reversed(CLASSES):
        bpy.utils.unregister_class(cls)
