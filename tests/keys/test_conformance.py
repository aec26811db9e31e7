"""Every kind of key hashes, matches and sorts natively as it does in Python, with every access checked."""

import math
import os
import pickle
import random
import struct
import subprocess
import sys
from bisect import bisect_left, bisect_right
from collections import UserString
from datetime import date, datetime, timedelta
from decimal import Decimal

import numpy as np
import pytest

from colspark.columns.column import Column
from colspark.columns.encode import encode, encode_as
from colspark.columns.shapes import BYTES, DATE, INT, NONE, STR, Struct, union
from colspark.columns.spans import as_spans
from colspark.keys.bounds import Bounds
from colspark.keys.buckets import HashBuckets
from colspark.keys.column_hashing import hashes_of
from colspark.keys.equality import APART, StrangeKey, equal_key
from colspark.keys.hashing import portable_hash
from colspark.keys.kinds import for_ordering, is_comparable
from colspark.keys.nan import holds_nan, may_hold_nan
from colspark.keys.normalized import Keys
from colspark.keys.table import KeyTable

INTS = [0, 1, -1, -2, 2**61 - 1, 2**61, -(2**61), 1 - 2**61, 2**63 - 1, -(2**63), 2**60, 2**32]
FLOATS = [0.0, -0.0, -1.0, 0.5, math.inf, -math.inf, 5e-324, -5e-324, 1.7e308, 2.0**61, 2.0**-1022]


def any_float(r):
    (value,) = struct.unpack("d", r.randbytes(8))
    return value if value == value else 1.5


def text(r):
    return r.choice(["", "shared prefix of some length"]) + "".join(r.choices("a\0bé😀", k=r.randrange(10)))


ORDERED = {
    "int": lambda r: r.choice([r.choice(INTS), r.randrange(-(2**63), 2**63), r.randrange(50)]),
    "small int": lambda r: r.randrange(300),
    "clustered int": lambda r: (r.randrange(3) << 60) + (r.randrange(3) << 30) + r.randrange(100),
    "float": lambda r: r.choice([r.choice(FLOATS), any_float(r), r.random()]),
    "bool": lambda r: r.random() < 0.5,
    "str": text,
    "ascii": lambda r: "".join(r.choices("ab", k=r.randrange(26))),
    "one width": lambda r: "".join(r.choices(r.choice(["a\xff", "a\u0100", "é\uffff"]), k=r.randrange(12))),
    "any date": lambda r: date.fromordinal(r.randint(1, date.max.toordinal())),
    "any datetime": lambda r: datetime.min + (datetime.max - datetime.min) * (r.random() * 0.999),
    "bytes": lambda r: bytes(r.choices([0, 1, 255], k=r.randrange(18))),
    "date": lambda r: date(1969, 12, 1) + timedelta(r.randrange(60)),
    "datetime": lambda r: datetime(1969, 12, 31) + timedelta(r.randrange(3), 0, r.randrange(-2, 2)),
    "numpy": lambda r: (np.int8(r.randrange(-3, 3)), np.float32(r.choice([0.1, -2])), np.uint32(2**32 - 1)),
    "tuple": lambda r: (r.choice(["a", "ab", "a\0", ""]), (r.choice(INTS), r.choice([b"", b"\0", b"\xff"]))),
    "one field": lambda r: (text(r),),
    "no fields": lambda r: (),
}
EQUATED = ORDERED | {
    "none": lambda r: None,
    "frozen set": lambda r: frozenset(r.choices(INTS + [*range(9)], k=r.choice([0, 1, 2, 3, 40]))),
    "frozen set of text": lambda r: (frozenset(r.choices(["", "a", "é", "ab", "b"], k=r.randrange(4))), 1),
    "optional": lambda r: r.choice([None, 0, 1, -1]),
    "optional fields": lambda r: (
        r.choice([None, "", "a"]),
        r.choice([None, (0.0, ""), (-0.0, ""), (1.0, "b")]),
    ),
}
# `encode` makes no such column, but kernels do.
TEXT_OR_NUMBER = union(NONE, INT, STR, BYTES, Struct((INT, union(INT, STR))))
EQUATED["text or number"] = lambda r: r.choice([None, 0, 1, "", "a", b"", b"a", (0, 0), (0, ""), (1, "a")])
HASHED = EQUATED | {"mixed": lambda r: r.choice([None, 1, 2.5, -1])}


@pytest.fixture(autouse=True)
def check_bounds(monkeypatch):
    monkeypatch.setenv("COLSPARK_CHECK_BOUNDS", "1")


