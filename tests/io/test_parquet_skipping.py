"""Filters skip row groups and folders, and never a row that they would keep, raise on or count."""

import math
import os
import random
import re
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from zoneinfo import ZoneInfo

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from colspark import JobFailed, Row
from colspark.api.context import inputs
from colspark.columns.decode import decode
from colspark.compiler.python.range_analysis import Kept, RangeAnalysis
from colspark.io.parquet.scan import FieldReader

VERDICTS = {Kept.NONE: None, Kept.SOME: (), Kept.ALL: [0]}
LONDON = ZoneInfo("Europe/London")
SINCE, WANTED = datetime(2024, 10, 27, 1, 15, tzinfo=LONDON), {3, 77}
START = datetime(2024, 10, 27, 0, 0, tzinfo=UTC)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    """Ten row groups of ten rows, in order of every column."""
    numbers = range(100)
    table = pa.table(
        {
            "n": numbers,
            "x": [math.nan if n == 5 else n / 10 for n in numbers],
            "gappy": [None if n in range(18, 30) else n for n in numbers],
            "price": pa.array([Decimal(n - 50).scaleb(-2) for n in numbers], pa.decimal128(15, 2)),
            "day": [date(2023, 12, 1) + timedelta(5 * n) for n in numbers],
            "at": pa.array([START + timedelta(minutes=2 * n) for n in numbers], pa.timestamp("us", "UTC")),
            "local": pa.array(
                [START + timedelta(minutes=2 * n) for n in numbers], pa.timestamp("ms", LONDON)
            ),
            "name": [f"{'abcdé'[n // 20]}{n:02}" for n in numbers],
            "flag": [n > 34 for n in numbers],
            "big": pa.array([2**63 - 50 + n for n in numbers], pa.uint64()),
        }
    )
    pq.write_table(table, path := tmp_path_factory.mktemp("skipping") / "t", row_group_size=10)
    return path


def skipped(rdd):
    found = re.search(r"skips (\d+) of \d+ row groups", rdd.explain())
    return int(found[1]) if found else 0


def is_late(row, hours=3):
    cutoff = START + timedelta(hours=hours)
    return row["at"] >= cutoff


@pytest.mark.parametrize(
    ("groups", "function"),
    [
        (8, lambda r: 25 <= r.n < 40),
        (8, lambda r: r.n < 3 or r[0] == 99),
        (8, lambda r: r.n in WANTED),
        (9, lambda r: r.price > Decimal("0.4") and re.match("é", r.name)),
        (0, lambda r: re.match("é", r.name) and r.price > Decimal("0.4")),
        (8, lambda r: r.day.year == 2025 and r.day.month > 1),
        (9, lambda r: r.day < date.fromisoformat("2024-01-01")),
        (9, is_late),
        (10, lambda r: r.at.date() != date(2024, 10, 27)),
        (8, lambda r: r.name.startswith("c")),
        (6, lambda r: r.name >= "d" and "9" not in r.name),
        (8, lambda r: r.gappy is None),
        (7, lambda r: r.gappy is not None and r.gappy < 35),
        (3, lambda r: r.flag is True),
        (5, lambda r: r.big >= 2**63),
        (9, lambda r: r.x < 0.5),
        (0, lambda r: not r.x >= 0),
        (0, lambda r: r.local < SINCE),
        (0, lambda r: r.n + 1 > 95),
    ],
)
def test_what_is_skipped(sc, path, groups, function):
    rows = [Row(**row) for row in pq.read_table(path).to_pylist()]
    rdd = sc.parquetFile(path).filter(function)
    assert rdd.map(lambda r: r.n).collect() == [row.n for row in rows if function(row)]
    assert skipped(rdd) == groups


@pytest.mark.parametrize(("limit", "groups", "judged"), [(50, 0, 2), (92, 3, 12)])
def test_groups_in_no_order_are_judged_together(sc, tmp_path, monkeypatch, limit, groups, judged):
    values = [value for group in range(10) for value in (group, 99 - group)]
    pq.write_table(pa.table({"n": values}), tmp_path / "t", row_group_size=2)
    rows = sc.parquetFile(str(tmp_path / "t"), 1).filter(lambda r: r.n > limit)
    assert skipped(rows) == groups
    asked, kept = [], RangeAnalysis.kept
    monkeypatch.setattr(RangeAnalysis, "kept", lambda *given: asked.append(given) or kept(*given))
    assert rows.count() == sum(value > limit for value in values)
    assert len(asked) == judged


def test_skipped_rows_are_not_read(sc, path, measured):
    rdd = (
        sc.parquetFile(path)
        .map(lambda r: (r.name, r.n))
        .filter(lambda p: p[1] > 10)
        .filter(lambda p: p[1] < 20)
    )
    assert measured(sc, rdd.count)[1].input_rows == 10


