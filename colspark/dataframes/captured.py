"""Tells whether what a kernel has captured is still what its function would find.

A job's functions are pickled and so cannot change. A udf's are live: between two calls, the program may
assign to a global or add to a dict.
"""

from __future__ import annotations

import builtins
import ctypes
import gc
import operator
import types
from itertools import chain
from typing import Any

import numpy as np

from colspark.columns.column import Column
from colspark.compiler.model import captures
from colspark.compiler.python import purity
from colspark.compiler.stage.programs import Program
from colspark.core.broadcast import Broadcast

# A kernel holds no copy of what is inside these.
_NOT_COPIED = (type, types.ModuleType, types.FunctionType, types.BuiltinFunctionType, Broadcast, Column)
# A getter makes these afresh each time.
_BY_VALUE = (captures.Pinned, int, types.MethodType, types.BuiltinMethodType)
_ATOMS = frozenset({int, float, bool, str, bytes, type(None)})
# An array is compared at about this many bytes in the time that one item of a list takes.
_BYTES_PER_ITEM = 64

# A getter, its two arguments, and what it gave.
_Read = tuple[captures.Getter, Any, Any, Any]


class CaptureWatcher:
    def __init__(self, program: Program) -> None:
        found = [ref.object for ref in program.refs]
        steps = [(*step[:3], result) for step, result in zip(program.trace.steps, found[1:], strict=True)]
        # What the kernel has a copy of: the arrays in its frame, and the containers that became columns.
        copied = [r.object for r in program.refs if _is_own(program, r) and type(r.object) is np.ndarray]
        copied += [
            found[parent]
            for parent, getter, _, _ in steps
            if _is_conversion(getter) and getter.__module__ != purity.__name__
            if _is_own(program, program.refs[parent])
        ]
        contents = _Contents(copied)
        self._contents = contents if contents.can_change else None
        # What `is_current` costs, in items of containers.
        self.size = contents.size
        # Reloading a module in a notebook replaces the code within its functions.
        lookups: list[_Read] = [
            (getattr, f, "__code__", f.__code__) for f in found if type(f) is types.FunctionType
        ]
        self._reads: list[_Read] = []
        for parent, getter, key, result in steps:
            owner = found[parent]
            if (
                _is_conversion(getter)
                or contents.covers(owner)
                or _is_settled(getter, owner, key, parent == 0)
            ):
                continue
            if plain := _as_lookups(getter, owner, key):
                lookups += plain
            else:
                self._reads.append((getter, owner, key, result))
        *self._lookups, self._found = zip(*lookups, strict=True)

    def is_current(self) -> bool:
        if not all(map(operator.is_, map(operator.call, *self._lookups), self._found)):
            return False
        for getter, owner, key, before in self._reads:
            try:
                now = getter(owner, key)
            except (LookupError, AttributeError, ValueError):
                now = captures.MISSING
            if now is not before and not (type(now) is type(before) in _BY_VALUE and now == before):
                return False
        return self._contents is None or self._contents.are_unchanged()


def _is_conversion(getter: captures.Getter) -> bool:
    return getattr(getter, "is_conversion", False)


def _is_settled(getter: captures.Getter, owner: Any, key: Any, is_root: bool) -> bool:
    """Whether this read can never give anything else."""
    if not is_root:
        return type(owner) in (tuple, *_ATOMS)
    # A getter of the thread's own state, such as its decimal context, is given the root but ignores it.
    try:
        getter((), key)
    except (LookupError, AttributeError):
        return True
    return False


def _as_lookups(getter: captures.Getter, owner: Any, key: Any) -> list[_Read]:
    """The commonest reads, as calls of built-ins, which take a tenth of the time."""
    spaces = []
    if getter is captures.global_name:
        spaces = [owner.__globals__] if key in owner.__globals__ else [owner.__globals__, vars(builtins)]
    elif isinstance(owner, types.ModuleType) and isinstance(key, str) and key in vars(owner):
        spaces = [vars(owner)]
    # `get` gives None for a name that is missing, too.
    if not spaces or spaces[-1].get(key) is None or any(type(space) is not dict for space in spaces):
        return []
    return [(dict.get, space, key, space.get(key)) for space in spaces]


def _is_own(program: Program, ref: captures.Ref) -> bool:
    """Whether it is outside any broadcast. Those never change, and have conversions of their own."""
    return ref.conversions is program.refs[0].conversions


class _Contents:
    """All that some containers hold, to any depth."""

    def __init__(self, roots: list[Any]) -> None:
        self._mutable: list[Any] = []
        self._arrays: list[np.ndarray] = []
        seen, pending = set[int](), list(roots)
        self._seen = seen
        while pending:
            found = pending.pop()
            if id(found) in seen or isinstance(found, _NOT_COPIED):
                continue
            seen.add(id(found))
            if isinstance(found, np.ndarray):
                self._arrays.append(found)
                inner = list(found.flat) if found.dtype.hasobject else []
            else:
                inner = gc.get_referents(found)
                if isinstance(found, dict | list | set) or (inner and type(found) not in (tuple, frozenset)):
                    self._mutable.append(found)
            pending += [item for item in inner if type(item) not in _ATOMS]
        self._dicts = [found for found in self._mutable if isinstance(found, dict)]
        self._sized = [found for found in self._mutable if isinstance(found, dict | list | set)]
        self.can_change = bool(self._mutable or self._arrays)
        # The items are kept so that no other object can take the address of one.
        self._items, self._state = self._read()
        self.size = len(self._items) + sum(array.nbytes for array in self._arrays) // _BYTES_PER_ITEM

    def covers(self, container: Any) -> bool:
        return type(container) in (dict, list, set) and id(container) in self._seen

    def are_unchanged(self) -> bool:
        return self._read()[1] == self._state

    def _read(self) -> tuple[tuple[Any, ...], Any]:
        # The collector does not report a dict's keys if they are all strings.
        items = (*gc.get_referents(*self._mutable), *chain.from_iterable(self._dicts))
        # Items are compared by address, as `==` would take `1.0` for `1`, and `is` needs a call for each.
        addresses = ctypes.string_at(id(items) + tuple.__basicsize__, len(items) * tuple.__itemsize__)
        arrays = [(array.shape, array.dtype, array.tobytes()) for array in self._arrays]
        return items, (addresses, list(map(len, self._sized)), arrays)
