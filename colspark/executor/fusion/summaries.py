"""Runs a chain whose rows are summarised: counted, summed or folded."""

from __future__ import annotations

import copy
import functools
import itertools
import math
import operator
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from colspark.columns.column import Chunk, Column
from colspark.columns.shapes import INT
from colspark.compiler.model import slots, words
from colspark.compiler.model.frame import Request
from colspark.compiler.rules.numbers.floats import SUM_COMPENSATES, SUM_COMPENSATES_INTS
from colspark.compiler.stage import sinks
from colspark.executor.fusion import columns
from colspark.executor.fusion.driver import Driver
from colspark.executor.fusion.long_totals import fresh_start, ignores_order
from colspark.executor.fusion.machine import Arena, Machine

# The state of a `reduce` that has seen no row.
EMPTY: Any = object()
# A sum of ints and floats usually meets its first float within this many rows.
_FIRST_MIXED = 8


def count(driver: Driver, chunks: Iterable[Chunk]) -> int:
    total = 0
    for chunk in chunks:
        machine = driver.machine(chunk, sinks.Count())
        for outputs, _ in driver.drive_unordered(chunk, machine):
            with driver.interruptible():
                total += sum(1 for _ in outputs)
        if machine:
            total += machine[slots.COUNT]
            machine[slots.COUNT] = 0
    return total


class RunningSum:
    """The built-in `sum`, a part at a time. It adds ints exactly, then floats, carrying their rounding errors
    along in the versions of CPython that do, and from the first other term on it uses `+`."""

    def __init__(self) -> None:
        self.total: Any = 0
        self.error = 0.0
        self.is_plain = False

    def add(self, terms: Iterable[Any]) -> None:
        if self.is_plain or not SUM_COMPENSATES:
            self.total = functools.reduce(operator.add, terms, self.total)
            return
        for term in terms:
            before, kind = self.total, type(term)
            if type(before) is float and not self.is_plain and (kind is float or isinstance(term, int)):
                self.total = after = before + term
                if kind is float or SUM_COMPENSATES_INTS:
                    larger, smaller = (before, term) if abs(before) >= abs(term) else (term, before)
                    self.error += (larger - after) + smaller
            else:
                self.total, self.error = self.value() + term, 0.0
                is_long = type(before) is int and abs(before) >= 2**63
                self.is_plain |= type(self.total) not in (int, float) or (is_long and kind is float)

    def value(self) -> Any:
        return self.total + self.error if self.error and math.isfinite(self.error) else self.total


def total(fused: Driver, chunks: Iterable[Chunk]) -> Any:
    running, splitter = RunningSum(), columns.Splitter(fused)

    def parts(chunk: Chunk) -> Iterable[tuple[Driver, Chunk]]:
        return [(fused, chunk)] if type(running.total) is int else splitter.parts(chunk)

    for driver, chunk in itertools.chain.from_iterable(map(parts, _until_float(fused, chunks, running))):
        machine = None
        if type(running.total) in (int, float) and not running.is_plain:
            machine = driver.machine(chunk, sinks.Sum(type(running.total) is float))
        if machine is None and isinstance(chunk, Column) and not running.error:
            # NumPy's numbers and vectors are folded as any other values are.
            running.total = fold(driver, [chunk], operator.add, running.total, add_rows=_adder(running))
            continue
        if machine and not _lend_sum(running, machine):
            machine = None
        if (
            machine
            and machine.can_run_past
            and not machine.sink_plan.meets_floats
            and not machine.sink_plan.adds_floats
        ):
            chunk, terms = _skim_ints(driver, chunk, machine)
            if terms is None:
                machine[slots.HIGH] = machine[slots.LOW] = 0
            else:
                _take_sum(running, machine)
                running.total += sum(terms)
            machine = machine if _lend_sum(running, machine) else None
        for outputs, _ in driver.drive(chunk, machine):
            if machine and not driver.gives_up:
                _take_sum(running, machine)
            with driver.interruptible():
                running.add(outputs)
            if machine and not driver.gives_up:
                driver.gives_up = not _lend_sum(running, machine)
    return running.value()


def _skim_ints(driver: Driver, chunk: Any, machine: Machine) -> tuple[Chunk, list[int] | None]:
    """Run the chunk's leading rows, and give the rest with the odd rows' outputs, to be taken out of turn.

    If one of those is no int, it gives the whole chunk and None, and the kernel's state is to be dropped.
    """
    done, rows, _ = driver.skim(chunk, machine)
    with driver.interruptible():
        terms = list(driver.interpret(rows))
    if not {*map(type, terms)} <= {int}:
        driver.count(len(rows) - done, -len(rows), 0)
        return chunk, None
    return chunk.slice(done, chunk.length), terms


