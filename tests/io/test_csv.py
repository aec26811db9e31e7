import csv as standard_csv
import gzip
import io
import lzma
import pickle
import random
import re
from datetime import UTC, date, datetime, time
from decimal import Decimal

import pandas as pd
import pyarrow as pa
import pytest

from colspark.api.context import inputs
from colspark.columns.decode import decode
from colspark.core.row import Row
from colspark.io import surveying
from colspark.io.csv import source
from colspark.io.csv.dialect import Dialect

CLEAN = 'tree,height,planted\noak,31.5,1990-03-01\n"ash, white",,2001-12-31\n'
ROWS = [
    Row(tree="oak", height=31.5, planted=date(1990, 3, 1)),
    Row(tree="ash, white", height=None, planted=date(2001, 12, 31)),
]


@pytest.fixture
def read(tmp_path):
    def read(content, count=2, name="t.csv", **options):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        splits = pickle.loads(pickle.dumps(inputs.csv_file(tmp_path, count, **options).splits))
        read.splits = len(splits)
        return [row for split in splits for chunk in split.read() for row in decode(chunk)]

    return read


@pytest.mark.parametrize(
    "content, options",
    [
        (CLEAN, {}),
        (CLEAN.rstrip(), {}),
        ("\ufeff" + CLEAN.replace("\n", "\r\n"), {}),
        (CLEAN.replace("\n", "\r"), {}),
        ("\n,,\n" + CLEAN.replace("\n", "\n\n,,\n \n"), {}),
        (CLEAN.replace("\n", ",\n"), {}),
        (CLEAN.replace("tree,", " tree , "), {}),
        ("Trees\n\n" + CLEAN, {"skipRows": 1}),
        (CLEAN.replace(",", ";").replace("; ", ", ").replace(".", ","), {"sep": ";", "decimal": ","}),
        (CLEAN.encode("utf-16"), {"encoding": "utf-16"}),
        (gzip.compress(CLEAN.encode(), mtime=0), {"name": "t.csv.gz"}),
        (CLEAN.split("\n", 1)[1], {"header": False, "names": ["tree", "height", "planted"]}),
        (CLEAN.replace('"ash, white"', r"ash\, white"), {"escape": "\\"}),
        (CLEAN.replace(",,", ",-,"), {"nullValues": ["-"]}),
        (CLEAN.replace(",", ";").replace("; ", ", ").replace(".", ","), {}),
        (CLEAN.replace(",", "\t").replace("\t ", ", ").encode("utf-16"), {}),
        (CLEAN.replace(",", "|").replace("| ", ", "), {}),
        ("\ufeffsep=,\r\n" + CLEAN, {}),
        ("sep=:\n" + CLEAN.replace(",", ":").replace(": ", ", "), {}),
        ("sep=,\n" + CLEAN, {"sep": ",", "skipRows": 1}),
        (CLEAN.replace("\n", ",\n").replace(",\n", "\n", 1), {}),
        (CLEAN.replace("\n", ",\n", 1), {}),
        (CLEAN.replace(",1990", ", 1990").replace(",,", ", NA ,"), {}),
        (CLEAN.replace("1990-03-01", "1 Mar 1990").replace("2001-12-31", "31 December 2001"), {}),
        (CLEAN.replace("-", "/"), {}),
        (lzma.compress(CLEAN.encode()), {"name": "t.csv.xz"}),
    ],
)
def test_files_as_people_save_them(read, content, options):
    assert repr(read(content, **options)) == repr(ROWS)


@pytest.mark.parametrize(
    "content, options, message",
    [
        (CLEAN, {"sep": ";"}, "line 1: .*sep=','"),
        ("Trees\ntree;height\noak;31\nash;24\n", {}, "line 1: .*';'.*skipRows="),
        ("Trees, tall\ntree,height\noak,31\nash,24\n", {}, "line 2: .*title.*skipRows="),
        ("Trees,2024\ntree,height\noak,31\nash,24\n", {}, "line 2: .*title.*skipRows="),
        ("Trees,tall\n\ntree,height\noak,31\nash,24\n", {}, "line 3: .*title.*skipRows="),
        ('a,b\n1, "x, y"\n', {}, "line 2: ragged row: .*quote after a space"),
        ("a,b\n1,2\n3,4,\n", {}, "line 3: ragged row"),
        ("a,b\n" + "1,2,\n" * 20 + "3,4,5\n", {}, "line 1: column 3 has values but no name"),
        ("d\n2024-01-01\n2024-01-02 10:00\n", {"types": {"d": date}}, "line 3: column 'd'"),
        ("Trees\n" + CLEAN, {}, "line 2: .*title.*skipRows="),
        ("Trees, 2024\n\n" + CLEAN, {}, "line 3: .*title.*skipRows="),
        ("Trees,,\n" + CLEAN, {}, "line 1: .*title.*skipRows="),
        (CLEAN + '\n,,\n"a\nb",1,\nelm,2\n', {}, "line 8: ragged row: expected 3 columns, got 2: elm,2"),
        (CLEAN + '"elm,2,\n' + "fir,3,\n", {}, "line 4: .*never closed"),
        (CLEAN.encode() + b"\xe9,1,\n", {}, "line 4: .*encoding="),
        (CLEAN, {"types": {"height": int}}, "line 2: column 'height': .*'31.5'"),
    ],
)
def test_a_doubtful_file_is_reported_with_its_line_and_cause(read, content, options, message):
    with pytest.raises(ValueError, match="t.csv, " + message):
        read(content, **options)


