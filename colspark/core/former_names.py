"""Stored pickles name colspark's classes by the private module that held them then."""

from __future__ import annotations

import importlib
from operator import attrgetter
from typing import Any

# Between them these have every public class and function, whose names never change.
_PUBLIC_MODULES = (
    "",
    ".rdd",
    ".accumulators",
    ".errors",
    ".events",
    ".statcounter",
    ".status",
    ".util",
    ".sql",
)


def find_moved(module: str, name: str) -> Any | None:
    """The public object that was `name` in a module of colspark's that no longer has it."""
    for public in _PUBLIC_MODULES if module.startswith("colspark.") else ():
        found = importlib.import_module(f"colspark{public}")
        if name.partition(".")[0] in found.__all__:
            return attrgetter(name)(found)
    return None
