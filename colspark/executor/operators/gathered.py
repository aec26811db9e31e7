"""States that grow, such as sets and lists: each key's values are gathered, and folded in one call.

The state is then an ordinary container in a kernel's scratch memory, and between calls a row of a column. A
key that steps aside starts again from those, so no state is ever left half changed.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from colspark.columns.blanks import blank
from colspark.columns.buffers import allocate
from colspark.columns.column import Chunk, Column
from colspark.columns.decode import decode
from colspark.columns.encode import encode, encode_as
from colspark.columns.gather import CountingSort, is_words, take
from colspark.columns.pairs import as_pairs, pair
from colspark.columns.reshape import cast, concat, unify_all
from colspark.columns.shapes import INT, NONE, List, Shape, Struct
from colspark.columns.types.none import ONLY_NONES
from colspark.compiler.model.notes import DRAWS
from colspark.compiler.refusals import Refusal
from colspark.compiler.rules.containers.folds import fold_runs
from colspark.compiler.stage.programs import Program
from colspark.compiler.stage.sinks import Columns
from colspark.core.metrics import RowCounts
from colspark.executor.operators.buckets.limits import WORK_BYTES_PER_ROW, Limits
from colspark.executor.operators.kernel import outputs
from colspark.keys.kinds import is_comparable
from colspark.keys.normalized import Keys
from colspark.keys.table import KeyTable
from colspark.native import call
from colspark.plan.steps import Kind
from colspark.runtime.host import Host
from colspark.runtime.loop import StepLoop
from colspark.runtime.steps import FusedSteps
from colspark.shuffle.tags import Role, Tag
from colspark_kernels.runs import cut_runs


class GroupKernels:
    """The kernels that fold groups by an aggregator's three functions. All of a stage's tasks share them."""

    def __init__(self, functions: Sequence[Any], conversions: dict[Hashable, Any]) -> None:
        create, merge_value, merge_states = functions

        def fold(group: Any) -> tuple[Any, Any]:
            return group[0], fold_runs(create, merge_value, merge_states, group[1])

        fold.__wrapped__ = merge_value  # type: ignore[attr-defined]
        self.steps = FusedSteps([(Kind.MAP, (fold,))], conversions)

    def program(self, states: Shape | None, values: Shape | None) -> Program | Refusal:
        """The kernel for (key, state) rows and (key, value) rows of these shapes, of which one is given."""
        pairs = [as_pairs(blank(shape, 0)) if shape else None for shape in (states, values)]
        key = unify_all([rows.children[0].shape for rows in pairs if rows is not None] or [List(NONE)])
        if key is None or not is_comparable(key):
            return Refusal(0, "this kind of key", "text, dates, numbers of one type and tuples of those do")
        run = Struct(
            tuple(List(NONE if rows is None else _as_items(rows.children[1]).shape) for rows in pairs)
        )
        return self.program_for(Struct((key, List(run))))

    def program_for(self, groups: Shape) -> Program | Refusal:
        program = self.steps.program(groups, Columns())
        if isinstance(program, Program) and (
            program.kernel.layout.accumulators or DRAWS in program.kernel.notes
        ):
            # Groups that go back to CPython would have those effects twice.
            construct = "adding to an accumulator, or drawing random numbers, while a container is combined"
            return Refusal(0, construct, "doing that in a `map` before does")
        return program


class _Part(NamedTuple):
    rows: Column
    are_states: bool
    # Parts that share this are of one map task, so its values go on from its states.
    owner: int


class GatheredTable:
    """Holds (key, state) and (key, value) rows in their order, and folds them when they have grown."""

    def __init__(self, kernels: GroupKernels, host: Host, counts: RowCounts) -> None:
        # One key's state cannot spill, so it may take what one group may. CPython would need far more.
        roomy = Host(host.cancel, Limits(host.memory).largest_group_bytes)
        roomy.most_scratch = roomy.memory
        self._kernels, self._counts, self._loop = kernels, counts, StepLoop(kernels.steps, roomy)
        self._parts: list[_Part] = []
        self._tag, self._owner = Tag(), 0
        # The bytes of the states that the last fold left, and the bytes and number of the rows since.
        self.folded_bytes = self.new_bytes = self.new_rows = 0

    def add(self, tag: Tag, chunk: Chunk) -> bool:
        """False, and nothing is added, if only Python could take the rows."""
        rows = as_pairs(chunk) if isinstance(chunk, Column) else None
        if rows is None:
            return False
        goes_on = (
            Role.WHOLE not in (tag.role, self._tag.role) and tag.map_partition == self._tag.map_partition
        )
        self._tag, self._owner = tag, self._owner + (not goes_on)
        self._parts.append(_Part(rows, tag.role is not Role.RAW, self._owner))
        self.new_rows, self.new_bytes = self.new_rows + rows.length, self.new_bytes + rows.nbytes
        return True

    def is_due(self, most_weight: int) -> bool:
        """Whether to `fold`. That copies the states, so it waits for as much again, to take linear time."""
        weight = self.new_bytes + WORK_BYTES_PER_ROW * self.new_rows
        return weight > most_weight and self.new_bytes > self.folded_bytes

    def repeats(self) -> float:
        """How many rows there are for each key."""
        keys = _joined([part.rows.children[0] for part in self._parts])
        return keys.length / len(KeyTable(Keys(keys)).firsts) if keys and is_comparable(keys.shape) else 0

    def fold(self) -> bool:
        """Leave a state for each key, and one more for the last map task's. False if only Python could."""
        folded = []
        for is_last in False, True:
            if parts := [part for part in self._parts if (part.owner == self._owner) == is_last]:
                if (states := _as_column(self._folded(parts))) is None:
                    return False
                folded.append(_Part(states, True, parts[-1].owner))
        self._count()
        self._parts, self.folded_bytes = folded, sum(part.rows.nbytes for part in folded)
        return True

    def finish(self) -> list[Chunk] | None:
        """A (key, state) row for each key, in first-seen order. None if only Python could give them."""
        if (chunks := self._folded(self._parts) if self._parts else []) is not None:
            self._count()
        return chunks

    def held(self) -> Iterator[tuple[Role, Column]]:
        """The rows of a table that has had one map task's."""
        return ((Role.SEED if part.are_states else Role.RAW, part.rows) for part in self._parts)

    def _count(self) -> None:
        """Each row counts as its key does, on average."""
        groups, self._loop.counts = self._loop.counts, RowCounts()
        odd = groups.rows_stepped_aside + groups.rows_interpreted
        odd_rows = -(-self.new_rows * odd // max(1, odd + groups.rows_compiled))
        self._counts.rows_compiled += self.new_rows - odd_rows
        self._counts.rows_stepped_aside += odd_rows
        self.new_bytes = self.new_rows = 0

    def _folded(self, parts: list[_Part]) -> list[Chunk] | None:
        groups = _grouped(parts)
        if groups is None or isinstance(self._kernels.program_for(groups.shape), Refusal):
            return None
        try:
            return list(outputs(self._loop, iter([groups])))
        except Exception:
            # The worker meets the error again, and can name the very row.
            self._loop.host.cancel.check()
            return None


def _joined(columns: Sequence[Column]) -> Column | None:
    return concat(columns) if unify_all(column.shape for column in columns) else None


def _as_column(chunks: list[Chunk] | None) -> Column | None:
    """The chunks as one column, with the rows of the keys that stepped aside."""
    if not chunks:
        return None
    usual = next((chunk.shape for chunk in chunks if isinstance(chunk, Column)), None)
    columns: list[Any] = []
    for chunk in chunks:
        if isinstance(chunk, Column):
            columns.append(chunk)
        else:
            fitting = encode_as(decode(chunk), usual) if usual else None
            columns += [fitting] if fitting else encode(decode(chunk))
    return _joined(columns) if all(isinstance(column, Column) for column in columns) else None


def _as_items(column: Column) -> Column:
    """A list of plain NONE stands for lists that are all empty."""
    return cast(column, ONLY_NONES) if column.shape == NONE else column


def _grouped(parts: list[_Part]) -> Column | None:
    """A row for each key, with the runs that `fold_runs` takes."""
    keys = _joined([part.rows.children[0] for part in parts])
    if keys is None or not is_comparable(keys.shape):
        return None
    if keys.shape == NONE:
        ids, firsts = np.zeros(keys.length, np.int64), np.zeros(1, np.int64)
    else:
        table = KeyTable(Keys(keys))
        ids, firsts = table.ids, table.firsts
    own_ids = np.split(ids, np.cumsum([part.rows.length for part in parts[:-1]], dtype=np.int64))
    # One map task's values, perhaps after its states, are a single run for each key.
    has_one_owner = parts[0].owner == parts[-1].owner and not parts[-1].are_states
    states, values = (
        _by_key(
            len(firsts),
            [p for p in zip(parts, own_ids, strict=True) if p[0].are_states == wanted],
            not has_one_owner,
        )
        for wanted in (True, False)
    )
    if states is None or values is None:
        return None
    if has_one_owner:
        key_ends, ends = np.arange(len(firsts) + 1), [states.starts, values.starts]
    else:
        key_ends, *ends = (allocate(size + 1, np.int64) for size in (len(firsts), keys.length, keys.length))
        count = call(cut_runs, len(firsts), *states[:2], *values[:2], key_ends, *ends)
        ends = [own[: count + 1] for own in ends]
    return pair(take(keys, firsts), _lists(key_ends, pair(*map(_lists, ends, (states.items, values.items)))))


class _ByKey(NamedTuple):
    """Rows in the order of their keys: where each key's start, and each row's owner and second field."""

    starts: np.ndarray
    owners: np.ndarray
    items: Column


def _by_key(keys: int, parts: list[tuple[_Part, np.ndarray]], needs_owners: bool) -> _ByKey | None:
    """Each part comes with the numbers of its rows' keys."""
    nothing = np.zeros(0, np.int64)
    if not parts:
        return _ByKey(np.zeros(keys + 1, np.int64), nothing, blank(NONE, 0))
    columns = [part.rows.children[1] for part, _ in parts]
    if (shape := unify_all(column.shape for column in columns)) is None:
        return None
    shape = ONLY_NONES if shape == NONE else shape
    rows = [
        pair(_filled(part.owner, len(ids)) if needs_owners else blank(NONE, len(ids)), cast(column, shape))
        for (part, ids), column in zip(parts, columns, strict=True)
    ]
    ids = [own for _, own in parts]
    if keys == 1:
        ordered, starts = concat(rows), np.array([0, sum(map(len, ids))])
    else:
        if not is_words(shape):
            rows, ids = [concat(rows)], [*concat([Column(INT, len(own), (own,)) for own in ids]).buffers]
        sort = CountingSort(keys, *ids)
        ordered, starts = sort.apply(*rows), sort.starts
    owners, items = ordered.children
    return _ByKey(starts, owners.buffers[0] if needs_owners else nothing, items)


def _filled(number: int, length: int) -> Column:
    numbers = allocate(length, np.int64)
    numbers.fill(number)
    return Column(INT, length, (numbers,))


def _lists(offsets: np.ndarray, items: Column) -> Column:
    return Column(List(items.shape), len(offsets) - 1, (offsets,), (items,))
