"""Combining by key, on both sides of a shuffle, in the tables that fusion compiles.

A map task combines until its table grows large without saving much. It then writes the table as seeds, and
its later rows as they are. A reducer folds each map's rows into that map's seeds before it merges the maps,
so every key sees the same calls in the same order, however much memory there was.
"""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Iterator
from functools import partial
from itertools import chain, groupby
from operator import attrgetter
from typing import TYPE_CHECKING

from colspark.columns.buffers import BATCH_ROWS
from colspark.columns.column import Chunk, Column
from colspark.columns.pairs import is_tuple
from colspark.columns.reshape import blank
from colspark.columns.shapes import NONE, children
from colspark.executor import fusion, sampling
from colspark.executor.flow import BoundStep, Flow, messages
from colspark.executor.streams import resume
from colspark.executor.wide import interpreted
from colspark.executor.wide.limits import Limits
from colspark.executor.wide.routers import Router
from colspark.executor.wide.segments import Side, batched, chunks_of, hold, rows_in, sliced, unpickled
from colspark.executor.wide.units import Splitter
from colspark.keys.kinds import is_hashable
from colspark.plan.operations import Aggregator
from colspark.plan.steps import Kind
from colspark.shuffle.tags import Role, Tag

if TYPE_CHECKING:
    from colspark.executor.fusion import KeyedTable
    from colspark.executor.state import TaskState

# A table with more keys than this misses the cache, and then a row costs about as much to fold as to shuffle.
MOST_KEYS = 400_000
# It goes on all the same while its keys are at most this share of its pairs, as with the words of a text.
MOST_KEYS_PER_PAIR = 0.25
# This many pairs show from their repeats whether that many keys are to come.
TRIAL_PAIRS = 32_768
# Chance makes a trial's count of keys wrong by about a hundredth.
SHARE_MARGIN = 1.02
# The keys in this many first rows show how many pairs a `flatMap` makes of each.
TRIAL_ROWS = 256

_ROW_BY_ROW = (Kind.MAP, Kind.FILTER, Kind.FLAT_MAP)


def for_shuffle(
    aggregator: Aggregator, flow: Flow, task: TaskState, limits: Limits, patient: bool = False
) -> Iterator[tuple[Role, Chunk]]:
    """The flow's rows, combined as far as pays; if `patient`, as far as memory allows."""
    table = None
    if task.compile_mode != "never" and (split := _split_steps(flow)):
        source, steps = split
        if (sample := source.sample()) is not None:
            table = fusion.keyed_table(aggregator, steps, sample, task, merging=False)
        elif (first := next(chunks := source.chunks(), None)) is None:
            return
        else:
            source = Flow(task, partial(resume, deque([first]), chunks))
        flow = source.then(steps)
    if table is None:
        as_columns = task.compile_mode != "never"
        combine = partial(interpreted.combine_for_shuffle, aggregator, limits.budget(task), as_columns)
        role = Role.WHOLE
        for item in messages(task, combine, [flow]):
            if isinstance(item, Role):
                role = item
            else:
                yield role, item
        return
    try:
        left = _fold_while_it_pays(table, _bounded(source.chunks(), limits), steps, limits, patient)
    except fusion.TableFull:
        left = table = None
    if table is None:
        # Start again with the steps apart from the table, which then gets their outputs a batch at a time.
        pairs = Flow(task, Flow(task, source.restart).then(steps).chunks)
        yield from for_shuffle(aggregator, pairs, task, limits, patient)
        return
    yield from ((Role.WHOLE if left is None else Role.SEED, chunk) for chunk in table.drain())
    if left is not None:
        yield from ((Role.RAW, chunk) for chunk in Flow(task, partial(iter, left)).then(steps).chunks())


def _fold_while_it_pays(
    table: KeyedTable, chunks: Iterator[Chunk], steps: list[BoundStep], limits: Limits, patient: bool
) -> Iterator[Chunk] | None:
    """The chunks that are left if the table gives up."""
    multiplies = any(bound.step.kind is Kind.FLAT_MAP for bound in steps)
    pairs_per_row = None if multiplies else 1.0
    forecast = _Forecast()
    for chunk in chunks:
        rest: Chunk | None = chunk
        while rest is not None:
            pairs = table.rows_seen * (pairs_per_row or 0)
            if table.nbytes > limits.table_bytes or (
                not patient and forecast.saves_little(len(table), pairs)
            ):
                return resume(deque([rest]), chunks)
            wanted = math.ceil((TRIAL_PAIRS - pairs) / pairs_per_row) if pairs_per_row else TRIAL_ROWS
            part, rest = rest, None
            if isinstance(part, Column) and 0 < wanted < part.length:
                part, rest = part.slice(0, wanted), part.slice(wanted, part.length)
            table.fold(part)
            if pairs_per_row is None and table.rows_seen >= TRIAL_ROWS:
                pairs_per_row = max(1.0, len(table) / table.rows_seen)
    return None


