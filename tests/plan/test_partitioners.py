import math
import pickle
from collections import Counter, namedtuple
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal
from enum import IntEnum, StrEnum
from fractions import Fraction

import numpy as np
import pytest

from colspark.plan.partitioners import RangePartitioner, by_function, is_portable, portable_hash


class Level(IntEnum):
    LOW = 1


class Tree(StrEnum):
    OAK = "oak"


class Caseless(str):
    def __eq__(self, other):
        return self.lower() == other.lower()

    def __hash__(self):
        return hash(self.lower())


@dataclass(frozen=True)
class Plot:
    number: int
    notes: list = field(compare=False)


@dataclass(frozen=True)
class Label:
    text: str

    def __eq__(self, other):
        return self.text.lower() == other.text.lower()

    def __hash__(self):
        return hash(self.text.lower())


def test_numbers_and_tuples_hash_as_in_pyspark():
    assert [portable_hash(key) for key in (None, 7, -1, 2**61, (1, 2))] == [0, 7, -2, 1, 3430029580082870073]


@pytest.mark.parametrize(
    "keys",
    [
        [1, 1.0, True, np.int8(1), np.float32(1), np.True_, Level.LOW, Decimal(1), Fraction(1), 1 + 0j],
        [0.0, -0.0, False],
        ["oak", np.str_("oak"), Tree.OAK],
        [b"oak", np.bytes_(b"oak")],
        [Caseless("Oak"), Caseless("oak")],
        [Plot(1, []), Plot(1.0, ["wet"])],
        [Label("Oak"), Label("oak")],
        [frozenset([1, 9, "a"]), frozenset(["a", 9.0, True])],
        [(1, "a"), namedtuple("Pair", "x y")(1.0, "a")],
        [datetime(2020, 1, 1, fold=1), datetime(2020, 1, 1)],
        [datetime(2020, 1, 1, 2, tzinfo=timezone(timedelta(hours=2))), datetime(2020, 1, 1, tzinfo=UTC)],
        [float("nan"), float("nan"), np.float32("nan")],
    ],
)
def test_equal_keys_share_a_hash(keys):
    assert len(set(map(portable_hash, keys))) == 1


def test_a_list_is_no_key():
    with pytest.raises(TypeError, match="unhashable"):
        portable_hash((1, [2]))


def test_only_built_in_keys_are_portable():
    assert is_portable((1, "a", None, date(2020, 1, 1), np.int64(3)))
    assert not is_portable((1, frozenset("ab")))


def test_partitioners_are_equal_when_count_and_function_are():
    assert by_function(3) == by_function(3, portable_hash) != by_function(4)
    assert by_function(3, len) == by_function(3, len) != by_function(3)
    assert by_function(3, lambda key: 1) != by_function(3, lambda key: 1)
    assert by_function(3, len)("willow") == 0
    assert pickle.loads(pickle.dumps(by_function(3, lambda key: 1))).numPartitions == 3


@pytest.mark.parametrize("partitions", [2, 3, 7, 30])
def test_bounds_from_all_the_keys_are_pysparks(partitions):
    keys = [i * 37 % 23 for i in range(23)]
    ranges = RangePartitioner.from_sketches(partitions, [(20, keys[:20]), (0, []), (3, keys[20:])])
    assert ranges.bounds.load() == [23 * (i + 1) // partitions for i in range(partitions - 1)]


def test_ranges_weigh_each_sketch_by_its_rows():
    sketches = [(900_000, list(range(0, 900, 9))), (100_000, [*range(900, 1000), math.nan])]
    ranges = RangePartitioner.from_sketches(4, sketches, ascending=False)
    assert ranges.bits == 2
    assert (ranges(-5), ranges(5000)) == (3, 0)
    assert all(235 < count < 265 for count in Counter(map(ranges, range(1000))).values())