def test_options(read):
    assert read("zip\n007\n", types={"zip": str}) == [("007",)]
    assert read("d\n01/02/2024\n", timestampFormats="%d/%m/%Y") == [(datetime(2024, 2, 1),)]
    assert repr(read('5" pipe,"x\n', header=False, quote=None)) == repr([Row(_1='5" pipe', _2='"x')])
    assert read("") == read("a,b\n") == []
    with pytest.raises(TypeError, match="no option 'delimiter'"):
        read(CLEAN, delimiter=";")
    with pytest.raises(TypeError, match="header must be True or False, not 'false'"):
        read(CLEAN, header="false")
    with pytest.raises(ValueError, match="skipRows must be 0 or more"):
        read(CLEAN, skipRows=-1)
    with pytest.raises(ValueError, match="types= names 'size'"):
        read(CLEAN, types={"size": int})
    with pytest.raises(ValueError, match="u.csv, line 1: its columns are .*t.csv"):
        read("a,b\n", name="u.csv")


def test_a_late_value_widens_its_whole_column(read):
    rows = read("n,code,day,rare\n" + "1,07,2024-01-01,\n" * 9000 + "2.5,x,2024-01-01 10:00:00,3\n", 4)
    assert read.splits == 4
    assert repr(rows[0]) == repr(Row(n=1.0, code="07", day=datetime(2024, 1, 1), rare=None))
    assert (len(rows), rows[-1].rare) == (9001, 3)


def test_splits_never_fall_inside_a_quoted_value(read, monkeypatch):
    r = random.Random(3)
    monkeypatch.setattr(surveying, "MIN_BLOCK_BYTES", 5)
    monkeypatch.setattr(surveying, "SAMPLE_BYTES", 7)
    for _ in range(40):
        monkeypatch.setattr(source, "BATCH_BYTES", r.choice([5, 64]))
        pieces = ["x", "é", '"', ",", "\n", "\r\n", "\n,\n", " "]
        rows = [(i, "x" + "".join(r.choices(pieces, k=r.randrange(6)))) for i in range(r.randrange(1, 30))]
        out = io.StringIO()
        standard_csv.writer(out).writerows([("n", "s"), *rows])
        assert read(out.getvalue(), r.randrange(1, 9)) == rows


def test_a_title_as_wide_as_the_header_is_reported(sc, tmp_path):
    path = tmp_path / "sales.csv"
    path.write_text("Sales, 2024\nunits,price\n1,2.5\n3,4.5\n")
    with pytest.raises(ValueError, match=r"sales\.csv, line 2: this row looks like a header.*skipRows="):
        sc.csvFile(path).count()
    assert sc.csvFile(path, skipRows=1).collect() == [(1, 2.5), (3, 4.5)]
    assert sc.csvFile(path, types={"Sales": str}).count() == 3
    path.write_text("name,score\noak,absent\nash,3\nelm,4\n")
    assert sc.csvFile(path).count() == 3


def test_counting_quotes_finds_the_records_that_the_pattern_does():
    form, draw = Dialect(), random.Random(1)
    for _ in range(3000):
        text = b"".join(draw.choices([b'"', b',"', b'""', b",", b"a", b"\n", b"\r\n", b"\r"], k=10))
        end = 0
        while record := form.record.match(text, end):
            end = record.end()
        assert form.end_of_records(text) == end, text


DAY_FIRST = {"timestampFormats": ["%d/%m/%Y", "%d/%m/%y", "%d/%m/%Y %H:%M:%S,%f", "%d/%m/%Y %H:%M:%S.%f %z"]}


