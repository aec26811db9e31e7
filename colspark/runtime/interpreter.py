"""Steps run by CPython itself, on live rows. This is the meaning that kernels must match."""

from __future__ import annotations

import functools
import heapq
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from colspark.core.failed_rows import blame
from colspark.core.failure import STEPS_FILE
from colspark.plan.steps import ROW_WISE, Kind
from colspark.runtime.sketch import items_at, sketch

# CPython allows 20 nested blocks in a function, and is slow to compile a very long one.
_LOOPS_PER_FUNCTION = 16
_STEPS_PER_FUNCTION = 256
# Each layer of iterators takes a few frames of the stack. At this depth the rows are gathered in a list.
_MOST_LAYERS = 100
_SKETCH_BLOCK = 256


# A step's kind, and its arguments as live objects.
LoadedStep = tuple[Kind, tuple[Any, ...]]


def composed(steps: Sequence[LoadedStep], partition: int) -> Callable[[Iterable[Any]], Iterator[Any]]:
    """A function from rows to the rows after the steps, which are computed as they are asked for."""
    if all(kind in ROW_WISE for kind, _ in steps) and len(steps) <= _LOOPS_PER_FUNCTION:
        return _fused(steps)
    return lambda rows: itertools.chain.from_iterable(_layered(steps, rows, partition))


def _layered(steps: Sequence[LoadedStep], rows: Iterable[Any], partition: int) -> Iterator[Iterable[Any]]:
    """Yields the one iterator of all the rows, so that nothing runs until the first is asked for."""
    start = layers = 0
    while start < len(steps):
        kind, arguments = steps[start]
        if kind in ROW_WISE:
            stop = _end_of_function(steps, start)
            rows = _fused(steps[start:stop])(rows)
        else:
            stop = start + 1
            try:
                rows = _whole(kind, arguments, iter(rows), partition)
            except StopIteration as error:
                raise _stopped() from error
        start, layers = stop, layers + 1
        if layers % _MOST_LAYERS == 0:
            rows = list(rows)
    yield rows


def _end_of_function(steps: Sequence[LoadedStep], start: int) -> int:
    stop, loops = start, 0
    limit = min(len(steps), start + _STEPS_PER_FUNCTION)
    while stop < limit and loops < _LOOPS_PER_FUNCTION and steps[stop][0] in ROW_WISE:
        loops += steps[stop][0] is Kind.FLAT_MAP
        stop += 1
    return stop


def _fused(steps: Sequence[LoadedStep]) -> Callable[[Iterable[Any]], Iterator[Any]]:
    loop = _loop(tuple([kind for kind, _ in steps]))
    return functools.partial(loop, *[arguments[0] for _, arguments in steps])


@functools.lru_cache(maxsize=256)
def _loop(kinds: tuple[Kind, ...]) -> Callable[..., Iterator[Any]]:
    """One generator for a run of steps. Nested `map`s would mistake a StopIteration for the end."""
    names = [f"f{number}" for number in range(len(kinds))]
    lines = [f"def loop({', '.join([*names, 'rows'])}):", " try:", "  for row0 in rows:"]
    # Each nested loop has a variable of its own, so that a `flatMap` that fails halfway still has its row.
    depth, rows_by_line = 0, {}
    for kind, name in zip(kinds, names, strict=True):
        indent, row = " " * (3 + depth), f"row{depth}"
        if kind is Kind.MAP:
            lines.append(f"{indent}{row} = {name}({row})")
        elif kind is Kind.FILTER:
            lines.append(f"{indent}if not {name}({row}): continue")
        else:
            depth += 1
            lines.append(f"{indent}for row{depth} in {name}({row}):")
        rows_by_line[len(lines)] = row
    lines.append(f"{' ' * (3 + depth)}yield row{depth}")
    lines += [" except StopIteration as error:", "  raise blamed(stopped(), error, locals()) from error"]
    lines += [" except Exception as error:", "  blamed(error, error, locals())", "  raise"]

    def blamed(error: Exception, caught: Any, variables: dict[str, Any]) -> Exception:
        if row := rows_by_line.get(caught.__traceback__.tb_lineno):
            blame(error, variables[row])
        return error

    namespace: dict[str, Any] = {"stopped": _stopped, "blamed": blamed}
    exec(compile("\n".join(lines), STEPS_FILE, "exec"), namespace)
    return namespace["loop"]


def _stopped() -> RuntimeError:
    return RuntimeError("[STOP_ITERATION_OCCURRED] A function raised StopIteration, which would lose rows.")


def _whole(kind: Kind, arguments: tuple[Any, ...], rows: Iterator[Any], partition: int) -> Iterable[Any]:
    """A step that sees the partition as a whole."""
    match kind:
        case Kind.INDEX:
            starts, stride = arguments
            return zip(rows, itertools.count(starts[partition], stride))
        case Kind.MAP_PARTITIONS:
            function, with_index = arguments
            result = function(partition, rows) if with_index else function(rows)
            if result is None:
                raise TypeError("The function of mapPartitions returned None. It must return or yield rows.")
            return result
        case Kind.TAKE:
            return itertools.islice(rows, *arguments)
        case Kind.COUNT:
            return [sum(1 for _ in rows)]
        case Kind.SUM:
            return [sum(rows)]
        case Kind.REDUCE:
            return [functools.reduce(arguments[0], rows, first) for first in itertools.islice(rows, 1)]
        case Kind.FOLD:
            function, zero = arguments
            return [functools.reduce(function, rows, zero)]
        case Kind.TOP:
            key, count, largest = arguments
            return [(heapq.nlargest if largest else heapq.nsmallest)(count, rows, key)]
        case Kind.SKETCH:
            blocks = iter(lambda: list(itertools.islice(rows, _SKETCH_BLOCK)), [])
            return [sketch(blocks, items_at, *arguments)]
    raise ValueError(f"A {kind.name} step works on chunks, not on rows.")
