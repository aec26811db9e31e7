import linecache

import pytest

from colspark import JobFailed


def test_a_traceback_shows_the_lines_of_a_notebook_cell(any_sc, monkeypatch):
    source, name, cell = "def invert(x):\n    return 1 / x\n", "<cell 3>", {"__name__": "__main__"}
    monkeypatch.setitem(linecache.cache, name, (len(source), None, source.splitlines(True), name))
    exec(compile(source, name, "exec"), cell)
    with pytest.raises(JobFailed, match="line 2, in invert\n    return 1 / x\n") as failure:
        any_sc.range(3).map(cell["invert"]).collect()
    assert str(failure.value).count("return 1 / x") == 1


def test_the_error_of_a_built_in_shows_no_frame_of_ours(any_sc):
    with pytest.raises(JobFailed, match="invalid literal") as failure:
        any_sc.parallelize(["1", "oak"]).map(int).collect()
    assert "File " not in str(failure.value)


@pytest.mark.parametrize("partitions", [1, 2, 5])
def test_the_first_row_that_fits_no_schema_is_named(sc, partitions):
    with pytest.raises(ValueError, match=r"2\.5, does not fit"):
        sc.parallelize([2**60 + 1, 1, 1, 2.5, "oak"], partitions).toArrow()


def test_a_function_of_a_partition_that_returns_nothing_is_named(any_sc):
    with pytest.raises(JobFailed, match="mapPartitions returned None"):
        any_sc.range(3).mapPartitions(lambda rows: None).collect()


@pytest.mark.parametrize(
    ("row", "operation", "kind"),
    [
        (7, lambda rdd: rdd.reduceByKey(max), TypeError),
        ((1, 2, 3), lambda rdd: rdd.reduceByKey(max), ValueError),
        ((1, 2, 3), lambda rdd: rdd.groupByKey(), ValueError),
        (7, lambda rdd: rdd.join(rdd), TypeError),
        ((1,), lambda rdd: rdd.join(rdd), IndexError),
    ],
)
def test_a_row_that_is_no_pair_is_named(any_sc, row, operation, kind):
    for rows in [row], [(1, 2)] * 50 + [row]:
        with pytest.raises(JobFailed) as failure:
            operation(any_sc.parallelize(rows, 1)).collect()
        assert type(failure.value.__cause__) is kind
        assert f"needs (key, value) pairs, but it met the row {row}." in str(failure.value)
        assert "File " not in str(failure.value)
