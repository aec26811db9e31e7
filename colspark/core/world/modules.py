"""Kinds of module, and what a process that imported one afresh would find in it."""

from __future__ import annotations

import builtins
import functools
import importlib.util
import math
import os
import string
import sys
from types import FunctionType, ModuleType
from typing import Any

# The compiler has rules for these, or none; it never reads their code, but for colspark's own.
_LIBRARIES = sys.stdlib_module_names | {
    *("numpy", "pandas", "scipy", "pyarrow", "cloudpickle", "colspark", "colspark_kernels", "pyspark"),
}
_INSTALL_FOLDERS = (f"{os.sep}site-packages{os.sep}", f"{os.sep}dist-packages{os.sep}")
_ABSENT: Any = object()


def is_library(name: object) -> bool:
    """Whether the module of this name is Python's, colspark's, or of a library that colspark knows."""
    # The `__module__` of a Cython metaclass is a descriptor.
    return isinstance(name, str) and name.partition(".")[0] in _LIBRARIES and name != "__main__"


def file_of(module: object) -> str | None:
    # Lazy modules import something for any attribute that they lack.
    file = object.__getattribute__(module, "__dict__").get("__file__") if type(module) is ModuleType else None
    return file if isinstance(file, str) else None


def is_installed(module: object) -> bool:
    return any(folder in (file_of(module) or "") for folder in _INSTALL_FOLDERS)


def own_modules() -> dict[str, ModuleType]:
    """The program's modules that are in files of their own, other than the script."""
    return {
        name: module
        for name, module in sys.modules.copy().items()
        if not is_library(name)
        and not name.endswith("_main__")
        and file_of(module)
        and not is_installed(module)
    }


def is_importable(name: str) -> bool:
    """Whether importing this name afresh would find the file that its module came from."""
    package = name.rpartition(".")[0]
    path = getattr(sys.modules.get(package), "__path__", None)
    if package and (path is None or not is_importable(package)):
        return False
    specs = (finder.find_spec(name, path) for finder in sys.meta_path if hasattr(finder, "find_spec"))
    spec, file = next(filter(None, specs), None), file_of(sys.modules.get(name))
    if spec is None or file is None:
        return spec is not None
    return os.path.realpath(spec.origin or "") == os.path.realpath(file)


def unimportable() -> frozenset[str]:
    """The modules that a worker could not import, such as those loaded from a path."""
    return _unimportable(len(sys.modules), tuple(sys.path))


@functools.lru_cache(maxsize=1)
def _unimportable(*_: object) -> frozenset[str]:
    return frozenset(name for name in own_modules() if not is_importable(name))


def _unpatched_constants(module: ModuleType) -> dict[str, Any]:
    assert module.__spec__ and module.__spec__.loader
    module.__spec__.loader.exec_module(fresh := importlib.util.module_from_spec(module.__spec__))
    return {name: value for name, value in vars(fresh).items() if isinstance(value, float | str)}


# The libraries as they were when colspark came. `sys` is meant to be changed.
_BEFORE = {
    name: vars(module).copy()
    for name, module in sys.modules.copy().items()
    if is_library(name) and type(module) is ModuleType and not name.startswith(("colspark", "sys"))
}
_BEFORE["math"] |= _unpatched_constants(math)
_BEFORE["string"] |= _unpatched_constants(string)


def why_unlike_workers(library: ModuleType, name: str) -> str | None:
    """Why this process's value of a library's attribute may not be the one that a worker has."""
    if is_patched(library, name):
        return f"`{library.__name__}.{name}`, which the driver has replaced"
    if isinstance(vars(library).get(name), list | dict | set):
        return f"`{library.__name__}.{name}`, of which each process has its own"
    return None


def is_patched(library: ModuleType, name: str) -> bool:
    """Whether this process has replaced or added an attribute of a library, as in `math.sqrt = ...`."""
    value = vars(library).get(name, _ABSENT)
    if value is _ABSENT or name.startswith("_") or isinstance(value, ModuleType | list | dict | set):
        return False
    if isinstance(value, FunctionType) and not is_library(value.__globals__.get("__name__")):
        return True
    before = _BEFORE.get(library.__name__, {}).get(name, _ABSENT)
    if before is _ABSENT:
        return library in (builtins, math, string)
    return value is not before and not (
        type(value) is type(before) in (float, str) and repr(value) == repr(before)
    )
