"""Columns of any Arrow type go through the engine as they are, and come out with the type that they had."""

import random
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from colspark import Row, StorageLevel
from colspark.columns.arrow_in import from_batch
from colspark.columns.arrow_out import to_array
from colspark.columns.decode import decode
from colspark.columns.encode import encode
from colspark.columns.gather import take

MOMENT = datetime(1969, 7, 20, 20, 17, 40)
WORDS = ["", "oak", "a long name, past twelve bytes: é日"]
SAMPLES = {
    "int8": (pa.int8(), [-128, 127]),
    "uint64": (pa.uint64(), [7, 2**64 - 1]),
    "half": (pa.float16(), [0.5, -2.0]),
    "float": (pa.float32(), [0.1, float("inf")]),
    "string": (pa.string(), WORDS),
    "view": (pa.string_view(), WORDS),
    "fixed": (pa.binary(2), [b"ab", b"\0\xff"]),
    "date64": (pa.date64(), [date.min, date.max]),
    "ms": (pa.timestamp("ms"), [MOMENT]),
    "ns": (pa.timestamp("ns"), [1, 2_000_000_001]),
    "zoned": (pa.timestamp("us", "Europe/Paris"), [MOMENT.replace(tzinfo=UTC)]),
    "time": (pa.time32("ms"), [time(1, 2, 3)]),
    "duration": (pa.duration("s"), [timedelta(days=-1)]),
    "interval": (pa.month_day_nano_interval(), [(1, 2, 3)]),
    "decimal": (pa.decimal128(15, 2), [Decimal("1.50"), Decimal("-12345.67")]),
    "wide decimal": (pa.decimal256(50, 0), [Decimal(10**45), Decimal(1)]),
    "dictionary": (pa.dictionary(pa.int8(), pa.string()), WORDS),
    "list": (pa.list_(pa.decimal128(3, 1)), [[], [Decimal("1.5"), None]]),
    "list view": (pa.list_view(pa.int32()), [[], [1, None], [2]]),
    "fixed list": (pa.list_(pa.float32(), 2), [[1.0, 2.0], [3.0, 4.0]]),
    "map": (pa.map_(pa.string(), pa.duration("ms")), [[], [("a", timedelta(1)), ("b", None)]]),
    "struct": (
        pa.struct([pa.field("a", pa.int8(), nullable=False), ("b", pa.list_(pa.string()))]),
        [{"a": 1, "b": ["x"]}, {"a": 2, "b": None}],
    ),
    "uuid": (pa.uuid(), [bytes(range(16))]),
    "json": (pa.json_(), ['{"a": 1}', "[]"]),
    "runs": (pa.run_end_encoded(pa.int32(), pa.string()), WORDS),
}
NOT_IN_PARQUET = ["interval"]


def sample_table(nulls=True, rows=40):
    r = random.Random(0)
    columns = {
        name: pa.array(r.choices(values + [None] * nulls, k=rows), kind)
        for name, (kind, values) in SAMPLES.items()
    }
    sizes = pd.Categorical(r.choices(["L", "S"], k=rows), ["S", "M", "L"], ordered=True)
    table = pa.table({"id": pa.array(range(rows), pa.int32()), **columns, "ordered": pa.array(sizes)})
    return table.cast(table.schema.set(0, pa.field("id", pa.int32(), nullable=False)))


def assert_same(found, table, rows=None):
    found.validate(full=True)
    assert found.schema == table.schema
    expected = table.to_pylist()
    assert repr(found.to_pylist()) == repr(expected if rows is None else [expected[row] for row in rows])
    for chunk in found["ordered"].chunks:
        assert chunk.dictionary.to_pylist() == ["S", "M", "L"]


@pytest.mark.parametrize("nulls", [False, True])
def test_filters_sorts_and_caches_keep_every_type(any_sc, nulls):
    table = sample_table(nulls)
    rows = any_sc.fromArrow(table, 2).filter(lambda row: row.id % 3).persist(StorageLevel.DISK_ONLY)
    kept = [i for i in range(len(table)) if i % 3]
    assert_same(pa.table(rows), table, kept)
    assert_same(rows.sortBy(lambda row: -row.id).toArrow(), table, kept[::-1])
    assert repr(rows.map(lambda row: row.asDict()).collect()) == repr([table.to_pylist()[i] for i in kept])


def test_an_outer_join_keeps_every_type(any_sc):
    table = sample_table()
    keys = any_sc.parallelize([(i, i) for i in range(-5, len(table))], 2)
    joined = keys.leftOuterJoin(any_sc.fromArrow(table, 2).keyBy(lambda row: row.id), 2).values()
    found = joined.sortByKey().toArrow()["_2"]
    assert found.null_count == 5
    fields = [
        pa.chunked_array([chunk.field(name) for chunk in found.chunks])[5:] for name in table.schema.names
    ]
    assert_same(pa.table(fields, schema=pa.schema(list(found.type))), table)


def test_nothing_is_pickled_or_interpreted_on_the_way(make_sc, monkeypatch):
    table, sc = sample_table(), make_sc(**{"colspark.compile": "require"})
    monkeypatch.setattr("colspark.columns.column.PickledRows.__init__", None)
    prices = (
        sc.fromArrow(table, 2)
        .filter(lambda row: row.id > 3)
        .map(lambda row: (row.id, (row.decimal, row.map)))
    )
    found = prices.join(sc.fromArrow(table, 2).keyBy(lambda row: row.id), 2).cache().values().toArrow()
    assert found.schema.field("_1").type.field(0).type == pa.decimal128(38, 2)
    assert list(found.schema.field("_2").type) == list(table.schema)


