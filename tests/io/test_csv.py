import csv as standard_csv
import gzip
import io
import pickle
import random
from datetime import date, datetime

import pytest

from colspark.api.context import inputs
from colspark.columns.decode import decode
from colspark.core.row import Row
from colspark.io import csv
from colspark.io.csv_format import CsvFormat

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
    ],
)
def test_files_as_people_save_them(read, content, options):
    assert repr(read(content, **options)) == repr(ROWS)


@pytest.mark.parametrize(
    "content, options, message",
    [
        ("a;b\n1,5;2\n", {}, "line 1: .*sep=';'"),
        ("a\tb\n1\t2\n", {}, r"line 1: .*sep='\\t'"),
        (CLEAN, {"sep": ";"}, "line 1: .*sep=','"),
        ("sep=;\na;b\n", {}, "line 1: .*skipRows=1"),
        ("Trees\n" + CLEAN, {}, "line 2: .*title.*skipRows="),
        ("Trees, 2024\n\n" + CLEAN, {}, "line 3: .*title.*skipRows="),
        ("Trees,,\n" + CLEAN, {}, "line 1: .*title.*skipRows="),
        (CLEAN + '\n,,\n"a\nb",1,\nelm,2\n', {}, "line 8: ragged row: expected 3 columns, got 2: elm,2"),
        (CLEAN + '"elm,2,\n' + "fir,3,\n", {}, "line 4: .*never closed"),
        (CLEAN.encode() + b"\xe9,1,\n", {}, "line 4: .*encoding="),
        (CLEAN.encode("utf-16"), {}, 'line 1: .*encoding="utf-16"'),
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
    monkeypatch.setattr(csv, "MIN_BLOCK_BYTES", 5)
    monkeypatch.setattr(csv, "SAMPLE_BYTES", 7)
    for _ in range(40):
        monkeypatch.setattr(csv, "BATCH_BYTES", r.choice([5, 64]))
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
    form, draw = CsvFormat(), random.Random(1)
    for _ in range(3000):
        text = b"".join(draw.choices([b'"', b',"', b'""', b",", b"a", b"\n", b"\r\n", b"\r"], k=10))
        end = 0
        while record := form.record.match(text, end):
            end = record.end()
        assert form._end_of_records(text, len(text)) == end, text
