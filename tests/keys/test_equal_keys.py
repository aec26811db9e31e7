"""Keys that a dict takes as one meet in every operation, whichever of them native code can hold."""

import sys
from collections import Counter, UserString, namedtuple
from collections.abc import Set
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, timedelta, timezone, tzinfo
from decimal import Decimal
from enum import Enum, IntEnum, StrEnum
from fractions import Fraction

import cloudpickle
import numpy as np
import pandas as pd
import pytest

from colspark import Row
from colspark.keys.hashing import is_portable, portable_hash

Pair = namedtuple("Pair", "x y")


class Alias:
    """Equals the value that it wraps, and shows it in no standard way."""

    def __init__(self, value):
        self._value = value

    def __eq__(self, other):
        return self._value == other

    def __hash__(self):
        return hash(self._value)


class Caseless(str):
    def __eq__(self, other):
        return isinstance(other, str) and self.lower() == other.lower()

    def __hash__(self):
        return hash(self.lower())


class Checked(tuple):
    def __eq__(self, other):
        return tuple(self) == other

    def __hash__(self):
        return super().__hash__()


class Unordered(tuple):
    def __eq__(self, other):
        return isinstance(other, Unordered) and sorted(self) == sorted(other)

    def __hash__(self):
        return hash(frozenset(self))


class Day(date):
    pass


class Nowhere(tzinfo):
    def utcoffset(self, moment):
        return None


@dataclass(frozen=True, eq=False)
class Bag(Set):
    items: tuple

    def __contains__(self, item):
        return item in self.items

    def __iter__(self):
        return iter(self.items)

    def __len__(self):
        return len(self.items)

    __hash__ = Set._hash


@dataclass(frozen=True)
class Plot:
    number: int
    owner: object
    notes: list = field(compare=False)


def spellings(n):
    """Lists of equal keys. The first of each is the plainest."""
    text, moment, span = f"é{n}", datetime(2020, 1, n, 3), timedelta(seconds=n)
    zoned = moment.replace(tzinfo=UTC)
    numbers = [float(n), np.int8(n), np.float16(n), np.uint64(n), np.complex64(n), Decimal(n), Fraction(n)]
    enums = [StrEnum("Tree", {"OAK": text}).OAK, Enum("Tree", {"OAK": text}, type=str).OAK]
    return [
        [n, *numbers, complex(n), IntEnum("Level", {"LOW": n}).LOW, Alias(n)],
        [n + 0.5, np.float32(n + 0.5), Decimal(n + 0.5), Fraction(2 * n + 1, 2)],
        [text, np.str_(text), UserString(text), Alias(text), *enums],
        [text + "x", Caseless(text + "X")],
        [b"%d" % n, np.bytes_(b"%d" % n), memoryview(b"%d" % n), Alias(b"%d" % n)],
        [moment.date(), Day(2020, 1, n), Alias(moment.date())],
        [
            *[moment, moment.replace(fold=1), moment.replace(tzinfo=Nowhere()), pd.Timestamp(moment)],
            *[np.datetime64(moment, "us"), np.datetime64(moment, "s")],
        ],
        [zoned, zoned.astimezone(timezone(timedelta(hours=2))), pd.Timestamp(zoned).tz_convert("Asia/Tokyo")],
        [span, pd.Timedelta(span), np.timedelta64(n, "s")],
        [frozenset([n, text]), frozenset([UserString(text), float(n)]), Bag((n, text))],
        [
            *[(n, text), Pair(float(n), UserString(text)), Row(a=Decimal(n), b=text)],
            Checked((np.int8(n), np.str_(text))),
        ],
        [(None, (moment,)), (None, (np.datetime64(moment),))],
        [Unordered((n, 0)), Unordered((0, n))],
        [Plot(n, None, []), Plot(float(n), None, ["wet"])],
    ]


# For each kind, a list for each spelling, of six keys.
KINDS = [list(zip(*lists, strict=True)) for lists in zip(*map(spellings, range(1, 7)), strict=True)]


@pytest.fixture(autouse=True)
def classes_travel_by_value():
    cloudpickle.register_pickle_by_value(sys.modules[__name__])
    yield
    cloudpickle.unregister_pickle_by_value(sys.modules[__name__])


def test_equal_keys_meet(any_sc):
    def pairs(keys):
        return any_sc.parallelize([(key, 1) for key in keys], 1)

    for plain, *others in KINDS:
        assert all(len({*plain, *other}) == 6 for other in others)
        # The plain keys are a partition of their own, so that they go through native code if they can.
        first, rest = pairs(plain), pairs(key for other in others for key in other)
        each = [len(others) + 1] * 6
        assert first.join(rest, 5).count() == 6 * len(others), plain
        assert first.union(rest).groupByKey(5).values().map(len).collect() == each, plain
        assert first.union(rest).reduceByKey(lambda a, b: a + b, 5).values().collect() == each, plain
        assert rest.union(first).keys().distinct(5).count() == 6, plain


def test_keys_of_all_kinds_together_meet_only_their_equals(any_sc):
    keys = [key for kind in KINDS[:6] for spelling in kind[:4] for key in spelling]
    counts = (
        any_sc.parallelize(keys, len(keys) // 6).map(lambda key: (key, 1)).reduceByKey(lambda a, b: a + b, 3)
    )
    assert sorted(counts.values().collect()) == sorted(Counter(keys).values())


def test_hashes_are_pysparks():
    keys = None, 7, -1, 2**61, (1, 2), "abc"
    assert list(map(portable_hash, keys)) == [0, 7, -2, 1, 3430029580082870073, -4594863902769663758]


def test_the_driver_hashes_subclasses_and_containers_as_a_worker_does(sc):
    moment = datetime(2020, 1, 1)
    keys = [np.str_("é"), pd.Timestamp(moment), frozenset([None, ("a", int)]), Plot(1, "a", []), len]
    assert sc.parallelize(keys, 1).map(portable_hash).collect() == list(map(portable_hash, keys))


def test_a_list_is_no_key():
    with pytest.raises(TypeError, match="unhashable"):
        portable_hash((1, [2]))


def test_only_built_in_keys_are_portable():
    assert is_portable((1, "a", None, date(2020, 1, 1), np.int64(3)))
    assert not is_portable((1, frozenset("ab"))) and not is_portable(Unordered((1, 2)))
