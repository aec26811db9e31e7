"""Which Python objects a value probably is, going by the code that made it.

A regular expression has to be known to be compiled, but programs put theirs together from captured strings,
or take them from a list. Whoever uses a guess checks it on each row, so a wrong one costs only time.
"""

from __future__ import annotations

import itertools
import math
import operator
import re
from collections.abc import Callable, Hashable, Sequence
from typing import Any

from colspark.columns.column import Column
from colspark.columns.decode import decode
from colspark.compiler.emit.emitter import Emitter
from colspark.compiler.emit.patterns import HostType
from colspark.compiler.model import captures
from colspark.compiler.model.slots import ColumnPath
from colspark.compiler.model.values import UNKNOWN, Record, Value

# Gives the objects, or none if it cannot tell. Asked only when needed, as it ties the kernel to captures.
Guess = Callable[[], Sequence[Any]]

# Code is written for each of a value's possible objects.
MAX_POSSIBLE = 64

# What may be done while compiling to the objects that operands probably are, besides methods of strings.
_FUNCTIONS: dict[Hashable, Callable[..., Any]] = {
    **{f: f for f in (operator.add, operator.mod, operator.getitem, slice, format, str, len, re.escape)},
    **{f: f for f in (list, tuple, sorted)},
    iter: tuple,
    range: lambda *ends: range(*ends)[: MAX_POSSIBLE + 1],
    ("method", "keys"): tuple,
    map: lambda function, items: list(map(function, items)),
    "f-string": lambda *pieces: "".join(pieces),
}
_RECORDS: dict[str, Callable[[Any], Any]] = {"tuple": tuple, "list": list, "slice": lambda ends: slice(*ends)}


def _table(out: Emitter) -> dict[Value, Guess]:
    table: dict[Value, Guess] = out.once("origins", dict)
    return table


def note(out: Emitter, value: Value, guess: Guess) -> None:
    _table(out).setdefault(value, guess)


def note_result(
    out: Emitter, result: Value, operation: Hashable, operands: Sequence[Value], names: Sequence[str]
) -> None:
    """The operation gave `result`. `names` are the keywords of the last operands."""
    if isinstance(operation, tuple) or operation in _FUNCTIONS:
        note(out, result, lambda: _results(out, operation, operands, names))


def note_choice(out: Emitter, result: Value, options: Sequence[Value]) -> None:
    """The result is one of the options."""
    if not isinstance(result, Record):
        note(out, result, lambda: _union([possible(out, option) for option in options]))
        return
    for i, item in enumerate(result.items):
        note_choice(out, item, [option.items[i] for option in options if isinstance(option, Record)])


def note_items(out: Emitter, items: Value, item: Value) -> None:
    """A comprehension appends `item` to `items`. The guess is a list of every object that `item` may be."""
    note(out, items, lambda: [list(each)] if (each := possible(out, item)) else [])


def note_captured(out: Emitter, value: Value, root: int, path: ColumnPath) -> None:
    """The value is from a column that was made of a captured container."""
    note(out, value, lambda: out.fetch(out.knowledge.refs[root], _rows, path).object.value)


def _rows(column: Column, path: ColumnPath) -> captures.Pinned:
    part = column.at(path)
    return captures.Pinned(tuple(decode(part)) if part.length <= MAX_POSSIBLE else ())


def possible(out: Emitter, value: Value) -> Sequence[Any]:
    """The objects that it probably is one of; none if that cannot be told."""
    if isinstance(value, Record):
        cls = _RECORDS.get(value.type.kind)
        return [cls(items) for items in _combinations(out, value.items)] if cls else []
    if (constant := out.constant(value)) is not UNKNOWN:
        return [constant]
    if isinstance(value.type, HostType) and value.type.object in (len, re.escape):
        return [value.type.object]
    if ref := value.type.ref if isinstance(value.type, HostType) else value.ref:
        strings = out.fetch(ref, _strings).object.value
        return [] if strings is None else [strings]
    # A rule may return a part of its operand, so guesses can form a cycle. Popping each one breaks that.
    if value in out.merged:
        note_choice(out, value, out.merged.pop(value))
    guess = _table(out).pop(value, list)
    found = guess()
    _table(out)[value] = lambda: found
    return found if len(found) <= MAX_POSSIBLE else []


@captures.pinned
def _strings(container: Any) -> tuple[str, ...] | None:
    is_plain = type(container) in (list, tuple, dict, set, frozenset)
    return tuple(container) if is_plain and all(type(item) is str for item in container) else None


def _union(lists: Sequence[Sequence[Any]]) -> list[Any]:
    return [found for own in lists for found in own] if all(lists) else []


def _combinations(out: Emitter, values: Sequence[Value]) -> list[tuple[Any, ...]]:
    each = [possible(out, value) for value in values]
    return list(itertools.product(*each)) if math.prod(map(len, each)) <= MAX_POSSIBLE else []


def _results(out: Emitter, operation: Any, operands: Sequence[Value], names: Sequence[str]) -> list[Any]:
    def run(*objects: Any) -> Any:
        count = len(objects) - len(names)
        function = _FUNCTIONS.get(operation) or getattr(str, operation[1])
        return function(*objects[:count], **dict(zip(names, objects[count:], strict=True)))

    try:
        return [run(*objects) for objects in _combinations(out, operands)]
    except (TypeError, ValueError, LookupError, AttributeError):
        return []
