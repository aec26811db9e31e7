"""Finds the footprint of a function or another object, without running anything.

It follows the code's names into all that they reach. Whatever it cannot vouch for is *unproven*.
"""

from __future__ import annotations

import builtins
import collections
import functools
import itertools
import operator
import types
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from colspark.columns.instances import attributes_of, is_generated, is_generated_code
from colspark.compiler.emit.rule_table import IN_PLACE
from colspark.compiler.model.captures import MISSING
from colspark.compiler.python import harmless
from colspark.compiler.python.code_reader import (
    CHANGING_OPERATOR,
    CodeReader,
    as_imported,
    call_with,
    setter_of,
)
from colspark.compiler.python.control_flow import runs_of
from colspark.compiler.python.footprint import ANY_NAME, Footprint
from colspark.compiler.refusals import Unsupported
from colspark.core.accumulators import Accumulator
from colspark.core.broadcast import Broadcast, may_act
from colspark.core.pickling import CACHED_FUNCTION
from colspark.core.world import modules
from colspark.core.world.export import Opaque
from colspark.core.world.imports import is_filled

_CONSTANTS = frozenset(
    {int, float, complex, bool, str, bytes, range, type(None), type(...), object, type(MISSING)}
)
_CHANGING_METHODS = frozenset({"setitem", "delitem", *(function.__name__ for function in IN_PLACE)})
_CONTAINERS = (list, dict, set, collections.deque, bytearray)
# The parts through which objects of the standard library call other code.
_PARTS: dict[type, tuple[str, ...]] = {
    types.MethodType: ("__func__", "__self__"),
    staticmethod: ("__func__",),
    classmethod: ("__func__",),
    property: ("fget",),
    functools.partial: ("func", "args", "keywords"),
    CACHED_FUNCTION: ("__wrapped__",),
}


def footprint_of(root: Any, attributes: Iterable[str] = (), opens_broadcasts: bool = True) -> Footprint:
    """Of calling or using `root`, if the code around it reads these attributes."""
    return _Survey(attributes, opens_broadcasts).finish(root)


