"""Checks the code that a kernel leaves out: handlers, and branches that its rows' types never take.

A row that steps aside runs that code on an executor's thread, in the driver's own process, with functions
that all tasks share. So it must not change what the kernel has read, nor depend on the process's hash seed.
"""

from __future__ import annotations

import builtins
import operator
import os
import types
from collections.abc import Collection, Iterable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from colspark.columns import shapes
from colspark.columns.column import Column
from colspark.compiler.emit.emitter import Emitter
from colspark.compiler.model import captures
from colspark.compiler.model.captures import MISSING, Ref
from colspark.compiler.python.bytecode import Instruction
from colspark.compiler.python.control_flow import Run, runs_of
from colspark.compiler.refusals import Unsupported
from colspark.core.accumulators import Accumulator
from colspark.core.broadcast import Broadcast

if TYPE_CHECKING:
    from colspark.compiler.python.functions import Function

_UNSAFE_BUILTINS = (
    "hash id set frozenset open input exec eval compile globals vars setattr delattr getattr exit quit "
    "breakpoint __import__"
)
_UNSAFE = [getattr(builtins, name, None) for name in _UNSAFE_BUILTINS.split()]
_SAFE_MODULES = frozenset(
    {"builtins", "math", "operator", "_operator", "numpy", "datetime", "decimal", "json", "re", "string"}
    | {"itertools"}
)
_DATA = (
    int,
    float,
    complex,
    str,
    bytes,
    tuple,
    list,
    dict,
    frozenset,
    set,
    range,
    type(None),
    Accumulator,
    Broadcast,
)
_MUTATORS = frozenset(
    {"append", "extend", "insert", "pop", "popitem", "remove", "clear", "sort", "reverse", "update"}
    | {"setdefault", "add", "discard", "fill", "put", "resize", "random", "move_to_end"}
    | {"difference_update", "intersection_update", "symmetric_difference_update", "__setitem__", "setitem"}
)
_ARRAY_WRITERS = frozenset({"copyto", "at", "putmask", "place", "fill_diagonal", "partition", "shuffle"})
_OPERATORS = "add sub mul truediv floordiv mod pow lshift rshift and or xor matmul".split()  # noqa: SIM905
_IN_PLACE = {getattr(operator, f"__i{name}__") for name in _OPERATORS}
# These give a new object, or one that cannot be changed, whatever they are given.
_MAKING = {getattr(operator, f"__{name}__") for name in _OPERATORS} | {operator.neg, format}
_MAKERS = frozenset({"int", "float", "str", "len", "abs", "list", "dict", "sorted"})
# On the stack, beside variables' names: an object that nothing has captured, and one of `_MAKERS`.
_NEW, _MAKER = "a new object", "a maker"
# The notes that a kernel reads a captured container, and that code left out might change a container.
READS_CONTAINER, MAY_MUTATE = "reads a captured container", "may mutate"
# The note that code left out does something like `+= 1`, which changes an array but no other container.
_MAY_COUNT = "may count"
_REACHES_ARRAY = "left-out code reaches an array"


def check(out: Emitter, function: Function, runs: Iterable[Run]) -> None:
    cells = dict(zip(function.code.co_freevars, function.cells, strict=True))
    outer = {name: cell.fetch for name, cell in cells.items() if hasattr(cell, "fetch")}
    _check_runs(out, function.code, function.home, outer, runs, set())
    # Every call ends here, so the last one sees all that the kernel has captured.
    if _MAY_COUNT in out.notes and (
        _REACHES_ARRAY in out.notes or any(_holds_arrays(ref.object) for ref in out.knowledge.refs)
    ):
        out.notes.add(MAY_MUTATE)