def test_a_field_is_not_read_where_its_filter_keeps_every_row(make_sc, path, monkeypatch):
    read, original = [], FieldReader.read
    monkeypatch.setattr(
        FieldReader, "read", lambda *given: read.append(given[0]._field.label) or original(*given)
    )
    rows = make_sc(**{"colspark.compile": "require"}).parquetFile(path).filter(lambda r: r.n >= 75)
    assert rows.map(lambda r: r.price).sum() == Decimal("9.25")
    assert (read.count("n"), read.count("price")) == (1, 3)
    assert rows.map(lambda r: r.n).sum() == sum(range(75, 100))
    with pytest.raises(JobFailed, match="n=95"):
        rows.map(lambda r: 1 / (r.price - Decimal("0.45"))).sum()


def test_a_row_that_raises_is_not_skipped(sc, path):
    with pytest.raises(JobFailed, match="NoneType"):
        sc.parquetFile(path).filter(lambda r: r.gappy > 90).count()
    with pytest.raises(JobFailed, match="ZeroDivisionError"):
        sc.parquetFile(path).filter(lambda r: 1 / r.n < 9 and r.n > 90).count()


def test_a_row_that_is_counted_is_not_skipped(sc, path):
    seen = sc.accumulator(0)

    def is_last(row):
        if row.n < 50:
            seen.add(1)
        return row.n == 99

    rdd = sc.parquetFile(path).filter(is_last)
    assert (rdd.count(), seen.value, skipped(rdd)) == (1, 50, 4)


def test_a_bound_that_a_later_step_changes_skips_nothing(sc, path):
    most = [5]
    rows = sc.parquetFile(path, 1).filter(lambda r: r.n < most[0])
    assert rows.map(lambda r: most.insert(0, most[0] + 1)).count() == 100


def test_a_cached_source_keeps_every_row(sc, path):
    rows = sc.parquetFile(path).cache()
    assert (rows.filter(lambda r: r.n < 5).count(), rows.count()) == (5, 100)


def test_folders_that_are_ruled_out_are_not_opened(sc, tmp_path):
    rows = [Row(n=n, year=2020 + n % 4, city=["Leeds", "York", None][n % 3]) for n in range(48)]
    sc.parallelize(rows, 1).saveAsParquetFile(tmp_path / "t", partitionBy=["year", "city"])
    rdd = sc.parquetFile(tmp_path / "t").filter(lambda r: r.year % 2 and f"{r.city}".lower() == "york")
    assert skipped(rdd) == 10
    for file in (tmp_path / "t").glob("*/city=Leeds/*"):
        file.unlink()
    assert sorted(rdd.map(lambda r: r.n).collect()) == list(range(1, 48, 6))


def generated_test(rng, depth):
    if depth:
        form = rng.choice(["({} and {})", "({} or {})", "(not {})", "({} if {} else {})"])
        return form.format(*(generated_test(rng, rng.randrange(depth)) for _ in range(3)))
    n = rng.randrange(-5, 105)
    field, constant = rng.choice(
        [
            *((name, n) for name in ("n", "gappy", "day.month", "day.day", "at.minute", "local.hour")),
            *(("x", n / 10), ("x", "math.nan"), ("n", n + 0.5), ("gappy", None), ("gappy", "r.n")),
            *(("price", (n - 50) / 100), ("price", f"Decimal('{n - 50}E-2')"), ("name", repr(f"c{n}"))),
            *((name, f"SINCE + timedelta(minutes={n - 30})") for name in ("at", "local")),
        ]
    )
    comparison = rng.choice(["< {}", "<= {}", "> {}", ">= {}", "== {}", "!= {}", "in ({},)", "is None"])
    return f"r.{field} {comparison.format(constant)}"


def test_generated_filters_skip_only_rows_that_they_drop(path):
    (split,), rng, total = inputs.parquet_file(path, 1).splits, random.Random(15), 0
    groups, count = list(map(decode, split.read())), int(os.environ.get("COLSPARK_TEST_VALUES", 300))
    for _ in range(count):
        function = eval(source := f"lambda r: {generated_test(rng, rng.randrange(4))}")
        analysis = RangeAnalysis([(True, function)])
        _, kept = split.ranges[0].opened(lambda rows, kept=analysis.kept: VERDICTS[kept(rows)])
        assert all(function(row) for number in kept if kept[number] for row in groups[number]), source
        dropped = [row for number, rows in enumerate(groups) if number not in kept for row in rows]
        assert not any(map(function, dropped)), source
        total += len(dropped)
    assert total > 10 * count
