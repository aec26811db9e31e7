import gzip
import json
import pickle
import random

import pytest

from colspark import Row
from colspark.api.context import inputs
from colspark.columns.decode import decode
from colspark.io.json import source

CLEAN = '{"tree": "é", "rings": [3], "on": "2024-03-05"}\n{"rings": [], "tree": "ash", "site": {"x": 1.5}}\n'
ROWS = [
    Row(tree="é", rings=[3], on="2024-03-05", site=None),
    Row(tree="ash", rings=[], on=None, site={"x": 1.5}),
]


@pytest.fixture
def read(tmp_path):
    def read(content, count=2, name="t.jsonl", **options):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        splits = pickle.loads(pickle.dumps(inputs.json_file(tmp_path, count, **options).splits))
        read.chunks = [chunk for split in splits for chunk in split.read()]
        return [row for chunk in read.chunks for row in decode(chunk)]

    return read


@pytest.mark.parametrize(
    "content, options",
    [
        (CLEAN, {}),
        ("\ufeff" + CLEAN.replace("\n", "\r\n").rstrip(), {}),
        ("\n" + CLEAN.replace("\n", " \r\r "), {}),
        (CLEAN.encode("utf-16"), {}),
        (CLEAN.encode("cp1252"), {"encoding": "cp1252"}),
        (gzip.compress(CLEAN.encode(), mtime=0), {"name": "t.gz"}),
    ],
)
def test_files_as_people_save_them(read, content, options):
    assert repr(read(content, **options)) == repr(ROWS)


@pytest.mark.parametrize(
    "older, newer, values",
    [
        ("1", "2.5", [1.0, 2.5]),
        ("1", '"n/a"', [1, "n/a"]),
        ("1", "true", [1, True]),
        ("0.5", "NaN", [0.5, float("nan")]),
        ("0.5", "9007199254740993", [0.5, 2**53 + 1]),
        ("9007199254740993", "0.5", [2**53 + 1, 0.5]),
        ("1", "123456789012345678901", [1, 123456789012345678901]),
        ('"a"', r'"\udc00"', ["a", "\udc00"]),
        ("1", '1, "v": 2', [1, 2]),
        ("[]", "[null, null]", [[], [None, None]]),
        ('[{"a": 1}]', '[null, {"b": 2}]', [[{"a": 1, "b": None}], [None, {"a": None, "b": 2}]]),
        ('{"a": 1}', '{"a": "x", "b": 2}', [{"a": 1, "b": None}, {"a": "x", "b": 2}]),
        ("{}", "null", [{}, None]),
    ],
)
def test_a_late_value_keeps_its_value_and_widens_the_others(read, older, newer, values):
    rows = read(f'{{"v": {older}}}\n' * 3000 + f'{{"v": {newer}}}\n')
    assert (len(rows), repr([rows[0].v, rows[-1].v])) == (3001, repr(values))


@pytest.mark.parametrize(
    "line, message",
    [
        ('[{"a": 1}]', "a JSON array.*wholeTextFiles"),
        ('{\n"a": 1}', "one whole JSON object"),
        ("null", "one whole JSON object"),
        ('{"a": 1}{"a": 2}', "column 9.*Extra data"),
        ('{"a": 1,}', "invalid JSON at column"),
        ('{"a": ' + "[" * 100_000, "invalid JSON"),
        ('{"a": ' * 65 + "1" + "}" * 65, "nested over 64 deep"),
        ('{"a": "\xe9"}', "not UTF-8"),
    ],
    ids=lambda text: text[:20],
)
def test_a_bad_line_is_named(read, line, message):
    with pytest.raises(ValueError, match=f"t.jsonl, line 3001: .*{message}"):
        read(('{"a": 1}\r\n' * 3000 + line + "\n").encode("latin-1"))


def test_objects_keyed_by_data_stay_as_they_are(read, monkeypatch):
    records = [{"counts": {f"user{n}": n}} for n in range(1500)]
    assert [row.asDict() for row in read("\n".join(map(json.dumps, records)))] == records
    monkeypatch.setattr(source, "MAX_COLUMNS", 2)
    with pytest.raises(ValueError, match="line 3: .*over 2 different keys"):
        read('{"a": 1}\n{"b": 1}\n{"c": 1}\n')


def test_all_chunks_have_one_shape_that_is_optional_only_where_it_must_be(read):
    read('{"n": 1, "u": {"c": "de"}}\n' * 3000 + '{"n": 2, "u": {"c": "fr"}, "late": true}\n', 4)
    assert len(read.chunks) > 1
    assert {chunk.shape.describe() for chunk in read.chunks} == {
        "Row(n: int, u: dict(c: str), late: None | bool)"
    }
    assert read("") == []
    assert read("{}\n{}\n") == [(), ()]
    assert repr(read('{"cls": 1, "self": 2}\n{"cls": "a"}')[1]) == "Row(cls='a', self=None)"
    assert read(deep := '{"a": ' * 64 + "1" + "}" * 64)[0].a == json.loads(deep)["a"]


def test_no_value_is_changed_wherever_blocks_fall(read, monkeypatch):
    def value(depth):
        if depth and (pick := draw.randrange(4)) < 2:
            keys = draw.sample("abc", draw.randrange(3))
            return {key: value(depth - 1) for key in keys} if pick else [value(depth - 1) for _ in keys]
        return draw.choice([None, None, draw.choice(leaves)])

    def without_nulls(found):
        if isinstance(found, dict):
            return {key: without_nulls(item) for key, item in found.items() if item is not None}
        return list(map(without_nulls, found)) if isinstance(found, list) else found

    draw = random.Random(2)
    monkeypatch.setattr(source, "TRIAL_BYTES", 30)
    for _ in range(150):
        monkeypatch.setattr(source, "MAX_BLOCK_BYTES", draw.choice([8, 100]))
        leaves = draw.sample([1, 2**53 + 1, 0.5, "2024-01-01", True], draw.randrange(1, 3))
        records = [{draw.choice("vwxyz"): value(3)} for _ in range(draw.randrange(1, 5))] * 3
        rows = read("\n".join(map(json.dumps, records)))
        assert [without_nulls(row.asDict()) for row in rows] == without_nulls(records)
