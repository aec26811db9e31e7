import pickle
import random
from collections import namedtuple
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from colspark.api.context import inputs
from colspark.api.rdd import outputs
from colspark.columns.batches import map_batches, to_reader
from colspark.columns.column import LazyColumn
from colspark.columns.decode import decode
from colspark.columns.encode import encode
from colspark.columns.pickling import pickle_rows
from colspark.columns.shapes import FLOAT, INT, NONE, union
from colspark.core.row import Row

Point = namedtuple("Point", "x y")
MOMENT = datetime(1969, 7, 20, 20, 17, 40)
WORDS = ["", "oak", "a long name, past twelve bytes: é日"]
SAMPLES = [
    (pa.null(), [None]),
    (pa.bool_(), [True, False]),
    *((kind, [-128, 127]) for kind in (pa.int8(), pa.int16(), pa.int32(), pa.int64())),
    *((kind, [0, 2**kind.bit_width - 1]) for kind in (pa.uint8(), pa.uint16(), pa.uint32(), pa.uint64())),
    (pa.uint64(), [0, 7]),
    *((kind, [0.1, -0.0, float("inf")]) for kind in (pa.float16(), pa.float32(), pa.float64())),
    *((kind, WORDS) for kind in (pa.string(), pa.large_string(), pa.string_view())),
    *(
        (kind, [b"ab", b"\0\xff"])
        for kind in (pa.binary(), pa.large_binary(), pa.binary_view(), pa.binary(2))
    ),
    *((kind, [date.min, date.max, MOMENT.date()]) for kind in (pa.date32(), pa.date64())),
    *((pa.timestamp(unit), [MOMENT]) for unit in ("s", "ms", "us", "ns")),
    (pa.timestamp("ns"), [1]),
    (pa.timestamp("us"), [datetime.min, datetime.max]),
    (pa.timestamp("us", "Europe/Paris"), [MOMENT.replace(tzinfo=UTC)]),
    (pa.time64("us"), [time(1, 2, 3)]),
    (pa.duration("ms"), [timedelta(days=-1)]),
    (pa.decimal128(7, 2), [Decimal("1.50"), Decimal("-12345.67")]),
    (pa.dictionary(pa.int8(), pa.string()), WORDS),
    (pa.dictionary(pa.int32(), pa.int64()), [4, 5]),
    *((kind(pa.int32()), [[], [1, None], [2]]) for kind in (pa.list_, pa.large_list, pa.list_view)),
    (pa.list_(pa.null()), [[], [None]]),
    (pa.list_(pa.float32(), 2), [[1.0, 2.0], [3.0, 4.0]]),
    (pa.list_(pa.list_(pa.string())), [[["a"], []], [None, ["b", None]]]),
    (pa.map_(pa.string(), pa.date32()), [[], [("a", date.max), ("b", None)]]),
    (
        pa.struct([("a", pa.int8()), ("b", pa.list_(pa.bool_()))]),
        [{"a": 1, "b": [True]}, {"a": None, "b": []}],
    ),
    (pa.struct([("a", pa.decimal128(3, 1)), ("b", pa.string())]), [{"a": Decimal("1.5"), "b": "x"}]),
    (pa.uuid(), [bytes(range(16))]),
    (pa.run_end_encoded(pa.int32(), pa.string()), WORDS),
]


def chunks_of(source):
    return [list(split.read()) for split in source.splits]


def rows_of(source):
    return [row for chunks in chunks_of(source) for chunk in chunks for row in decode(chunk)]


@pytest.mark.parametrize("kind, values", SAMPLES, ids=[str(kind) for kind, _ in SAMPLES])
def test_values_are_those_that_pyarrow_gives(kind, values):
    r = random.Random(str(kind))
    for nulls in ([], [None]):
        parts = [pa.array(r.choices(values + nulls, k=30), kind)[r.randrange(12) : 29] for _ in range(3)]
        table = pa.table({"x": pa.chunked_array([*parts, pa.array(values, kind), pa.array([], kind)])})
        source = inputs.from_arrow(table, 3)
        assert repr([row.x for row in rows_of(source)]) == repr(table["x"].to_pylist())
        assert len({chunk.shape for chunks in chunks_of(source) for chunk in chunks}) == 1
        copied = pickle.loads(pickle.dumps(source.splits[1].partition.get()))
        assert repr([decode(c) for c in copied.chunks()]) == repr(
            [decode(c) for c in source.splits[1].read()]
        )
        if not pa.types.is_map(kind):
            back = outputs.to_arrow(chunks_of(source))
            back.validate(full=True)
            assert back["x"].to_pylist() == table["x"].to_pylist()


