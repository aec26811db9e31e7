import gc
import io
import math
import random
import threading
import weakref
from collections import namedtuple
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from enum import IntEnum, StrEnum
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pytest

from colspark.columns.buffers import Pool, allocate
from colspark.columns.column import Column, LazyColumn, PickledRows
from colspark.columns.decode import decode, row_reader
from colspark.columns.encode import encode, encode_as, shape_of
from colspark.columns.frames import read_frames, write_frames
from colspark.columns.gather import select, take, take_lazily
from colspark.columns.reshape import cast, compact, concat, unify
from colspark.columns.shapes import FLOAT, INT, NONE, OPAQUE, STR, List, Struct, union
from colspark.columns.spans import SpanColumn, with_spans
from colspark.core.result_iterable import ResultIterable
from colspark.core.row import Row

Point = namedtuple("Point", "x y")


class Level(IntEnum):
    HIGH = 3


class Key(StrEnum):
    A = "a"


class Backwards(NamedTuple):
    x: int

    def __lt__(self, other):
        return self.x > other.x


LEAVES = [
    lambda r: None,
    lambda r: r.random() < 0.5,
    lambda r: r.choice([0, -1, 2**63 - 1, -(2**63), r.randrange(1000)]),
    lambda r: r.choice([-0.0, float("nan"), float("inf"), r.random()]),
    lambda r: r.choice([1, 2.0]),
    lambda r: r.choice(["", "oak", "a b"]),
    lambda r: r.choice(["", "é日😀", "ash"]),
    lambda r: r.choice(["a\0b", "é"]),
    lambda r: r.randbytes(r.randrange(3)),
    lambda r: r.choice([date.min, date.max, date(1969, 12, 31)]),
    lambda r: r.choice([datetime.min, datetime.max, datetime(1970, 1, 1) - timedelta(microseconds=1)]),
    lambda r: np.float32(r.random()),
    lambda r: np.bool_(r.random() < 0.5),
    lambda r: np.uint64(2**64 - 1),
    lambda r: np.array([r.random(), 1.0]),
    lambda r: np.array([True, False, r.random() < 0.5]),
]
ODD = [
    *(2**63, "\udc80", Level.HIGH, Decimal(1), True, 1.0, None, (), [], [None], {}, {1: 1}, {2}),
    *({Key.A: 1, "b": 2}, {"b": 1, "a": 2}, Row(1, 2), Row(b=1, a=2), Row("a", "b")(1), (1, 2, 3)),
    *(datetime(2020, 1, 1, tzinfo=UTC), datetime(2020, 1, 1, fold=1), Backwards(1), bytearray(b"a")),
    *(np.eye(2), np.array([1, 2]), np.array([1.0, 2.0], ">f8"), np.array(1.0), np.zeros(0)),
]


def maker(r, oddness, depth=0):
    """A function that draws values of one random type, and now and then an odd one."""
    if depth >= 3 or r.random() < 0.4:
        plain = r.choice(LEAVES)
    else:
        a, b = maker(r, oddness, depth + 1), maker(r, oddness, depth + 1)
        plain = r.choice(
            [
                lambda r: (a(r), b(r)),
                lambda r: Point(a(r), b(r)),
                lambda r: Row(a=a(r), b=b(r)),
                lambda r: {"a": a(r), "b": b(r)},
                lambda r: [a(r) for _ in range(r.choice([0, 0, 1, 2, 17 if depth else 3]))],
                lambda r: ResultIterable([a(r) for _ in range(r.randrange(3))]),
                lambda r: a(r) if r.random() < 0.5 else None,
            ]
        )
    return lambda r: r.choice(ODD) if r.random() < oddness else plain(r)


def exact(value):
    if isinstance(value, Row):
        return Row, list(getattr(value, "__fields__", "?")), exact(list(value))
    if isinstance(value, tuple | list | ResultIterable):
        return type(value), [exact(item) for item in value]
    if isinstance(value, dict):
        return dict, exact(list(value.items()))
    if isinstance(value, np.ndarray):
        return value.dtype, value.shape, value.tobytes()
    return type(value), repr(value)


def rows_of(chunks):
    return [row for chunk in chunks for row in decode(chunk)]


def through_a_file(column):
    file = io.BytesIO()
    write_frames(file, [column])
    file.seek(0)
    return [frame.chunk() for frame in read_frames(file)]


@pytest.mark.parametrize("seed", range(6))
def test_rows_come_back_exactly_however_they_are_read(seed):
    r = random.Random(seed)
    for _ in range(60):
        draw = maker(r, r.choice([0, 0.005, 0.2]))
        rows = [draw(r) for _ in range(r.choice([1, 2, 9, 150]))]
        chunks = encode(rows)
        assert exact(rows_of(chunks)) == exact(rows)
        for column in [chunk for chunk in chunks if isinstance(chunk, Column)][:2]:
            values = decode(column)
            start = r.randrange(len(values))
            stop = r.randrange(start, len(values) + 1)
            part, wanted = column.slice(start, stop), exact(values[start:stop])
            assert exact(list(map(row_reader(part), range(len(part))))) == wanted
            assert exact(decode(compact(part))) == wanted
            assert exact(decode(encode_as(values[start:stop], column.shape))) == wanted
            assert exact(rows_of(through_a_file(part))) == wanted
            assert exact(decode(select(column, np.arange(len(values)) % 2 == 0))) == exact(values[::2])


@pytest.mark.parametrize("seed", range(3))
def test_batches_of_one_type_are_columns_that_unify(seed):
    r = random.Random(seed)
    for _ in range(100):
        draw = maker(r, 0)
        batches = [[draw(r) for _ in range(r.randrange(1, 4))] for _ in range(3)]
        columns = [chunk for batch in batches for chunk in encode(batch)]
        assert [type(column) for column in columns] == [Column] * 3
        assert exact(decode(concat(columns))) == exact(sum(batches, []))
        assert unify(columns[0].shape, columns[1].shape) == unify(columns[1].shape, columns[0].shape)