class _Forecast:
    """Compares a table's growth with that of one whose keys are drawn evenly from MOST_KEYS."""

    def __init__(self) -> None:
        # The share of the pairs that are drawn so. The rest repeat a few heavy keys, which the trial shows.
        self._share: float | None = None

    def saves_little(self, keys: int, pairs: float) -> bool:
        if pairs < TRIAL_PAIRS:
            return False
        expected = MOST_KEYS * -math.expm1(-pairs * (self._share or 1) / MOST_KEYS)
        if self._share is None and keys < MOST_KEYS:
            self._share = -math.log1p(-keys / MOST_KEYS) * MOST_KEYS / pairs * SHARE_MARGIN
        return keys > max(expected, MOST_KEYS_PER_PAIR * pairs)


def _split_steps(flow: Flow) -> tuple[Flow, list[BoundStep]] | None:
    """The flow up to its last steps that keep no state, which may change hands midway, and those steps.

    None if the rows at that point are Python objects, which need not even pickle.
    """
    base, steps, task = flow.base, flow.steps, flow.task
    start = len(steps)
    while start and steps[start - 1].step.kind in _ROW_BY_ROW:
        start -= 1
    head = steps[:start]
    if task.compile_mode != "require" and not (head and head[-1].step.kind is Kind.MAP_BATCHES):
        if flow.starts_in_worker:
            return None
        if head and ((sample := base.sample()) is None or sampling.judge(head, sample.shape).count < start):
            return None
    return Flow(task, base.then(head).chunks) if head else base, steps[start:]


def _bounded(chunks: Iterator[Chunk], limits: Limits) -> Iterator[Chunk]:
    """Slices by rows alone, as measuring a column would load the fields that no step reads."""
    most = limits.batch_rows if limits.batch_rows < BATCH_ROWS else 2 * BATCH_ROWS
    for chunk in chunks:
        yield from sliced(chunk, most) if isinstance(chunk, Column) else [chunk]


def of_flow(aggregator: Aggregator, flow: Flow, task: TaskState, limits: Limits) -> Iterator[Chunk]:
    """One row per key of rows that need no shuffle, in first-seen order unless they outgrow memory."""
    combined = for_shuffle(aggregator, flow, task, limits, patient=True)
    for role, chunk in combined:
        if role is Role.WHOLE:
            yield chunk
        else:
            tagged = ((Tag(role), chunk) for role, chunk in chain([(role, chunk)], combined))
            yield from of_side(aggregator, hold(task, tagged, limits), None, task, limits)


def in_worker(aggregator: Aggregator, side: Side, task: TaskState, limits: Limits) -> Flow:
    runs = [(tag, sum(s.rows for s in segments)) for tag, segments in groupby(side, attrgetter("tag"))]
    combine = partial(interpreted.combine, aggregator, limits.budget(task), runs)
    return Flow.of_rows(task, combine, [Flow(task, lambda: chunks_of(side, limits))])


def of_side(
    aggregator: Aggregator, side: Side, router: Router | None, task: TaskState, limits: Limits
) -> Iterator[Chunk]:
    """One row per key of what map tasks wrote."""
    if not side:
        return
    loaded = None if task.compile_mode == "never" else unpickled(side)
    new_table = None if loaded is None else _table_maker(aggregator, loaded, task)
    if loaded is None or new_table is None or (total := new_table()) is None:
        yield from in_worker(aggregator, side, task, limits).chunks()
        return
    current = None
    rows_left = rows_in(loaded)
    splitter = Splitter(task, limits, folds_rows=True, streams_rows=True)
    for (unit,), _ in splitter.units([loaded], router):
        rows_left -= rows_in(unit)
        # A map's seeds and raw rows carry its number; those of the maps that combined everything do not.
        for owner, run in groupby(unit, lambda s: None if s.tag.role is Role.WHOLE else s.tag.map_partition):
            table: KeyedTable = total
            if owner is not None and len(total):
                current = new_table() if current is None else current
                assert current is not None
                table = current
            for role, segments in groupby(run, attrgetter("tag.role")):
                part = list(segments)
                chunks = chunks_of(part, limits)
                for chunk in batched(chunks, limits) if len(part) > 2 else chunks:
                    (table.fold if role is Role.RAW else table.merge)(chunk)
            if table is not total:
                for chunk in table.drain(keeps_room=True):
                    total.merge(chunk)
        yield from total.drain(keeps_room=rows_left > 0)


def _table_maker(aggregator: Aggregator, side: Side, task: TaskState) -> partial[KeyedTable | None] | None:
    """None unless the side has columns, and this thread can hash all their keys."""
    columns = [segment for segment in side if segment.shape is not None]
    for shape in {segment.shape for segment in columns}:
        if not (shape and is_tuple(shape) and len(children(shape)) == 2 and is_hashable(children(shape)[0])):
            return None
    if not columns:
        return None
    usual = max(columns, key=lambda segment: (segment.tag.role is Role.RAW, segment.rows))
    merging = usual.tag.role is not Role.RAW
    return partial(fusion.keyed_table, aggregator, [], blank(usual.shape or NONE, 0), task, merging=merging)