def test_a_table_is_read_in_place_and_converted_only_where_it_is_read():
    table = pa.table({"n": np.arange(400_000), "s": ["a"] * 400_000, "f": [None] + [1.0] * 399_999})
    first, second = chunks_of(inputs.from_arrow(table, 2))
    assert [len(chunk) for chunk in first + second] == [100_000] * 4
    numbers, text, floats = second[0].children
    assert np.shares_memory(numbers.buffers[0], table["n"].chunk(0).to_numpy())
    assert isinstance(text, LazyColumn)
    assert (numbers.shape, floats.shape) == (INT, union(NONE, FLOAT))
    assert np.shares_memory(
        outputs.to_arrow([first])["n"].chunk(0).to_numpy(), table["n"].chunk(0).to_numpy()
    )


def test_tiny_batches_are_joined():
    table = pa.Table.from_batches([pa.record_batch({"n": [i], "s": [str(i)]}) for i in range(500)])
    ((chunk,),) = chunks_of(inputs.from_arrow(table, 1))
    assert decode(chunk) == [(i, str(i)) for i in range(500)]


def test_other_libraries_tables_come_in():
    expected = [Row(n=1, s="a"), Row(n=2, s=None)]
    data = {"n": [1, 2], "s": ["a", None]}
    for table in (
        pd.DataFrame(data),
        pl.DataFrame(data),
        pl.DataFrame(data).with_columns(pl.col("s").cast(pl.Categorical)),
        duckdb.sql("select * from (values (1, 'a'), (2, null)) t(n, s)"),
        pa.record_batch(data),
        pa.table(data).to_reader(),
    ):
        assert repr(rows_of(inputs.from_arrow(table, 3))) == repr(expected)
    assert rows_of(inputs.from_arrow(pl.Series([1, None]), 2)) == [1, None]
    assert rows_of(inputs.from_arrow(pa.table(data)[:0], 2)) == []
    with pytest.raises(TypeError, match="not list"):
        inputs.from_arrow([1], 1)


def test_changing_a_frame_changes_no_rdd():
    frame = pd.DataFrame({"n": np.arange(3)})
    source = inputs.from_arrow(frame, 1)
    frame.loc[0, "n"] = 9
    assert rows_of(source) == [(0,), (1,), (2,)]


def test_dates_beyond_python_are_refused():
    with pytest.raises(OverflowError, match="years"):
        rows_of(inputs.from_arrow(pa.table({"d": pa.array([10**7], pa.date32())}), 1))


