"""What a closure can reach in the modules that it imports, found by the names that its code uses."""

from __future__ import annotations

import builtins
import sys
from collections.abc import Iterable, Iterator
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any

from colspark.core.world import modules

# A longer container is data, and is not searched for functions.
_SHORT = 64
# A kernel is too small for more functions than this, so the rest of an installed package is left unread.
MAX_INSTALLED_FUNCTIONS = 256


def names_in(code: CodeType) -> set[str]:
    """The names of the globals and attributes that it uses, inner functions included."""
    return set(code.co_names).union(*(names_in(c) for c in code.co_consts if isinstance(c, CodeType)))


def is_filled(cell: CellType) -> bool:
    return cell != CellType()


def is_imported(definition: Any) -> bool:
    """Whether a function or class comes from an importable module that is not a library."""
    name = definition.__module__
    return name != "__main__" and name in sys.modules and not modules.is_library(name)


class Reach:
    """It starts from the functions, classes and modules that a pickle names, and the names in its code."""

    def __init__(self, named: Iterable[Any], names: Iterable[str]) -> None:
        self.names = set(names)
        # By module and by name, which for an attribute of a class is dotted.
        self.variables: dict[tuple[str, str], Any] = {}
        self.modules: list[ModuleType] = []
        self._installed_functions = 0
        seen: dict[int, Any] = {}
        pending = [builtins, *named]
        while pending:
            while pending:
                if id(found := pending.pop()) not in seen:
                    seen[id(found)] = found
                    pending += self._parts(found)
            for module in self.modules:
                pending += self._note(module.__name__, vars(module), self.names)

    def _note(self, module: str, held: Any, names: Iterable[str], prefix: str = "") -> list[Any]:
        """The variables of these names that have not been met before."""
        new = {
            (module, prefix + name): held[name]
            for name in names
            if name in held and (module, prefix + name) not in self.variables
        }
        self.variables |= new
        return list(new.values())

    def _parts(self, found: Any) -> Iterator[Any]:
        kind = type(found)
        if kind is ModuleType:
            self.modules.append(found)
        elif kind is FunctionType:
            yield from self._parts_of_function(found)
        elif issubclass(kind, type):
            if is_imported(found):
                members = [name for name in vars(found) if callable(vars(found)[name]) or name[:1] != "_"]
                yield from self._note(found.__module__, vars(found), members, f"{found.__qualname__}.")
                yield from found.__bases__
        elif kind in (list, tuple, dict):
            if len(found) <= _SHORT:
                yield from found.values() if kind is dict else found
        elif is_imported(kind):
            yield from (kind, getattr(found, "__dict__", None))
        elif kind.__module__ in ("builtins", "functools"):
            # Methods, properties, partials and cached functions.
            yield from (getattr(found, name, None) for name in ("__func__", "__wrapped__", "fget", "func"))

    def _parts_of_function(self, function: FunctionType) -> Iterator[Any]:
        module = function.__globals__.get("__name__", "")
        self._installed_functions += modules.is_installed(sys.modules.get(module))
        if modules.is_library(module) or module == "__main__":
            return
        if (
            modules.is_installed(sys.modules.get(module))
            and self._installed_functions > MAX_INSTALLED_FUNCTIONS
        ):
            return
        self.names |= (names := names_in(function.__code__))
        yield from self._note(module, function.__globals__, [function.__name__, *names])
        yield from (function.__defaults__, function.__kwdefaults__)
        yield from (cell.cell_contents for cell in function.__closure__ or () if is_filled(cell))
