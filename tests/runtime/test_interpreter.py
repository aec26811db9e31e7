import itertools
from operator import add

import pytest

from colspark.columns.decode import decode
from colspark.plan.steps import Kind
from colspark.runtime import rows as batching
from colspark.runtime.interpreter import composed
from colspark.runtime.rows import Rows
from colspark.runtime.sketch import items_at, sketch


def step(kind, *arguments):
    return kind, arguments


def apply(steps, rows, partition):
    return composed(steps, partition)(rows)


@pytest.mark.parametrize(
    ("last", "expected"),
    [
        (step(Kind.FILTER, lambda x: x > 1), [3, 2]),
        (step(Kind.FLAT_MAP, range), [0, 1, 2, 0, 0, 1]),
        (step(Kind.INDEX, [0, 10], 2), [(3, 10), (1, 12), (2, 14)]),
        (step(Kind.MAP_PARTITIONS, lambda i, rows: [i, next(rows)], True), [1, 3]),
        (step(Kind.TAKE, 2), [3, 1]),
        (step(Kind.COUNT), [3]),
        (step(Kind.SUM), [6]),
        (step(Kind.REDUCE, lambda a, b: a * 10 + b), [312]),
        (step(Kind.FOLD, add, 0.5), [6.5]),
        (step(Kind.TOP, None, 2, True), [[3, 2]]),
        (step(Kind.TOP, lambda x: -x, 1, False), [[3]]),
        (step(Kind.SKETCH, 5), [(3, [3, 1, 2])]),
    ],
)
def test_each_kind_of_step(last, expected):
    assert list(apply([step(Kind.MAP, abs), last], [-3, 1, -2], 1)) == expected


def test_nothing_runs_until_a_row_is_asked_for():
    seen = []
    steps = [step(Kind.MAP, seen.append), step(Kind.MAP_PARTITIONS, iter, False), step(Kind.TAKE, 2)]
    rows = apply(steps, itertools.count(), 0)
    assert seen == []
    assert len(list(rows)) == 2
    assert seen == [0, 1]


@pytest.mark.parametrize("kind", [Kind.MAP, Kind.FILTER, Kind.FLAT_MAP, Kind.REDUCE])
def test_stop_iteration_does_not_end_the_partition_quietly(kind):
    with pytest.raises(RuntimeError, match="STOP_ITERATION_OCCURRED"):
        list(apply([step(kind, lambda *_: next(iter(())))], [1, 2], 0))


@pytest.mark.parametrize(
    "repeated",
    [
        step(Kind.MAP, lambda x: x + 1),
        step(Kind.FLAT_MAP, lambda x: [x + 1]),
        step(Kind.MAP_PARTITIONS, lambda rows: (x + 1 for x in rows), False),
    ],
)
def test_ten_thousand_steps(repeated):
    assert list(apply([repeated] * 10_000, [0, 5], 0)) == [10_000, 10_005]


def sketch_of(count, block, size):
    blocks = [range(start, min(start + block, count)) for start in range(0, count, block)]
    return sketch(blocks, items_at, size)


@pytest.mark.parametrize("count", [0, 19, 20, 40, 41, 42, 1000, 65536])
def test_sketch_is_even_and_ignores_how_rows_are_cut(count):
    total, kept = sketch_of(count, 7, 20)
    assert (total, kept) == sketch_of(count, 5000, 20)
    assert total == count
    assert min(count, 20) <= len(kept) <= 40
    assert all(0 < b - a <= 2 * count / 20 + 1 for a, b in itertools.pairwise([-1, *kept, count]))


def test_sketch_sees_every_phase_of_periodic_rows():
    assert {row % 4 for row in sketch_of(2**16, 1000, 50)[1]} == {0, 1, 2, 3}


def test_batches_are_bounded_by_bytes():
    chunks = list(Rows(rows=(bytes([i]) * 2**19 for i in range(40))).chunks())
    assert sum(map(len, chunks)) == 40
    assert max(chunk.nbytes for chunk in chunks) <= batching.OBJECT_BATCH_BYTES + 2**10


def test_rows_before_an_error_come_out_first():
    chunks = Rows(rows=(6 // x for x in [3, 2, 1, 0])).chunks()
    assert decode(next(chunks)) == [2, 3, 6]
    with pytest.raises(ZeroDivisionError):
        next(chunks)
