"""What users call Python's operators, functions and classes."""

from __future__ import annotations

import builtins
import os
import sys
import types
from typing import Any

# How each binary operator is written, by its name in the module `operator`.
ARITHMETIC_SYMBOLS = {
    "add": "+", "sub": "-", "mul": "*", "truediv": "/", "floordiv": "//", "mod": "%", "pow": "**",
    "lshift": "<<", "rshift": ">>", "and": "&", "or": "|", "xor": "^", "matmul": "@",
}  # fmt: skip
COMPARISON_SYMBOLS = {"lt": "<", "le": "<=", "eq": "==", "ne": "!=", "gt": ">", "ge": ">="}


def module_of(found: Any) -> str:
    """The module that programs import it from, or "" if it is built in or of the script."""
    home = getattr(getattr(found, "__objclass__", found), "__module__", None)
    if not isinstance(home, str) or home in ("builtins", "__main__"):
        return ""
    if home == os.path.__name__:
        return "os.path"
    if home == os.name:
        return "os"
    # `heappush` is of `_heapq`, and `read_csv` of `pandas.io.parsers.readers`.
    name, parts = getattr(found, "__qualname__", "").partition(".")[0], home.lstrip("_").split(".")
    shorter = (".".join(parts[:count]) for count in range(1, len(parts) + 1))
    own = getattr(sys.modules.get(home), "__dict__", {}).get(name, found)
    return next((m for m in shorter if getattr(sys.modules.get(m), "__dict__", {}).get(name) is own), home)


def full_name(found: Any) -> str:
    """Of a module, function or class, as in "re.split"; of anything else, its class's."""
    if isinstance(found, types.ModuleType):
        return "os.path" if found is os.path else found.__name__
    name = getattr(found, "__qualname__", None) or getattr(found, "__name__", None)
    if not callable(found) or not isinstance(name, str):
        return full_name(type(found))
    if getattr(builtins, name, None) is found:
        return name
    whole = ".".join(filter(None, [module_of(found), name.rpartition("<locals>.")[2]]))
    # The functions of `random` are methods of its shared generator.
    return whole.replace("random.Random.", "random.")