def keys_of(maker, count, seed=0):
    rng = random.Random(seed)
    values = [maker(rng) for _ in range(count + 5)]
    column = encode_as(values, TEXT_OR_NUMBER) if maker is EQUATED["text or number"] else encode(values)[0]
    return values[5:], column.slice(5, count + 5)


@pytest.mark.parametrize("kind", HASHED)
def test_hashes_and_buckets_are_pythons(kind):
    values, column = keys_of(HASHED[kind], 1000)
    assert hashes_of(column).tolist() == list(map(portable_hash, values))
    for partitions, bits, depth in (1, 8, 3), (4, 5, 0), (7, 0, 0), (1000, 2, 1):
        buckets = HashBuckets(partitions, depth)
        assert buckets.of_column(column, bits).tolist() == buckets.of_values(values, bits)


def test_days_that_recur_are_hashed_once(monkeypatch):
    days = [date(1969, 11, 1) + timedelta(n * 7 % 400) for n in range(10_000)]
    hashed, as_bytes = [], type(DATE).hashed_as
    monkeypatch.setattr(
        type(DATE), "hashed_as", lambda s, rows: hashed.append(len(rows)) or as_bytes(s, rows)
    )
    assert hashes_of(encode_as(days, DATE)).tolist() == list(map(portable_hash, days))
    assert hashed == [400]


def test_hashes_are_those_of_a_process_with_seed_zero():
    values = [value for maker in ORDERED.values() for value in keys_of(maker, 50)[0]]
    values = [value for value in values if type(value) is not tuple] + ["\ud800", frozenset(["a", ("b", 1)])]
    script = "import pickle, sys; print(*map(hash, pickle.load(sys.stdin.buffer)))"
    child = subprocess.run(
        [sys.executable, "-c", script],
        input=pickle.dumps(values),
        env=os.environ | {"PYTHONHASHSEED": "0"},
        capture_output=True,
        check=True,
    )
    assert list(map(portable_hash, values)) == list(map(int, child.stdout.split()))


@pytest.mark.parametrize("kind", ORDERED)
@pytest.mark.parametrize("count", [1, 24, 25, 3000])
def test_sorts_are_pythons_and_stable(kind, count):
    values, column = keys_of(ORDERED[kind], count)
    for ascending in True, False:
        expected = sorted(range(count), key=values.__getitem__, reverse=not ascending)
        assert Keys(column).order(ascending).tolist() == expected


