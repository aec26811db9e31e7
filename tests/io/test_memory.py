import pickle

import numpy as np
import pytest

from colspark.api.context.inputs import parallelize
from colspark.columns.decode import decode
from colspark.columns.shapes import NONE, STR, List, NumpyScalar, Struct, Vector, union


def partitions(source):
    return [[row for chunk in split.read() for row in decode(chunk)] for split in source.splits]


def shapes(source):
    return {chunk.shape for split in source.splits for chunk in split.read()}


def test_slices_are_pysparks():
    def sizes(data, count):
        return [len(rows) for rows in partitions(parallelize(data, count))]

    assert sizes(range(10), 4) == [2, 3, 2, 3]
    assert sizes(list(range(10)), 4) == sizes(np.arange(10), 4) == sizes(iter(range(10)), 4) == [2, 2, 2, 4]
    assert sizes([1, 2], 3) == [0, 1, 1]
    assert sizes([0] * 5000, 2) == [2048, 2952]
    assert sizes([], 2) == sizes(range(0), 2) == sizes(np.zeros(0), 2) == [0, 0]
    with pytest.raises(ValueError, match="at least 1"):
        parallelize([1], 0)


@pytest.mark.parametrize(
    "numbers",
    [
        range(300_000),
        range(9, -4000, -3),
        range(2**63 - 2, 2**63 + 2),
        range(-(2**63), 2**63, 2**62),
        range(1, 2, 2**70),
    ],
)
def test_ranges(numbers):
    assert partitions(parallelize(numbers, 1)) == [list(numbers)]


def test_later_changes_change_no_rdd():
    rows, array = [[1], {2}], np.ones((2, 2))
    view = array[:]
    view.flags.writeable = False
    sources = [parallelize(data, 1) for data in (rows, array, view)]
    rows[0].append(0), rows[1].clear(), array.fill(0)
    assert partitions(sources[0]) == [[[1], {2}]]
    assert np.sum(partitions(sources[1])) == np.sum(partitions(sources[2])) == 4


def test_arrays_keep_numpys_types_and_read_only_ones_are_not_copied():
    array = np.arange(6, dtype=np.float32)
    array.flags.writeable = False
    source = parallelize(array, 2)
    assert shapes(source) == {NumpyScalar("float32")}
    assert np.shares_memory(next(source.splits[1].read()).buffers[0], array)
    assert shapes(parallelize(np.eye(3, dtype=bool).T[::2], 2)) == {Vector("bool", 3)}
    for odd in (np.array(["a", "bc"]), np.ones((2, 1, 1)), np.array([1j, 2]), np.array([1, 2], ">i4")):
        assert repr(partitions(parallelize(odd, 1))) == repr([list(odd)])


def test_partitions_share_one_shape():
    rows = [("a", []), (None, ["b"])]
    source = parallelize(rows, 2)
    assert shapes(source) == {Struct((union(NONE, STR), List(STR)))}
    copied = pickle.loads(pickle.dumps(source.splits[0].partition.get()))
    assert [decode(chunk) for chunk in copied.chunks()] == [rows[:1]]