class _Survey(CodeReader):
    def __init__(self, attributes: Iterable[str] = (), opens_broadcasts: bool = True) -> None:
        super().__init__(attributes)
        self._opens_broadcasts = opens_broadcasts
        self._seen: dict[int, Any] = {}
        self._pending: list[Any] = []
        # The attributes of modules, classes and instances that no code has named so far.
        self._unnamed: list[tuple[Any, dict[str, Any]]] = []

    def finish(self, *roots: Any) -> Footprint:
        self._pending += roots
        while self._pending:
            while self._pending:
                level, self._pending = self._pending, []
                if not _CONSTANTS.issuperset(map(type, level)):
                    self._visit_all(level)
            for owner, members in self._unnamed:
                for name in members.keys() & self.footprint.attributes:
                    self._take(owner, name, members.pop(name))
        return self.footprint

    def _read_function(self, function: types.FunctionType) -> None:
        code, scope = function.__code__, function.__globals__
        cells = dict(zip(code.co_freevars, function.__closure__ or (), strict=True))

        def global_name(name: str) -> Any:
            if name not in scope:
                self._take(builtins, name, found := vars(builtins).get(name, MISSING))
                return found
            self._take(scope.get("__name__"), name, scope[name])
            return scope[name]

        def cell(name: str) -> Any:
            self._take(None, name, found := cells[name].cell_contents if is_filled(cells[name]) else MISSING)
            return found

        self._pending += function.__defaults__ or ()
        self._pending += (function.__kwdefaults__ or {}).values()
        if is_generated_code(code):
            # It uses only fields, and the factories of their defaults.
            self._pending += (cell.cell_contents for cell in cells.values() if callable(cell.cell_contents))
            return
        try:
            self.read(code, runs_of(code).values(), global_name, cell)
        except Unsupported as refusal:
            self._know_nothing(str(refusal))

    def _take(self, owner: Any, name: str, value: Any) -> None:
        """A variable or attribute has been named. `owner` is what holds it, or the name of a module."""
        home = owner.__name__ if isinstance(owner, types.ModuleType) else owner
        if isinstance(home, str) and modules.is_library(home) and isinstance(owner, types.ModuleType):
            if reason := modules.why_unlike_workers(owner, name):
                self._doubt(reason)
        else:
            self.footprint.variables.add(name)
            if isinstance(home, str) and home != "__main__":
                self.footprint.variables.add(as_imported(home))
                self.footprint.containers |= (
                    {(home, name)} if isinstance(value, (*_CONTAINERS, np.ndarray)) else set()
                )
        if not isinstance(value, set | frozenset) or self.place is None:
            self._visit_all([value])
        else:
            # `read` sees how the code uses it.
            self._visit_data(value)

    def _visit_all(self, objects: Iterable[Any]) -> None:
        for found in objects:
            if type(found) not in _CONSTANTS and id(found) not in self._seen:
                self._seen[id(found)] = found
                self.footprint.reaches_set |= isinstance(found, set | frozenset)
                place = self.place
                self._visit(found)
                self.place = place

    def _visit(self, found: Any) -> None:
        kind = type(found)
        if kind is types.FunctionType and is_generated(found) and _is_from_library(found):
            # `dataclass` has wrapped what it wrote, or has given the class a function of its own.
            self._pending.append(getattr(found, "__wrapped__", None))
        elif kind is types.FunctionType and not _is_from_library(found):
            self._read_function(found)
        elif isinstance(found, types.ModuleType):
            if modules.is_library(found.__name__):
                self._require_harmless(found)
            # NumPy imports some of its parts only when they are named.
            unloaded = set(dir(found)) - vars(found).keys() if found is np else ()
            lazy = {name: Opaque(f"`numpy.{name}`, which may have effects") for name in unloaded}
            self._unnamed.append((found, lazy | vars(found)))
        elif isinstance(found, type):
            self._visit_class(found)
        elif kind in _PARTS:
            self._pending += (getattr(found, part) for part in _PARTS[kind])
        elif isinstance(found, Accumulator):
            # Its own total is all that adding changes.
            adding = footprint_of(found.accum_param, ["addInPlace"])
            self.footprint.unproven = self.footprint.unproven or adding.unproven
        elif isinstance(found, Broadcast):
            self.footprint.containers.add(("broadcast", found.id))
            if self._opens_broadcasts:
                self._pending.append(found.value)
            elif may_act(found):
                self._doubt("a broadcast that holds code, which may have effects")
        elif isinstance(found, Opaque):
            self.footprint.may_mutate = True
            self._doubt(found.description)
        elif isinstance(found, Iterator):
            self._doubt("a captured iterator, which reading would change")
        elif isinstance(
            found, types.BuiltinMethodType | types.MethodDescriptorType | types.MethodWrapperType
        ):
            self._visit_built_in(found)
        elif kind is operator.attrgetter:
            for name in itertools.chain.from_iterable(path.split(".") for path in found.__reduce__()[1]):
                self._read_attribute(name)
        elif callable(found) and modules.is_library(kind.__module__) and hasattr(found, "__name__"):
            self._require_harmless(found)
        else:
            self._visit_data(found)

    def _visit_built_in(self, function: Any) -> None:
        owner = (
            getattr(function, "__self__", None) if hasattr(function, "__self__") else function.__objclass__
        )
        if isinstance(owner, types.ModuleType):
            self._require_harmless(function)
        else:
            self.footprint.may_mutate |= function.__name__ in harmless.MUTATORS
            self._pending.append(owner)
            if function.__name__ != "__new__":
                self._read_attribute(function.__name__)

    def _visit_class(self, cls: type) -> None:
        if modules.is_library(cls.__module__):
            self._require_harmless(cls)
            return
        members = dict(vars(cls))
        for name in [name for name in members if name.startswith("__") and name.endswith("__")]:
            if isinstance(member := members.pop(name), (types.FunctionType, *_PARTS)):
                if name.strip("_") in _CHANGING_METHODS:
                    self._unnamed.append((cls, {CHANGING_OPERATOR: member, name: member}))
                else:
                    self._pending.append(member)
        members |= {setter_of(name): own.fset for name, own in members.items() if type(own) is property}
        self._unnamed.append((cls, members))
        self._pending += (*cls.__bases__, type(cls))

    def _visit_data(self, found: Any) -> None:
        kind = type(found)
        if isinstance(found, (*_CONTAINERS, np.ndarray)):
            self.footprint.containers.add(id(found))
        if isinstance(found, np.ndarray):
            self.footprint.reaches_array = True
            self._pending += found.flat if found.dtype.hasobject else ()
        elif isinstance(found, dict):
            self._pending += itertools.chain(found, found.values())
            if isinstance(found, collections.defaultdict):
                self.footprint.may_mutate = True
                self._pending.append(found.default_factory)
        elif isinstance(found, list | tuple | set | frozenset | collections.deque):
            self._pending += found
        if kind not in (list, tuple, dict, set, frozenset):
            self._pending.append(kind)
        if not modules.is_library(kind.__module__):
            self._unnamed.append((found, dict(attributes_of(found))))

    def _require_harmless(self, definition: Any) -> None:
        name = getattr(definition, "__name__", "")
        # These two share the name of a set's method.
        is_sum = isinstance(definition, np.ufunc) or definition is operator.add
        self.footprint.may_mutate |= name in harmless.MUTATORS and not is_sum
        if name in _CHANGING_METHODS:
            self.footprint.attributes.add(CHANGING_OPERATOR)
        self.footprint.may_write_array |= name in harmless.ARRAY_WRITERS
        self.footprint.prints |= definition is print
        self.footprint.shows_set_order |= definition is set or definition is frozenset
        if isinstance(definition, np.ufunc):
            # With an argument beyond its operands, it writes to that.
            self._unnamed.append((None, {call_with(definition.nin + 1): np.copyto}))
        if not harmless.is_harmless(definition):
            home = getattr(definition, "__module__", None) or "builtins"
            if name in harmless.REFLECTION:
                self._know_nothing(f"`{name}`, which may have effects")
            self._doubt(f"`{name if home == 'builtins' else f'{home}.{name}'}`, which may have effects")

    def _know_nothing(self, what: str) -> None:
        self.footprint.assigned.add(ANY_NAME)
        self._doubt(what)


def _is_from_library(function: types.FunctionType) -> bool:
    """colspark's functions for steps are read as the user's are, since they call those."""
    home = function.__globals__.get("__name__") or ""
    return (
        modules.is_library(home)
        and not is_generated_code(function.__code__)
        and not home.startswith("colspark.api.steps")
    )