@pytest.mark.parametrize("pack", [encode, lambda rows: [pickle_rows(rows)]], ids=["columns", "pickled"])
class TestOut:
    @pytest.mark.parametrize(
        "partitions, expected",
        [
            ([[1, None], [], [2.5, 3]], {"value": [1.0, None, 2.5, 3.0]}),
            ([[None], ["a"]], {"value": [None, "a"]}),
            ([[(1, [])], [(2, ["é", None])]], {"_1": [1, 2], "_2": [[], ["é", None]]}),
            (
                [[Row(a=1, b=None)], [{"b": Point(1, True), "a": 2}]],
                {"a": [1, 2], "b": [None, {"x": 1, "y": True}]},
            ),
            ([[np.array([1.0, 2.0])], [np.array([3])]], {"value": [[1.0, 2.0], [3.0]]}),
            ([[np.int8(1)], [2**63]], {"value": [1, 2**63]}),
            (
                [[Decimal("1.5")], [Decimal("10.25"), None]],
                {"value": [Decimal("1.5"), Decimal("10.25"), None]},
            ),
            ([[], []], {}),
        ],
    )
    def test_rows_become_one_table(self, pack, partitions, expected):
        table = outputs.to_arrow([pack(rows) for rows in partitions])
        table.validate(full=True)
        assert table.to_pydict() == expected

    @pytest.mark.parametrize(
        "usual, odd",
        [
            *((1, "a"), (1, True), ("a", b"a"), (date.max, MOMENT), (MOMENT, MOMENT.replace(tzinfo=UTC))),
            *(((1, 2), (1, 2, 3)), ((1, 2), None), ((1, [1]), (1, ["a"])), ({"a": 1}, {"b": 1}), (1, (1,))),
            *((1, 2**70), (0.5, 2**60 + 1), ("a", "\udc80"), (1, object), ({"a": 1}, {1: 1})),
        ],
    )
    def test_the_first_row_that_does_not_fit_is_named(self, pack, usual, odd):
        with pytest.raises(ValueError, match="Row 7 of partition 0, ") as error:
            outputs.to_arrow([pack([usual] * 7 + [odd, usual, odd])])
        assert repr(odd) in str(error.value)

    def test_a_misfit_in_a_later_partition_is_named(self, pack):
        with pytest.raises(ValueError, match=r"Row 1 of partition 2, \(2, 'b'\)"):
            outputs.to_arrow([pack([(1, 1)]), [], pack([(1, None), (2, "b")])])

    def test_a_schema_names_and_narrows(self, pack):
        schema = pa.schema([("n", pa.int8()), ("tags", pa.map_(pa.string(), pa.int16()))])
        table = outputs.to_arrow([pack([(1, [("a", 2)])])], schema)
        assert (table.schema, table.to_pylist()) == (schema, [{"n": 1, "tags": [("a", 2)]}])
        with pytest.raises(ValueError, match="Row 1 of partition 0.*300"):
            outputs.to_arrow([pack([(1, []), (300, [])])], schema)

    @pytest.mark.parametrize(
        "rows",
        [
            [],
            [1, 2],
            [1, 2.5],
            [True],
            [np.float32(1)],
            [(1, 2.5), (3, 4.0)],
            [np.ones(2)] * 3,
            [[1, 2], [3, 4]],
        ],
    )
    def test_numbers_become_the_array_that_numpy_makes(self, pack, rows):
        np.testing.assert_array_equal(outputs.to_numpy([pack(rows)]), np.array(rows), strict=True)

    def test_other_rows_become_objects(self, pack):
        for rows in ([(1, "a"), (2, "b")], [[1], [2, 3]], [1, None]):
            assert outputs.to_numpy([pack(rows)]).tolist() == rows


def test_a_stream_computes_partitions_as_they_are_read():
    asked = []

    def partitions():
        for rows in ([], [None], [1], [2], [2.5]):
            asked.append(rows)
            yield encode(rows)

    reader = to_reader(partitions())
    assert (reader.schema.types, len(asked)) == ([pa.int64()], 3)
    assert [reader.read_next_batch()["value"].to_pylist() for _ in range(3)] == [[None], [1], [2]]
    with pytest.raises(ValueError, match="Row 0 of partition 4, 2.5.*toArrow"):
        reader.read_next_batch()


def test_map_batches():
    def doubled(batch):
        return pl.from_arrow(batch).select(twice=pl.col("n") * 2)

    chunks = encode([Row(n=1), Row(n=2)]) + encode([Row(n=None)])
    assert [row.twice for chunk in map_batches(doubled, chunks) for row in decode(chunk)] == [2, 4, None]
    with pytest.raises(TypeError, match="not NoneType"):
        list(map_batches(lambda batch: None, chunks))


def test_a_schema_fills_the_keys_that_a_dict_lacks(any_sc):
    place = pa.struct([("x", pa.float64()), ("y", pa.float64())])
    schema = pa.schema([("a", pa.int64()), ("b", pa.int8()), ("at", place), ("never", pa.string())])
    rows = any_sc.parallelize([{"a": 1}, {"b": 3, "a": 2}, {"at": {"y": 1.5}}, {"at": {"x": 2}}], 1)
    assert rows.toArrow(schema).to_pydict() == {
        "a": [1, 2, None, None],
        "b": [None, 3, None, None],
        "at": [None, None, {"x": None, "y": 1.5}, {"x": 2.0, "y": None}],
        "never": [None] * 4,
    }


@pytest.mark.parametrize(
    ("rows", "field", "blamed"),
    [
        ([{"a": 1}, {"a": 2, "extra": 3}], pa.field("a", pa.int64()), "Row 1.*extra"),
        ([{"a": 1}, {}], pa.field("a", pa.int64(), nullable=False), "Row 1"),
        ([("007",)], pa.field("a", pa.int64()), "007.*text is not converted"),
        ([("1.50",)], pa.field("a", pa.float32()), "1.50.*text is not converted"),
        ([(["007"],)], pa.field("a", pa.list_(pa.int8())), "007.*text is not converted"),
    ],
)
def test_a_schema_loses_nothing(sc, rows, field, blamed):
    with pytest.raises(ValueError, match=blamed):
        sc.parallelize(rows, 1).toArrow(pa.schema([field]))
