"""One rule for each operation that compiles: the types that it takes, its code, and its way out.

`load` fills the table. A rule does only what it can do exactly as CPython would, and steps aside otherwise.
"""

import importlib
import pkgutil
from functools import cache


@cache
def load() -> None:
    """Import every module of rules."""
    for module in pkgutil.walk_packages(__path__, f"{__name__}."):
        importlib.import_module(module.name)
