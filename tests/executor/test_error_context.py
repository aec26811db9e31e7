"""An error in a user's function shows its row and its input file, however the function ran."""

import os
from operator import add

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from colspark.core.errors import JobFailed
from colspark.core.failed_rows import MAX_ROW_CHARACTERS


def ending(action):
    """The lines of the job's error from the exception's own on."""
    with pytest.raises(JobFailed) as caught:
        action()
    assert "_colspark_row" not in vars(caught.value.__cause__)
    lines = str(caught.value).splitlines()
    kind = type(caught.value.__cause__).__name__
    return lines[max(index for index, line in enumerate(lines) if line.startswith(kind)) + 1 :]


def two_outputs(x):
    yield "first"
    yield 1 // (x - 700)


def in_worker(x):
    return os.getpid() and x


def stop_at_700(x):
    return next(iter(range(abs(x - 700))))


@pytest.mark.parametrize(
    ("steps", "row"),
    [
        (lambda rdd: rdd.map(lambda x: 1 // (x - 700)), "700"),
        (lambda rdd: rdd.filter(lambda x: 1 // (x - 700)), "700"),
        (lambda rdd: rdd.flatMap(two_outputs), "700"),
        (lambda rdd: rdd.flatMap(lambda x: [x, -x]).map(lambda x: 1 // (x + 700)), "-700"),
        (lambda rdd: rdd.map(lambda x: "x" if x == 700 else str(x)).map(int), "'x'"),
        (lambda rdd: rdd.map(lambda x: 1 // (x - 700)).map(in_worker), "700"),
        (lambda rdd: rdd.map(in_worker).map(lambda x: x * 2).map(lambda x: 1 // (x - 700)), "700"),
        (lambda rdd: rdd.map(lambda x: 1 // (x - 700)).mapPartitions(lambda rows: sorted(rows)), "700"),
        (lambda rdd: rdd.map(stop_at_700), "700"),
        (lambda rdd: rdd.keyBy(str).mapValues(lambda x: 1 // (x - 700)), "('700', 700)"),
        (lambda rdd: rdd.map(lambda x: (x % 3, None if x == 700 else x)).reduceByKey(add), "(1, None)"),
        (lambda rdd: rdd.keyBy(bool).foldByKey(0, lambda a, b: a + 1 // (b - 700)), "(True, 700)"),
    ],
)
def test_the_row_is_the_one_that_the_failing_function_got(any_sc, steps, row):
    assert ending(steps(any_sc.range(20_000, numSlices=1)).collect) == [f"Row: {row}"]


@pytest.mark.parametrize(
    ("method", "function"),
    [
        ("map", lambda r: 1 // r.n),
        ("map", lambda r: in_worker(1 // r[1])),
        ("filter", lambda r: in_worker(1 // r["n"])),
    ],
)
def test_fields_that_the_function_never_reads_are_shown_too(any_sc, tmp_path, function, method):
    table = pa.table({"tree": [f"oak {n}" for n in range(20_000)], "n": range(-15_000, 5000)})
    pq.write_table(table, tmp_path / "trees.parquet")
    rows = any_sc.parquetFile(str(tmp_path / "trees.parquet")).cache()
    assert ending(getattr(rows, method)(function).count) == [
        "Row: Row(tree='oak 15000', n=0)",
        f"Input file: {tmp_path / 'trees.parquet'}",
    ]


def test_the_file_is_named_among_others_and_not_after_a_shuffle(any_sc, tmp_path):
    (tmp_path / "a.txt").write_text("1\n2\n")
    (tmp_path / "b.txt").write_text("3\nfour\n")
    lines, file = any_sc.textFile(str(tmp_path), 1), f"Input file: {tmp_path / 'b.txt'}"
    assert ending(lines.map(int).sum) == ["Row: 'four'", file]
    assert ending(lines.mapPartitions(lambda rows: [sum(map(int, rows))]).sum) == [file]
    assert ending(lines.coalesce(1).map(int).sum)[1] == f"{file}, or another of the 2 that the task had read"
    assert ending(lines.distinct().map(int).sum) == ["Row: 'four'"]


def test_records_of_csv_and_json_name_their_file(sc, tmp_path):
    for name, text, read in ("a.csv", "n\n0\n", sc.csvFile), ("a.json", '{"n": 0}\n', sc.jsonFile):
        (tmp_path / name).write_text(text)
        lines = ending(read(str(tmp_path / name)).map(lambda r: 1 // r["n"]).collect)
        assert lines[1:] == [f"Input file: {tmp_path / name}"]


def test_a_reducer_or_a_key_function_shows_its_arguments(any_sc):
    rdd = any_sc.range(20_000, numSlices=1)
    assert ending(lambda: rdd.reduce(lambda a, b: b + 0 // (b - 700))) == ["Arguments: a=699, b=700"]
    assert "700" in ending(lambda: rdd.top(1, key=lambda x: 1 // (x - 700)))[0]


def test_a_long_or_unprintable_row_is_cut_short(sc):
    class Shy:
        def __repr__(self):
            raise ValueError("no")

    for make in (
        lambda _: "a\n" * 10**6,
        lambda _: [list(range(999))] * 999,
        lambda _: Shy(),
        lambda _: 9**9999,
    ):
        [line] = ending(sc.range(1, numSlices=1).map(make).map(lambda row: row.missing).collect)
        assert line.startswith("Row: ") and len(line) <= len("Row: ") + MAX_ROW_CHARACTERS