@pytest.mark.parametrize("kind", ORDERED)
def test_searches_are_pythons(kind):
    values, column = keys_of(ORDERED[kind], 700)
    distinct = sorted(set(values))
    for bounds in values[:1], sorted(set(values[:37])), distinct[len(distinct) // 2 :][:9], distinct[-3:]:
        known = Bounds(Keys(encode_as(bounds, column.shape)))
        assert known.search(Keys(column)).tolist() == [bisect_left(bounds, v) for v in values]
        assert known.search(Keys(column), or_equal=True).tolist() == [bisect_right(bounds, v) for v in values]
    repeated = sorted(values[:20] * 2)
    found = Bounds(Keys(encode_as(repeated, column.shape))).search(Keys(column))
    assert found.tolist() == [bisect_left(repeated, v) for v in values]


@pytest.mark.parametrize("kind", EQUATED)
@pytest.mark.parametrize("count", [1, 500])
def test_tables_number_keys_as_a_dict_does(kind, count):
    values, column = keys_of(EQUATED[kind], 1000)
    assert is_comparable(column.shape)
    table, numbers = KeyTable(Keys(column.slice(0, count))), {}
    assert table.ids.tolist() == [numbers.setdefault(value, len(numbers)) for value in values[:count]]
    assert table.firsts.tolist() == [values.index(value) for value in numbers]
    ids, misses = table.find(Keys(column, is_probe=True))
    assert ids.tolist() == [numbers.get(value, -1) for value in values]
    assert misses == ids.tolist().count(-1)


@pytest.mark.parametrize("kind", EQUATED)
def test_kernels_fold_keys_as_a_dict_does(kind, make_sc):
    values, _ = keys_of(EQUATED[kind], 300)
    expected = {}
    for value in values:
        expected[value] = expected.get(value, 0) + 1
    sc = make_sc(**{"colspark.compile": "always"})
    counts = sc.parallelize([(value, 1) for value in values], 2).reduceByKey(lambda a, b: a + b, 3).collect()
    assert dict(counts) == expected and len(counts) == len(expected)
    assert "set" in kind or sorted(map(repr, counts)) == sorted(map(repr, expected.items()))


def test_a_key_of_another_type_finds_its_equal_as_in_a_dict():
    numbers = [
        1,
        1.0,
        True,
        np.int8(1),
        np.float32(1),
        np.True_,
        0,
        -0.0,
        0.1,
        np.float32(0.1),
        2.0**63,
        2**63,
    ]
    others = [None, "1", b"1", "\ud800", math.inf, 1e300, math.nan, date(2020, 1, 1), datetime(2020, 1, 1)]
    keys = [*numbers, *others, datetime(2020, 1, 1, fold=1), (1, "a"), (1.0, "a"), (1,)]
    for held in keys:
        if isinstance(column := encode([held])[0], Column) and not holds_nan(held):
            for key in keys:
                equal = equal_key(column.shape, key)
                assert (equal is not APART and equal == held) == (key in {held}), (held, key)
    with pytest.raises(StrangeKey):
        equal_key(STR, UserString("a"))


@pytest.mark.parametrize("nan", [math.nan, np.float32("nan"), np.datetime64("NaT"), Decimal("NaN")])
def test_a_nan_is_found_at_any_depth_and_hashes_to_zero(nan):
    assert holds_nan(nan) and holds_nan((1, ("a", [nan]))) and not holds_nan((1, ("a", [2.5, None])))
    assert portable_hash(nan) == 0


def test_a_nan_matches_nothing():
    (column,) = encode([math.nan, 1.0, math.nan, 1.0])
    assert may_hold_nan(column) and Keys(column).has_nan and not may_hold_nan(column.slice(1, 2))
    table = KeyTable(Keys(column))
    assert table.ids.tolist() == [0, 1, 2, 1]
    assert table.find(Keys(column, is_probe=True))[0].tolist() == [-1, 1, -1, 1]
    assert hashes_of(column).tolist() == [portable_hash(math.nan), 1] * 2


@pytest.mark.parametrize("values", [[None, None], [1, None], [1, 2.5], [(1, None), (1, 2)], [[1], [2]]])
def test_keys_that_only_python_can_order_are_left_to_it(values):
    assert for_ordering(encode(values)[0]) is None


@pytest.mark.parametrize("distinct", [40, 20_000])
@pytest.mark.parametrize("as_bytes", [False, True])
def test_labels_that_recur_keep_their_hashes(distinct, as_bytes, monkeypatch):
    monkeypatch.setenv("COLSPARK_CHECK_BOUNDS", "1")
    chance = random.Random(distinct)
    labels = ["".join(chance.choices("a\0é日😀", [20, 5, 1, 1, 1], k=i % 19)) for i in range(distinct)]
    keys = [*chance.choices(labels, k=6000), "é" * 3000, "日" * 9000, "a"]
    keys = [key.encode() for key in keys] if as_bytes else keys
    column, expected = encode_as(keys, BYTES if as_bytes else STR), list(map(portable_hash, keys))
    assert hashes_of(column).tolist() == hashes_of(as_spans(column)).tolist() == expected


@pytest.mark.parametrize("partitions", [3, 6, 7, 1000, 2**31 - 1])
def test_partitions_of_extreme_hashes(partitions):
    near = [
        base + step
        for base in (0, partitions, 2**62, (2**63 // partitions - 1) * partitions)
        for step in (-1, 0, 1)
    ]
    hashes = [*near, *(-value for value in near), 2**63 - 1, -(2**63)]
    assert HashBuckets(partitions).of_hashes(np.array(hashes), 0).tolist() == [h % partitions for h in hashes]


@pytest.mark.parametrize("low", [-(2**63), -5, 2**63 - 1000])
def test_a_table_of_keys_that_lie_close_together(low, monkeypatch):
    monkeypatch.setenv("COLSPARK_CHECK_BOUNDS", "1")
    keys = [low + step for step in (7, 0, 7, 999, 3, 0)]
    table = KeyTable(Keys(encode_as(keys, INT)))
    assert table._low == low
    assert (table.ids.tolist(), table.firsts.tolist()) == ([0, 1, 0, 2, 3, 1], [0, 1, 3, 4])
    probes = [
        low + 3,
        low + 1,
        low + 999,
        *(value for value in (-(2**63), 2**63 - 1, -6, 995) if value not in keys),
    ]
    ids, misses = table.find(Keys(encode_as(probes, INT), is_probe=True))
    assert (ids.tolist(), misses) == ([3, -1, 2] + [-1] * (len(probes) - 3), len(probes) - 2)