@captures.conversion
@captures.pinned
def _notes_on_contents(captured: Any) -> tuple[str, ...]:
    """What may be changed in an object that left-out code reads, though the kernel itself may not."""
    notes, seen, pending = set(), set(), [captured]
    while pending:
        found = pending.pop()
        if isinstance(found, np.ndarray):
            return READS_CONTAINER, _REACHES_ARRAY
        if isinstance(found, list | dict | set):
            notes.add(READS_CONTAINER)
        if isinstance(found, list | dict | tuple) and id(found) not in seen:
            seen.add(id(found))
            pending += found.values() if isinstance(found, dict) else found
    return tuple(notes)


def _holds_arrays(found: Any) -> bool:
    if isinstance(found, Column):
        return _holds_arrays(found.shape)
    if isinstance(found, shapes.Struct | shapes.List | shapes.Union):
        return any(map(_holds_arrays, shapes.children(found)))
    return isinstance(found, np.ndarray | shapes.Vector)


def _check_runs(
    out: Emitter, code: types.CodeType, home: Ref, outer: dict[str, Any], runs: Iterable[Run], seen: set[Any]
) -> None:
    if not (runs := list(runs)):
        return
    makers = [
        name
        for name in code.co_names
        if name in _MAKERS and out.fetch(home, captures.global_name, name).object is getattr(builtins, name)
    ]
    own = _own_variables(code, makers) | {_NEW}
    for run in runs:
        # The object that an `add` or a `+=` most likely belongs to.
        latest, follows_number = None, False
        for i, ((name, argument, _, line), subject) in enumerate(_with_subjects(run, makers)):
            try:
                ref = None
                if name in ("load_global", "store_global"):
                    ref = out.fetch(home, captures.global_name, argument)
                elif name in ("load_cell", "store_cell", "load") and argument in outer:
                    ref = outer[argument]()
                elif name == "constant" and isinstance(argument, types.CodeType):
                    _check_runs(out, argument, home, outer, runs_of(argument).values(), seen)
                elif name == "refuse" and "comprehension" not in argument:
                    raise Unsupported(argument)
                elif _may_mutate(name, argument) and subject not in own:
                    counts = follows_number and name == "apply" and argument[0] is not operator.imul
                    if subject is not None or not isinstance(latest, Accumulator):
                        out.notes.add(_MAY_COUNT if counts else MAY_MUTATE)
                    latest = None
                elif _may_write_array(name, argument):
                    out.notes.add(_MAY_COUNT)
                follows_number = name == "constant" and isinstance(argument, int | float)
                if ref is not None:
                    latest = ref.object
                    if name.startswith("store") and not isinstance(latest, Accumulator):
                        raise Unsupported(f"assigning to the outer variable {argument!r}")
                    _check_object(out, ref, argument, seen)
                if _gives_set(name, argument, ref) and not _is_search(run.instructions[i + 1 : i + 3]):
                    raise Unsupported("a set whose order may show")
            except Unsupported as refusal:
                refusal.place = (
                    refusal.place or f"{code.co_name} ({os.path.basename(code.co_filename)}:{line})"
                )
                raise


def _gives_set(name: str, argument: Any, ref: Ref | None) -> bool:
    if name in ("load_global", "load_cell", "constant"):
        return isinstance(ref.object if ref else argument, set | frozenset)
    return name == "add" or (name == "set" and argument > 0)


def _is_search(following: list[Instruction]) -> bool:
    """Whether these instructions do `in` on what the one before them gave."""
    return [instruction[:2] for instruction in following] == [("swap", 2), ("apply", (operator.contains, 2))]


