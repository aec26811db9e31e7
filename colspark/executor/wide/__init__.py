"""Wide operations: the map side of a shuffle, and the combines, groups, joins and sorts that read one.

Each runs natively on units of rows that fit the cache, or interpreted; both spill past the task's memory.
The two entry points load on first use, as Python workers need only the interpreted operators.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from colspark.executor.wide.operators import evaluate
    from colspark.executor.wide.write import write_shuffle

__all__ = ["evaluate", "write_shuffle"]
_MODULES = {"evaluate": "operators", "write_shuffle": "write"}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(name)
    globals()[name] = getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)
    return globals()[name]
