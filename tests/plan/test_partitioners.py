import math
import pickle
from collections import Counter

import pytest

from colspark.keys.hashing import portable_hash
from colspark.plan.partitioners import RangePartitioner, by_function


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