def _until_float(driver: Driver, chunks: Iterable[Chunk], running: RunningSum) -> Iterator[Chunk]:
    """The first float among ints calls for another kernel, so such terms come a few at a time until then."""
    for chunk in chunks:
        size = _FIRST_MIXED
        while isinstance(chunk, Column) and chunk.length > size and type(running.total) is int:
            machine = driver.machine(chunk, sinks.Sum(False))
            if machine is None or machine.sink_plan.adds_floats or not machine.sink_plan.meets_floats:
                break
            yield chunk.slice(0, size)
            chunk, size = chunk.slice(size, chunk.length), 8 * size
        yield chunk


def _adder(running: RunningSum) -> Callable[[Any, Iterable[Any]], Any]:
    def add_rows(state: Any, rows: Iterable[Any]) -> Any:
        running.total = state
        running.add(rows)
        return running.total

    return add_rows


def _lend_sum(running: RunningSum, machine: Machine) -> bool:
    kind = type(running.total)
    if not machine.sink_plan.adds_floats:
        return kind is int
    # An int zero adds to a float as 0.0 does.
    if running.is_plain or not (kind is float or (kind is int and running.total == 0)):
        return False
    machine.set_float(slots.TOTAL, running.total)
    machine.set_float(slots.ERROR, running.error)
    return True


def _take_sum(running: RunningSum, machine: Machine) -> None:
    if not machine.sink_plan.adds_floats:
        running.total += (machine[slots.HIGH] << 64) + machine[slots.LOW] % 2**64
        machine[slots.HIGH] = machine[slots.LOW] = 0
    elif machine[slots.COUNT]:
        running.total, running.error = machine.get_float(slots.TOTAL), machine.get_float(slots.ERROR)
        machine[slots.COUNT] = 0


def fold(
    fused: Driver,
    chunks: Iterable[Chunk],
    function: Callable[[Any, Any], Any],
    state: Any,
    add_rows: Callable[[Any, Iterable[Any]], Any] | None = None,
) -> Any:
    """From EMPTY, this is `reduce`. `add_rows` folds interpreted rows, if that takes more than `function`."""
    may_be_empty = state is EMPTY
    state = state if may_be_empty else copy.deepcopy(state)
    # The state's shape is found once, so that its values do not each call for a kernel of their own.
    least = None if may_be_empty else words.state_shape(state)
    arena = Arena()
    splitter, is_unordered = columns.Splitter(fused), ignores_order(function)

    def parts(chunk: Chunk) -> Iterable[tuple[Driver, Chunk]]:
        return [(fused, chunk)] if is_unordered and type(state) is int else splitter.parts(chunk)

    for driver, chunk in itertools.chain.from_iterable(map(parts, chunks)):
        held: list[Any] = []
        machine = (
            driver.machine(chunk, sinks.Fold(least, may_be_empty), [function])
            if least or may_be_empty
            else None
        )
        if machine and not _lend_state(machine, function, state, arena, held):
            least = words.state_shape(state)
            machine = driver.machine(chunk, sinks.Fold(least, may_be_empty), [function]) if least else None
            machine = machine if machine and _lend_state(machine, function, state, arena, held) else None
        if (
            machine
            and is_unordered
            and machine.can_run_past
            and type(state) is int
            and machine.sink_plan.state == INT
        ):
            chunk, terms = _skim_ints(driver, chunk, machine)
            if terms is not None:
                state = functools.reduce(function, terms, _take_state(machine, function, state))
            machine = machine if _lend_state(machine, function, state, arena, held) else None
        for outputs, _ in driver.drive(chunk, machine):
            if machine and not driver.gives_up and machine[slots.HAS_STATE] + (not may_be_empty):
                state = _take_state(machine, function, state)
            with driver.interruptible():
                outputs = iter(outputs)
                state = next(outputs, EMPTY) if state is EMPTY else state
                state = add_rows(state, outputs) if add_rows else functools.reduce(function, outputs, state)
            if machine and not driver.gives_up:
                driver.gives_up = not _lend_state(machine, function, state, arena, held)
    return state


def _take_state(machine: Machine, function: Any, lent: Any) -> Any:
    if (shape := machine.sink_plan.state) is None:
        return lent
    taken = words.unpack(shape, iter(machine.get_words(slots.State, words.count(shape))))
    return taken if fresh_start(function, lent) is None else function(lent, taken)


def _lend_state(machine: Machine, function: Any, state: Any, arena: Arena, held: list[Any]) -> bool:
    def grow(_: int, amount: int) -> bool:
        # Old states pile up here until the kernel returns.
        arena.grow(2 * amount)
        machine.lend(Request.KEEP, arena)
        machine.pause()
        return True

    arena.reset()
    held.clear()
    machine.lend(Request.KEEP, arena)
    machine.handlers[Request.KEEP] = grow
    machine[slots.HAS_STATE] = state is not EMPTY
    if state is EMPTY or machine.sink_plan.state is None:
        return True
    start = fresh_start(function, state) if machine.sink_plan.state == INT else None
    packed = words.pack(machine.sink_plan.state, state if start is None else start, held)
    machine.set_words(slots.State, packed or [])
    return packed is not None