def _with_subjects(run: Run, makers: Collection[str]) -> Iterator[tuple[Instruction, str | None]]:
    """Each instruction, with where the object that it stores or changes came from, if that is plain to see.

    That is a variable's name, or `_NEW` for a constant or an object that was just made.
    """
    # As much of the top of the stack as has been followed.
    stack: list[str | None] = []
    # The items of a tuple that the last instruction gave, as `a, b = 0, []` takes them apart again.
    fields: list[str | None] = []
    for instruction in run.instructions:
        name, argument = instruction[:2]
        stack = [None] * (3 - len(stack)) + stack
        yield instruction, stack[-2 if name == "store_item" or _is_in_place(name, argument) else -1]
        given, fields = fields, []
        if name == "constant" and isinstance(argument, tuple):
            fields = [_NEW] * len(argument)
        if name == "tuple" and 0 < argument <= len(stack):
            fields, stack[-argument:] = stack[-argument:], [None]
        elif name == "unpack" and len(given) == argument:
            stack[-1:] = reversed(given)
        elif name == "store":
            stack.pop()
        elif name in ("load", "constant"):
            stack.append(argument if name == "load" else _NEW)
        elif name in ("load_global", "load_cell", "null"):
            stack.append(_MAKER if name == "load_global" and argument in makers else None)
        elif name == "copy" and argument <= len(stack):
            stack.append(stack[-argument])
        elif name == "swap" and argument <= len(stack):
            stack[-1], stack[-argument] = stack[-argument], stack[-1]
        elif name == "apply":
            made = _NEW if argument[0] in _MAKING else None
            stack[-argument[1] :] = [stack[-2] if _is_in_place(name, argument) else made]
        elif name == "attribute":
            stack[-1] = None
        elif name == "call":
            callee = stack[-argument - 2 : max(len(stack) - argument, 0)]
            stack[-argument - 2 :] = [_NEW if _MAKER in callee else None]
        elif name in ("list", "string"):
            stack[max(len(stack) - argument, 0) :] = [_NEW]
        elif name == "pop":
            del stack[max(len(stack) - argument, 0) :]
        else:
            stack = [_NEW] if name in ("dict", "keyed_dict") or (name, argument) == ("extend", 1) else []


def _own_variables(code: types.CodeType, makers: Collection[str]) -> set[str]:
    """The variables that only ever hold constants, and objects that this code has made."""
    stores = [
        (variable, source)
        for run in runs_of(code).values()
        for (name, variable, *_), source in _with_subjects(run, makers)
        if name == "store"
    ]
    count = code.co_argcount + code.co_kwonlyargcount
    own = {variable for variable, _ in stores} - set(code.co_varnames[:count])
    while shared := {variable for variable, source in stores if source not in {*own, _NEW}} & own:
        own -= shared
    return own


def _is_in_place(name: str, argument: Any) -> bool:
    return name == "apply" and argument[0] in _IN_PLACE


def _may_mutate(name: str, argument: Any) -> bool:
    return (
        _is_in_place(name, argument)
        or name == "store_item"
        or (name == "attribute" and argument in _MUTATORS)
    )


def _may_write_array(name: str, argument: Any) -> bool:
    if name == "attribute":
        return argument in _ARRAY_WRITERS
    # The names of a call's keywords are a constant tuple.
    return type(argument) is tuple and "out" in argument


def _check_object(out: Emitter, ref: Ref, name: str, seen: set[Any]) -> None:
    value = ref.object
    if isinstance(value, list | dict | set | tuple | np.ndarray):
        out.notes.update(out.fetch(ref, _notes_on_contents).object.value)
    if isinstance(value, types.FunctionType) and id(value) not in captures.known:
        if id(value) not in seen:
            seen.add(id(value))
            names = enumerate(value.__code__.co_freevars)
            outer = {n: (lambda i=i: out.fetch(ref, captures.cell, i)) for i, n in names}
            _check_runs(out, value.__code__, ref, outer, runs_of(value.__code__).values(), seen)
        return
    module = value.__name__ if isinstance(value, types.ModuleType) else getattr(value, "__module__", None)
    is_safe = (
        value is MISSING
        or isinstance(value, _DATA)
        or (isinstance(value, type) and issubclass(value, BaseException | tuple))
        or str(module or type(value).__module__).partition(".")[0] in _SAFE_MODULES
    )
    is_method = not isinstance(getattr(value, "__self__", None), types.ModuleType | None)
    # Reading an iterator changes it.
    is_stateful = is_method or isinstance(value, Iterator)
    if not is_safe or is_stateful or any(value is unsafe for unsafe in _UNSAFE if unsafe):
        raise Unsupported(f"{name!r}, which may have effects")