def test_a_shape_refuses_what_it_would_change():
    r = random.Random(1)
    for _ in range(60):
        shape = shape_of(maker(r, 0, depth=2)(r))
        for odd in ODD:
            column = encode_as([odd], shape)
            assert column is None or exact(decode(column)) == exact([odd])


def test_rare_odd_rows_are_cut_out_and_common_ones_pickle_the_batch():
    rare = encode([(1, 2)] * 500 + [(1, 2**70)] + [(1, 2)] * 500)
    assert [(type(c), len(c)) for c in rare] == [(Column, 500), (PickledRows, 1), (Column, 500)]
    assert [type(c) for c in encode([1, "a"] * 500)] == [PickledRows]
    assert [c.shape for c in encode([1] * 500 + ["a"] * 400)] == [INT, STR]


class Tree(NamedTuple):
    height: float = 1.0

    def taller(self):
        return Tree(self.height + 1)


def test_shapes():
    assert shape_of(Tree()) == Struct((FLOAT,), "named", ("height",), Tree)
    assert encode([(1, None), (2.0, "a")])[0].shape.describe() == "tuple[float | int, None | str]"
    assert shape_of((1,) * 50).describe() == "tuple[int, int, int, int, ... 46 more]"
    assert unify(shape_of([]), shape_of(["a"])) == List(STR)
    assert unify(Struct((INT,)), Struct((FLOAT,))) == Struct((union(INT, FLOAT),))
    assert unify(Struct((INT,)), Struct((INT, INT))) is None
    assert shape_of(Point(1, 2)).cls is Point
    assert [shape_of(v) for v in (2**63, "\udc80", Backwards(1), Row(1))] == [None] * 4
    assert decode(encode_as([None, Decimal(2)], union(NONE, OPAQUE))) == [None, Decimal(2)]
    with pytest.raises(ValueError, match="cannot hold"):
        cast(encode([1])[0], STR)


def test_values_that_hold_themselves_are_pickled():
    loop, tree = [], {}
    loop += [(loop,)] * 200
    tree.update({str(i): tree for i in range(50)})
    for value in (loop, tree):
        (chunk,) = encode([value])
        assert isinstance(chunk, PickledRows)


def test_decoded_vectors_do_not_share_the_columns_memory():
    (column,) = encode([np.zeros(2)])
    decode(column)[0][:] = 1
    row_reader(column)(0)[:] = 1
    assert decode(column)[0].tolist() == [0, 0]


def test_a_block_is_reused_only_after_its_last_view_dies():
    pool = Pool(idle_limit=1 << 20)
    view = pool.lend(50_000, np.dtype("int64"))[10:].reshape(-1, 2).view("uint8")
    held = pa.py_buffer(view)
    del view
    gc.collect()
    assert pool.idle_bytes == 0
    del held
    assert pool.idle_bytes >= 400_000
    arrays = [pool.lend(50_000, np.dtype("int64")) for _ in range(9)]
    assert pool.idle_bytes == 0
    del arrays
    assert pool.idle_bytes >= 9 * 400_000
    assert all(allocate(n, "float64").ctypes.data % 64 == 0 for n in (1, 100, 10**5))


def test_idle_memory_past_the_limit_gives_way_to_new_blocks_and_then_goes():
    pool, words = Pool(idle_limit=1 << 20, idle_seconds=3600), np.dtype("int64")
    arrays = [pool.lend(50_000, words) for _ in range(20)]
    del arrays
    before = pool.idle_bytes
    large = pool.lend(500_000, words)
    assert 1 << 20 < pool.idle_bytes <= before - large.nbytes
    pool.trim(0, idle_since=-math.inf)
    assert pool.idle_bytes > 1 << 20

    pool = Pool(idle_limit=1 << 20, idle_seconds=0.01)
    arrays = [pool.lend(50_000, words) for _ in range(20)]
    del arrays
    pool._sweeper.join()
    assert 0 < pool.idle_bytes <= 1 << 20


def test_strings_that_are_taken_as_spans(monkeypatch):
    monkeypatch.setenv("COLSPARK_CHECK_BOUNDS", "1")
    rows = [(text, None if i % 3 else text * 2) for i, text in enumerate(["oak", "", "é" * 40, "ash", "yew"])]
    (column,) = encode(rows)
    spans, places = with_spans(column.slice(1, 5)), np.array([3, 1, 1, 0, 2])
    lazy, expected = take_lazily(spans, 5, lambda: places), [rows[1 + place] for place in places]
    assert isinstance(lazy.children[0].innermost(), SpanColumn)
    assert lazy.nbytes == take(column.slice(1, 5), places).nbytes
    assert decode(lazy) == decode(take(spans, places)) == expected
    assert decode(take(lazy, np.array([1, -1])).children[0]) == ["é" * 40, ""]


def test_a_lazy_column_that_was_measured_lets_go_of_its_source():
    source = np.arange(1000)
    lazy = LazyColumn(INT, 2, lambda source=source: Column(INT, 2, [source[:2].copy()]))
    watcher = weakref.ref(source)
    del source
    assert lazy.nbytes == 16
    assert watcher() is None


def test_a_pool_lends_though_no_thread_can_be_started(monkeypatch):
    def refuse(thread):
        raise RuntimeError("can't create new thread at interpreter shutdown")

    monkeypatch.setattr(threading.Thread, "start", refuse)
    assert len(Pool(idle_limit=1 << 10).lend(50_000, np.dtype("int64"))) == 50_000
