"""Kernels read Arrow's narrow numbers and 32-bit offsets where they lie."""

from collections import Counter
from datetime import date, timedelta
from operator import add

import numpy as np
import pyarrow as pa
import pytest

from colspark.columns import narrow
from colspark.columns.arrow_in import from_array
from colspark.columns.decode import decode
from colspark.columns.gather import NATIVE_TAKE_ROWS, take

ROWS = 1000


def extremes(dtype):
    info = np.iinfo(dtype)
    return pa.array(np.resize(np.array([info.min, info.max, 0, 1, info.max // 3], dtype), ROWS))


ARRAYS = {
    **{dtype: extremes(dtype) for dtype in ("int8", "int16", "int32", "uint8", "uint16", "uint32")},
    "float32": pa.array(np.resize(np.array([0.1, -3e38, 1e-45, np.inf, -0.0, 2.5], "float32"), ROWS)),
    "date32": pa.array([date(1960, 1, 1) + timedelta(days=37 * n) for n in range(ROWS)]),
    "string": pa.array(["é" * (n % 7) + str(n % 11) for n in range(ROWS)]),
    "binary": pa.array([bytes([n % 256]) * (n % 4) for n in range(ROWS)]),
}


@pytest.fixture
def widenings(monkeypatch):
    lengths, widen = [], narrow._widened
    monkeypatch.setattr(narrow, "_widened", lambda stored: lengths.append(stored.length) or widen(stored))
    return lengths


@pytest.mark.parametrize("has_nulls", [False, True])
@pytest.mark.parametrize("kind", ARRAYS)
def test_a_filter_and_a_table_read_them_in_place(kernels, widenings, kind, has_nulls):
    values = [None if has_nulls and n % 9 == 0 else v for n, v in enumerate(ARRAYS[kind].to_pylist())]
    array, pivot = pa.array(values, ARRAYS[kind].type)[3:], values[4]
    rows = kernels.sc.fromArrow(pa.table({"x": array}), 1)
    kept = rows.filter(lambda r: r.x is not None and r.x >= pivot).map(lambda r: r.x)
    wanted = [value for value in values[3:] if value is not None and value >= pivot]
    assert repr(kernels.run(kept.collect)) == repr(wanted)
    assert kernels.metrics.rows_compiled == len(array)
    assert kept.countByValue() == Counter(wanted)
    assert not widenings


def test_chunks_that_are_stored_in_different_ways_share_a_table(kernels):
    keys = np.arange(120_000) * 7 % 40_000
    tables = [
        pa.table({"k": keys.astype(dtype), "v": keys.astype(dtype)}) for dtype in ("i4", "i8", "u2", "i4")
    ]
    parts = [kernels.sc.fromArrow(table, 1).map(lambda r: (r.k, r.v)) for table in tables]
    totals = kernels.sc.union(parts).coalesce(1).reduceByKey(add)
    assert totals.collectAsMap() == {key: 12 * key for key in range(40_000)}


def test_an_odd_row_among_narrow_ones(kernels):
    values = [2**31 - 1 if n % 100 == 50 else n for n in range(ROWS)]
    rows = kernels.sc.fromArrow(pa.table({"x": pa.array(values, pa.int32())}), 1)
    assert kernels.run(rows.map(lambda r: (r.x, r.x**3)).collect) == [(x, x**3) for x in values]
    assert kernels.metrics.rows_stepped_aside == 10


def test_two_views_of_one_buffer_stay_apart_in_a_shuffle(kernels):
    signed = pa.array(np.arange(-ROWS, 0, dtype="int32"))
    rows = kernels.sc.fromArrow(pa.table({"a": signed, "b": signed.view(pa.uint32())}), 1)
    assert sorted(rows.map(tuple).partitionBy(2).collect()) == [(n, n + 2**32) for n in range(-ROWS, 0)]


@pytest.mark.parametrize("kind", ["int32", "date32", "string"])
def test_gathering_widens_only_the_rows_that_it_takes(widenings, kind):
    array = ARRAYS[kind][5:]
    rows = np.arange(NATIVE_TAKE_ROWS) * 13 % len(array)
    assert decode(take(from_array(array), rows)) == array.take(rows).to_pylist()
    assert not widenings
