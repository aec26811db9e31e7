"""Warns of changes that the driver has made to imported modules, which do not reach tasks."""

from __future__ import annotations

import contextlib
import hashlib
import sys
from collections.abc import Mapping
from types import FunctionType
from typing import Any

from colspark.core import task_warnings
from colspark.core.world import modules
from colspark.core.world.imports import Reach, is_imported

# A module's name, and that of a variable in it.
ModuleVariable = tuple[str, str]

# So much of a container is compared. A change beyond that brings no warning, though it has no effect either.
_ITEMS, _DEPTH = 200, 3

# In a worker: each variable as it was first seen, since tasks may change it later.
_as_imported: dict[ModuleVariable, str | None] = {}


def note(reach: Reach) -> dict[ModuleVariable, str]:
    """On the driver, the digests of the variables that `compare` should look at."""
    digests = {}
    for (name, variable), value in reach.variables.items():
        if (module := sys.modules.get(name)) is None or variable.startswith("__"):
            continue
        if modules.is_library(name):
            if modules.is_patched(module, variable):
                _warn((name, variable))
        elif name != "__main__" and not modules.is_installed(module) and name not in modules.unimportable():
            digests[name, variable] = _digest(value)
    return digests


def compare(digests: Mapping[ModuleVariable, str]) -> None:
    """In a worker, have the driver warn of the variables that importing has given other values."""
    for variable in digests.keys() - _as_imported.keys():
        if (found := sys.modules.get(variable[0])) is not None:
            _as_imported[variable] = None
            with contextlib.suppress(KeyError):
                for name in variable[1].split("."):
                    found = vars(found)[name]
                _as_imported[variable] = _digest(found)
    for variable, digest in digests.items():
        if _as_imported.get(variable, digest) != digest:
            _warn(variable)


def forget_imports() -> None:
    """For a worker that is about to import its modules again."""
    _as_imported.clear()


def _warn(variable: ModuleVariable) -> None:
    module, name = variable
    task_warnings.warn_once(
        f"Tasks do not see the driver's value of {module}.{name}. As in PySpark, they import {module} "
        "afresh, and a change that the driver makes to it does not reach them. Pass the value to the "
        "function instead, or broadcast it.",
        modules.file_of(sys.modules.get(module)) or module,
    )


def _digest(value: Any) -> str:
    return hashlib.blake2b(ascii(_outline(value, _DEPTH)).encode(), digest_size=8).hexdigest()


def _outline(value: Any, depth: int) -> Any:
    """What is the same for equal values in any process, whatever its addresses and its hash seed."""
    kind = type(value)
    if kind is int:
        return hex(value)
    if kind in (float, bool, str, bytes) or kind.__module__ in ("datetime", "decimal", "pathlib", "re"):
        return value if " at 0x" not in repr(value) else kind.__name__
    if kind is FunctionType:
        # Not its bytecode, which a test runner may have rewritten on the driver alone.
        return value.__code__.co_qualname, value.__code__.co_firstlineno
    if depth and kind in (list, tuple):
        return len(value), [_outline(item, depth - 1) for item in value[:_ITEMS]]
    if depth and isinstance(value, dict | set | frozenset):
        items = value.items() if isinstance(value, dict) else value
        return len(value) if len(value) > _ITEMS else sorted(ascii(_outline(i, depth - 1)) for i in items)
    if kind.__module__ == "numpy" and hasattr(value, "flat") and not value.dtype.hasobject:
        return value.shape, value.flat[:_ITEMS].tobytes()
    if depth and not isinstance(value, type) and is_imported(kind):
        return kind.__name__, _outline(getattr(value, "__dict__", None), depth)
    return kind.__name__
