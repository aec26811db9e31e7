"""How many items a sequence or an iterator probably has, going by the code that made it.

A tuple or an array has to be of one length to be a key or a result. `tuple(parts[:2])` is compiled for two
items, and a row with fewer steps aside. So a wrong guess costs time, and never changes an answer.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import Any

from colspark.columns.shapes import INT
from colspark.compiler.emit.emitter import Emitter
from colspark.compiler.model.captures import Pinned
from colspark.compiler.model.slots import ColumnPath
from colspark.compiler.model.values import UNKNOWN, Record, Value

# Asked only when a length is needed, as it may tie the kernel to a captured number.
Guess = Callable[[], int | None]

# A longer sequence is better left in memory than taken apart into registers.
MAX_ITEMS = 32
# A note, and a fact.
_READS_LISTS, _SAMPLES = "reads a list of its input", "the lengths of the input's lists are sampled"


def _key(value: Value) -> Hashable:
    """An iterator has no parts, and is known by its identity."""
    return (value.type, value.parts) if value.parts else value


def expect(out: Emitter, value: Value, guess: Guess) -> Value:
    out.once("lengths", dict)[_key(value)] = guess
    return value


def inherit(out: Emitter, value: Value, *sources: Value) -> Value:
    """Note that the value has an item for each one of the shortest of `sources`."""
    guesses = [_guess_for(out, source) for source in sources]
    return expect(
        out, value, lambda: min((n for guess in guesses if (n := guess()) is not None), default=None)
    )


def of_concatenation(out: Emitter, *sources: Value) -> Guess:
    guesses = [_guess_for(out, source) for source in sources]

    def total() -> int | None:
        counts = [count for guess in guesses if (count := guess()) is not None]
        return sum(counts) if len(counts) == len(guesses) else None

    return total


def _guess_for(out: Emitter, value: Value) -> Guess:
    if isinstance(value, Record):
        return lambda: len(value.items)
    guess: Guess = out.once("lengths", dict).get(_key(value), lambda: None)
    return guess


def expected(out: Emitter, value: Value) -> int | None:
    count = _guess_for(out, value)()
    return count if count is not None and 0 < count <= MAX_ITEMS else None


def expected_or_sampled(out: Emitter, value: Value) -> int | None:
    """As `expected`. Failing that, the input's lists are taken to be as long as those of a sample."""
    count = expected(out, value)
    if count is None and _READS_LISTS in out.notes and _SAMPLES not in out.knowledge.facts:
        raise out.learn(_SAMPLES)
    return count


def note_input_list(out: Emitter, value: Value, path: ColumnPath) -> Value:
    out.notes.add(_READS_LISTS)
    if _SAMPLES not in out.knowledge.facts:
        return value
    return expect(out, value, lambda: out.fetch(out.knowledge.refs[0], _sampled, path).object.value)


def _sampled(functions: Any, path: ColumnPath) -> Pinned:
    return Pinned(functions.sample.length_at(path))


def note_mapping(out: Emitter, iterator: Value, source: Value, remake: Callable[[Value], Value]) -> None:
    """The iterator makes one item of each of the source's, and `remake` does the same for another source."""
    mappings(out)[iterator] = source, remake


def mappings(out: Emitter) -> dict[Value, tuple[Value, Callable[[Value], Value]]]:
    found: dict[Value, tuple[Value, Callable[[Value], Value]]] = out.once("mappings", dict)
    return found


def note_sum(out: Emitter, total: Value, a: Value, b: Value) -> None:
    """Note that `total = a + b`, so that `words[i : i + n]` is known to have `n` items."""
    if total.type == a.type == b.type == INT:
        out.once("sums", dict)[total.word, a.word] = b


def of_slice(out: Emitter, bounds: Record) -> int | None:
    """How many items it takes from any sequence that is long enough."""
    start, stop, step = bounds.items
    if out.constant(step) is not None:
        return None
    if start.type == stop.type == INT and (width := out.once("sums", dict).get((stop.word, start.word))):
        count = out.constant(width)
        return count if type(count) is int else None
    ends: Any = out.constant(Record([start, stop]))
    match ends:
        case None, int(last) if last > 0:
            return last
        case int(first), None if first < 0:
            return -first
        case int(first), int(last) if (first < 0) == (last < 0):
            return last - first
    return None


def of_range(out: Emitter, arguments: Record) -> int | None:
    known = out.constant(arguments)
    return None if known is UNKNOWN or not known[2] else len(range(*known)[: MAX_ITEMS + 1])
