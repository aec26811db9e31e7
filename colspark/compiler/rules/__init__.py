"""One rule for each operation that compiles: the types that it takes, its code, and its way out.

`load` fills the table. A rule does only what it can do exactly as CPython would, and steps aside otherwise.
"""

import importlib
import pkgutil
from functools import cache


@cache
def load() -> None:
    """Import every module of rules. They come first in the order given here, and then by name."""
    first = ["integers", "floats", "maths", "records", "lists"]
    others = [module.name for module in pkgutil.iter_modules(__path__) if module.name != "anything"]
    for name in [*first, *others, "anything"]:
        importlib.import_module(f"{__name__}.{name}")
