"""Our own decoding of Parquet's pages gives what pyarrow gives, and leaves damage for it to name."""

import os
import random
from datetime import date
from decimal import Decimal

import duckdb
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from colspark.api.context import inputs
from colspark.columns.decode import decode
from colspark.columns.spans import SpanColumn
from colspark.io import memory
from colspark.io.parquet.open_file import OpenFile
from colspark.io.parquet.pages import PageReader

DAMAGES = int(os.environ.get("COLSPARK_TEST_VALUES", 300))


@pytest.fixture(autouse=True)
def checked(monkeypatch):
    monkeypatch.setenv("COLSPARK_CHECK_BOUNDS", "1")
    monkeypatch.setattr(memory, "BATCH_ROWS", 700)


def sample(rows=2000):
    rng = np.random.default_rng(15)

    def numbers(bits):
        return rng.integers(-(2**bits), 2**bits, rows)

    def decimals(bits, kind, factor=1):
        return pa.array([Decimal(f"{n * factor}E-{kind.scale}") for n in numbers(bits).tolist()], kind)

    words = ["", "a", "né", "x" * 200, "a few words, over 32 bytes in length"]
    columns = {
        "long": numbers(62),
        "rising": np.arange(rows),
        "runs": np.arange(rows) // 300,
        "small": pa.array(numbers(6), pa.int8()),
        "medium": pa.array(numbers(9), pa.int32()),
        "unsigned": pa.array(numbers(31) + 2**31, pa.uint32()),
        "double": rng.random(rows),
        "single": rng.random(rows).astype(np.float32),
        "day": pa.array(numbers(14), pa.int32()).cast(pa.date32()),
        "at": pa.array(numbers(40), pa.timestamp("ms", "Europe/London")),
        "naive": pa.array(numbers(50), pa.timestamp("us")),
        "clock": pa.array(abs(numbers(26)), pa.int32()).cast(pa.time32("ms")),
        "cents": decimals(9, pa.decimal128(5, 2)),
        "price": decimals(40, pa.decimal128(15, 2)),
        "short": decimals(40, pa.decimal128(38, 4)),
        "wide": decimals(62, pa.decimal128(30, 10), 10**9 + 7),
        "word": [words[n % 5] for n in numbers(8)],
        "text": [f"row {n} {'é' * (n % 3)}" for n in numbers(30)],
        "bytes": [bytes([255, n % 256]) * (n % 4) for n in numbers(9)],
    }
    table = pa.table(columns)
    gaps = pa.array(np.arange(rows), mask=(rng.random(rows) < 0.3) | (np.arange(rows) // 200 == 3))
    for name in ("long", "runs", "wide", "word", "text", "day"):
        table = table.append_column(f"some {name}", table[name].take(gaps))
    return table


def chunks_of(path):
    return [chunk for split in inputs.parquet_file(path, 1).splits for chunk in split.read()]


def columns_of(path):
    chunks = chunks_of(path)
    names = chunks[0].shape.names
    return {name: [v for chunk in chunks for v in decode(chunk.children[i])] for i, name in enumerate(names)}


def by_pyarrow(**options):
    return lambda table, path: pq.write_table(table, path, row_group_size=1500, **options)


WRITERS = {
    "usual": by_pyarrow(),
    "small pages": by_pyarrow(data_page_size=500, write_batch_size=64, dictionary_pagesize_limit=2000),
    "plain": by_pyarrow(use_dictionary=False, compression=None, store_decimal_as_integer=True),
    "second version": by_pyarrow(data_page_version="2.0", data_page_size=900, write_batch_size=100),
    "checksums": by_pyarrow(write_page_checksum=True, compression="gzip", data_page_version="2.0"),
    "no statistics": by_pyarrow(write_statistics=False, compression="lz4"),
    "int96": by_pyarrow(use_deprecated_int96_timestamps=True, compression="brotli"),
    "polars": lambda table, path: pl.from_arrow(table).write_parquet(path),
    "duckdb": lambda table, path: duckdb.from_arrow(table).write_parquet(str(path)),
}


@pytest.mark.parametrize("writer", WRITERS)
def test_values_are_those_that_pyarrow_reads(tmp_path, monkeypatch, writer):
    WRITERS[writer](sample(), tmp_path / "t")
    expected = pq.read_table(tmp_path / "t", coerce_int96_timestamp_unit="us").to_pydict()
    left, original = set(), OpenFile.batches
    monkeypatch.setattr(OpenFile, "batches", lambda *given: left.update(given[2]) or original(*given))
    assert {name: repr(v) for name, v in columns_of(tmp_path / "t").items()} == {
        name: repr(v) for name, v in expected.items()
    }
    assert left == {"int96": {"at", "naive"}, "polars": {"clock"}}.get(writer, set())


def test_chunks_may_be_read_in_any_order(tmp_path):
    WRITERS["small pages"](sample(), tmp_path / "t")
    chunks, expected = chunks_of(tmp_path / "t"), list(map(decode, chunks_of(tmp_path / "t")))
    assert [decode(chunks[i]) for i in (1, 0, 3, 2)] == [expected[i] for i in (1, 0, 3, 2)]


def test_other_encodings_are_left_to_pyarrow(tmp_path):
    encodings = {"n": "DELTA_BINARY_PACKED", "x": "BYTE_STREAM_SPLIT", "s": "DELTA_BYTE_ARRAY"}
    table = pa.table({"n": [1, 2], "x": [0.5, 1.5], "s": ["ab", "ac"]})
    pq.write_table(table, tmp_path / "t", use_dictionary=False, column_encoding=encodings)
    assert columns_of(tmp_path / "t") == table.to_pydict()


@pytest.mark.parametrize("writer", ["small pages", "plain", "second version"])
def test_damage_gives_an_error_or_other_values_but_touches_no_other_memory(tmp_path, writer):
    table, rng = (
        sample(300).select(["rising", "price", "word", "some text", "some wide"]),
        random.Random(writer),
    )
    WRITERS[writer](table, tmp_path / "t")
    data, errors = (tmp_path / "t").read_bytes(), 0
    for _ in range(DAMAGES // 3):
        damaged = bytearray(data)
        for _ in range(4):
            damaged[rng.randrange(4, len(data) - 8 - int.from_bytes(data[-8:-4], "little"))] = rng.randrange(
                256
            )
        (tmp_path / "bad").write_bytes(damaged)
        try:
            assert {len(values) for values in columns_of(tmp_path / "bad").values()} == {300}
        except (OSError, ValueError) as error:
            assert "bad" in str(error)  # noqa: PT017
            errors += 1
    assert errors


def test_a_column_that_ends_early_is_an_error(sc, tmp_path):
    table = pa.table({"a": range(300), "b": range(300)})
    pq.write_table(table, tmp_path / "t", use_dictionary=False, data_page_size=200, write_batch_size=50)
    data = bytearray((tmp_path / "t").read_bytes())
    # Its first page becomes an index page, which pyarrow passes over.
    data[pq.read_metadata(tmp_path / "t").row_group(0).column(1).data_page_offset + 1] = 2
    (tmp_path / "t").write_bytes(data)
    with pytest.raises(Exception, match="a column ends after 250 of its 300 rows"):
        sc.parquetFile(tmp_path / "t").collect()


def test_a_wrong_checksum_is_an_error(tmp_path):
    table = pa.table({"s": ["right"]})
    pq.write_table(table, tmp_path / "t", write_page_checksum=True, write_statistics=False, compression=None)
    (tmp_path / "t").write_bytes((tmp_path / "t").read_bytes().replace(b"right", b"wrong"))
    with pytest.raises(OSError, match="CRC"):
        columns_of(tmp_path / "t")


@pytest.mark.parametrize("source", ["parquet", "arrow"])
def test_a_kernel_reads_a_dictionarys_strings_where_they_are(make_sc, tmp_path, monkeypatch, source):
    kinds = pa.array(["north", None, "south", "north"] * 1000).dictionary_encode()
    table = pa.table({"kind": kinds, "day": [date(2024, 1, 1)] * 4000})
    pq.write_table(table, tmp_path / "t")
    sc = make_sc(**{"colspark.compile": "require"})
    monkeypatch.setattr(memory, "BATCH_ROWS", 2000)
    monkeypatch.setattr(SpanColumn, "loaded", None)
    rows = sc.parquetFile(tmp_path / "t") if source == "parquet" else sc.fromArrow(table, 1)
    counts = (
        rows.filter(lambda r: r.kind != "south").map(lambda r: (r.kind, 1)).reduceByKey(lambda a, b: a + b)
    )
    assert counts.collectAsMap() == {"north": 2000, None: 1000}


def test_the_first_row_takes_one_batch(sc, tmp_path, monkeypatch):
    pq.write_table(
        pa.table({"n": np.arange(20_000)}), tmp_path / "t", data_page_size=800, write_batch_size=100
    )
    decoded, original = [], PageReader._decode
    monkeypatch.setattr(PageReader, "_decode", lambda *given: decoded.append(original(*given)) or decoded[-1])
    assert sc.parquetFile(tmp_path / "t").first() == (0,)
    assert 700 <= sum(map(len, decoded)) < 1400