def test_parquet_files_keep_their_types(any_sc, tmp_path):
    stored = sample_table().drop_columns([*NOT_IN_PARQUET, "runs", "list view", "fixed list"])
    # pyarrow 25 cannot read a null list of a fixed size.
    pq.write_table(stored.append_column("fixed list", sample_table(False)["fixed list"]), tmp_path / "in")
    table = pq.read_table(tmp_path / "in")
    any_sc.parquetFile(tmp_path / "in").filter(lambda row: row.id > 3).saveAsParquetFile(tmp_path / "out")
    assert_same(pq.read_table(tmp_path / "out"), table, range(4, len(table)))


def test_what_parquet_cannot_hold_is_saved_as_its_values(sc, tmp_path):
    table = sample_table().select(["runs", "list view", "int8"])
    sc.fromArrow(table, 2).saveAsParquetFile(tmp_path / "out")
    assert pq.read_table(tmp_path / "out").to_pylist() == table.to_pylist()


def test_rows_that_python_has_held_become_columns_again():
    batch = sample_table().to_batches()[0]
    (column,) = encode(decode(from_batch(batch)))
    assert column.shape.outline == from_batch(batch).shape.outline
    assert_same(pa.Table.from_struct_array(to_array(column)), pa.table(batch))


def test_unions_tensors_and_repeated_names():
    codes, numbers, words = (
        pa.array([5, 7, 7, 5], pa.int8()),
        pa.array([1, 2, 3, None], pa.int16()),
        pa.array(list("abcd")),
    )
    places = pa.array([0, 0, 1, 3], pa.int32())
    batch = pa.record_batch(
        {
            "sparse": pa.UnionArray.from_sparse(codes, [numbers, words], ["n", "w"], [5, 7]),
            "dense": pa.UnionArray.from_dense(codes, places, [numbers, words], ["n", "w"], [5, 7]),
            "tensor": pa.array([[i, 1] for i in range(4)], pa.fixed_shape_tensor(pa.int8(), [2])),
            "nested": pa.DictionaryArray.from_arrays([1, 0, None, 1], pa.array([[1], [2, 3]])),
            "twice": pa.StructArray.from_arrays([numbers, words], ["a", "a"]),
        }
    )
    column = take(from_batch(batch[1:]), pa.array([2, 0, 1]).to_numpy())
    found, expected = pa.RecordBatch.from_struct_array(to_array(column)), batch.take([3, 1, 2])
    found.validate(full=True)
    assert found.schema == batch.schema and found["twice"].equals(expected["twice"])
    for i, name in enumerate(batch.schema.names[:-1]):
        assert found[name].to_pylist() == decode(column.children[i]) == expected[name].to_pylist()


def test_an_extension_type_of_the_script_gives_its_own_values(sc):
    class Metres(pa.ExtensionType):
        def __init__(self):
            super().__init__(pa.int32(), "test.metres")

        def __arrow_ext_serialize__(self):
            return b""

        @classmethod
        def __arrow_ext_deserialize__(cls, storage, serialized):
            return cls()

        def __arrow_ext_scalar_class__(self):
            return type("Length", (pa.ExtensionScalar,), {"as_py": lambda s, **_: f"{s.value} m"})

    table = pa.table({"height": pa.ExtensionArray.from_storage(Metres(), pa.array([3, 4], pa.int32()))})
    assert sc.fromArrow(table, 1).map(lambda row: row.height.upper()).collect() == ["3 M", "4 M"]
    assert sc.fromArrow(table, 1).toArrow().equals(table)


def test_a_value_that_outgrew_its_type_widens_it(sc):
    def grow(row):
        row.sizes.append(0.1)
        row.counts.append(300)
        return row

    table = pa.table({"sizes": [[0.5]], "counts": [[1]], "kept": [[2]]})
    kinds = [pa.list_(kind) for kind in (pa.float32(), pa.int8(), pa.int8())]
    found = (
        sc.fromArrow(table.cast(pa.schema(zip(table.column_names, kinds, strict=True))), 1)
        .map(grow)
        .toArrow()
    )
    assert found.to_pylist() == [{"sizes": [0.5, 0.1], "counts": [1, 300], "kept": [2]}]
    assert found.schema.field("kept").type == kinds[2]


def test_tables_that_hold_values_in_different_ways_make_one(any_sc):
    narrow = {
        "n": pa.array([1], pa.int8()),
        "x": pa.array([0.5], "f4"),
        "s": pa.array(["a"]).dictionary_encode(),
    }
    rows = any_sc.fromArrow(pa.table(narrow), 1) + any_sc.fromArrow(
        pa.table({"n": [300], "x": [0.1], "s": ["b"]}), 1
    )
    for found in rows.toArrow(), pa.table(rows):
        assert found.to_pydict() == {"n": [1, 300], "x": [0.5, 0.1], "s": ["a", "b"]}
    mixed = any_sc.fromArrow(pa.table({"n": pa.array([1, 2], pa.int8())}), 1)
    assert mixed.map(lambda row: row if row.n == 1 else Row(n=300)).toArrow()["n"].to_pylist() == [1, 300]


def test_a_stream_never_rounds_to_fit_its_first_rows(sc):
    first, second = (sc.fromArrow(pa.table({"x": pa.array([0.1], kind)}), 1) for kind in ("f4", "f8"))
    with pytest.raises(pa.ArrowInvalid, match="would round"):
        pa.table((first + second).mapPartitions(lambda rows: eval("rows")))


def test_map_batches_gets_the_types_that_arrows_functions_take(sc):
    table = pa.table({"n": pa.array([1], pa.int8()), "s": pa.array(["a"], pa.string_view())})
    found = sc.fromArrow(table, 1).mapBatches(
        lambda batch: pa.table({"types": list(map(str, batch.schema.types))})
    )
    assert found.collect() == [("int64",), ("large_string",)]
