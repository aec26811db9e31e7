import copy
import pickle

import pytest

from colspark.core.row import Row, make_rows


def test_a_row_is_a_tuple_with_names():
    row = Row(b=1, a=Row(c=[2]))
    assert (row.b, row["a"].c, row[-2], row[:1]) == (1, [2], 1, (1,))
    assert row == (1, ([2],)) and hash(Row(a=1)) == hash((1,))
    assert "a" in row and 1 not in row and 1 in Row(1, 2)
    assert row.asDict(True) == {"b": 1, "a": {"c": [2]}}
    assert (repr(row), repr(Row("a", "b"))) == ("Row(b=1, a=Row(c=[2]))", "<Row('a', 'b')>")


@pytest.mark.parametrize(
    "row", [Row(a=1), Row(1, 2), Row(), Row("a", "b")(1, 2), make_rows(["a"], [(1,)])[0]]
)
def test_copies_keep_names(row):
    assert repr(pickle.loads(pickle.dumps(row))) == repr(copy.deepcopy(row)) == repr(row)


@pytest.mark.parametrize(
    "misuse, error",
    [
        (lambda: Row(a=1).b, AttributeError),
        (lambda: Row(a=1)["b"], ValueError),
        (lambda: Row(a=1)[1], IndexError),
        (lambda: Row("a", "b")(1)["b"], KeyError),
        (lambda: Row("a")(1, 2), ValueError),
        (lambda: Row(1, a=2), ValueError),
        (lambda: Row(1).asDict(), TypeError),
        (lambda: setattr(Row(a=1), "a", 2), RuntimeError),
    ],
)
def test_errors_have_pysparks_types(misuse, error):
    with pytest.raises(error):
        misuse()


def test_renaming_a_row_leaves_those_made_with_it_alone():
    first, second = make_rows(["a"], [(1,), (2,)])
    first.__fields__ = ["b"]
    assert (first.b, second.a) == (1, 2)