@pytest.mark.parametrize(
    "cells, options, values",
    [
        (["0x1F", "-2"], {}, [31, -2]),
        (["0x8000000000000000", "1"], {}, str),
        (["12345678901234567890123", "1"], {}, str),
        (["9007199254740993", "0.5"], {}, str),
        (["9007199254740993", "-1"], {}, [2**53 + 1, -1]),
        (["1e30", "100000000000000000000"], {}, [1e30, 1e20]),
        (["NA", "oak"], {}, str),
        (["1", " true", "NA"], {}, [True, True, None]),
        (["08:30", "23:59:59"], {}, [time(8, 30), time(23, 59, 59)]),
        (
            ["9999-12-31", "2020-01-01T00:00:00.25"],
            {},
            [datetime(9999, 12, 31), datetime(2020, 1, 1, 0, 0, 0, 250000)],
        ),
        (["2020-01-01 00:00:00.000000001"], {}, [pd.Timestamp("2020-01-01 00:00:00.000000001")]),
        (["9999-12-31 00:00:00.000000001"], {}, str),
        (["2020-01-01 01:00:00.5+01"], {}, [datetime(2020, 1, 1, 0, 0, 0, 500000, UTC)]),
        (["Mar 5, 2024"], {}, [date(2024, 3, 5)]),
        (["2024/03/05 08:30", "2024/03/06"], {}, [datetime(2024, 3, 5, 8, 30), datetime(2024, 3, 6)]),
        (["2024/03/05"], {"types": {"v": str}}, str),
        (["2023/02/30"], {}, str),
        (["01/02/2024", "13/02/2024"], {}, str),
        (
            ["1/2/24", "1/2/0024", "2024-05-06"],
            DAY_FIRST,
            [datetime(2024, 2, 1), datetime(24, 2, 1), datetime(2024, 5, 6)],
        ),
        (["1/2/2024 03:04:05,06"], DAY_FIRST, [datetime(2024, 2, 1, 3, 4, 5, 60000)]),
        (["1/2/2024 03:04:05.6 +0100"], DAY_FIRST, [datetime(2024, 2, 1, 2, 4, 5, 600000, UTC)]),
        (["31/04/2024"], DAY_FIRST, str),
        (["1/2/2024", ""], {**DAY_FIRST, "types": {"v": date}}, [date(2024, 2, 1), None]),
        (["1,250", "0,5"], {}, [1.25, 0.5]),
        (["1,250", "3"], {}, str),
        (["1,250", "3"], {"decimal": ","}, [1.25, 3.0]),
        (["1.250", "3"], {}, [1.25, 3.0]),
        (["1,5"], {"decimal": "."}, str),
        (["1,5"], {"decimal": ",", "types": {"v": pa.decimal128(5, 2)}}, [Decimal("1.50")]),
    ],
)
@pytest.mark.filterwarnings("ignore:.*stays text")
def test_the_values_of_a_column(read, cells, options, values):
    found = [row.v for row in read("n;v\n" + "".join(f"1;{cell}\n" for cell in cells), **options)]
    values = cells if values is str else values
    assert (found, list(map(type, found))) == (values, list(map(type, values)))


def test_separators_that_take_a_second_look(read):
    assert read("oak;1,5\nash, white;2\n", header=False) == [("oak", 1.5), ("ash, white", 2.0)]
    assert read("oak;1,5\n", header=False, sep=",") == [("oak;1", 5)]
    assert read("1,a;b\n2,c;d\n", header=False) == [(1, "a;b"), (2, "c;d")]
    assert read("a;b\nc;d\n", header=False, names=["v"]) == [("a;b",), ("c;d",)]
    assert read('tree, place, tall\noak,  "Leeds,\n UK", true\n') == [("oak", "Leeds,\n UK", True)]
    assert read("tree,place\noak, Leeds \n") == [("oak", " Leeds ")]


@pytest.mark.parametrize(
    "cell, advice",
    [("1/2/2024", "timestampFormats="), ("1.200", "decimal="), ("1.234,5", "numbers"), ("(7)", "numbers")],
)
def test_a_column_that_could_be_read_two_ways_stays_text_and_says_so(read, cell, advice, recwarn):
    content = f"v;price\n{cell};2,5\nNA;3\n"
    assert read(content, types={"v": str}) == [(cell, 2.5), ("NA", 3.0)]
    assert UserWarning not in [warning.category for warning in recwarn]
    with pytest.warns(UserWarning, match=f"t.csv: column 'v' stays text.*{re.escape(cell)}.*{advice}"):
        assert read(content) == [(cell, 2.5), ("NA", 3.0)]


def test_files_may_order_and_separate_their_columns_differently(read):
    read("a,b\n1,x\n")
    assert repr(read("b;a\ny;2.5\n", name="u.csv")) == repr([Row(a=1.0, b="x"), Row(a=2.5, b="y")])


def test_a_file_that_has_been_written_again_is_an_error(tmp_path):
    (tmp_path / "t").write_text("n\n1\n2\n")
    (split,) = inputs.csv_file(tmp_path, 1).splits
    (tmp_path / "t").write_text("n\n1\n2\n3\n")
    assert decode(*split.read()) == [(1,), (2,)]
    (tmp_path / "t").write_text("n\n7\n8\n9\n")
    with pytest.raises(OSError, match="/t: it has changed"):
        list(split.read())
