"""A partition of a table travels to another process with its own rows and no others."""

import pickle

import polars as pl
import pyarrow as pa
import pytest

from colspark.columns.decode import decode
from colspark.io.tables import table_source
from colspark.io.trimming import trimmed, trimmed_table

WORDS = [None if n % 7 == 0 else f"the word for {n} is a long one" for n in range(5000)]
TEXT = pl.Series(WORDS)
VIEWS = pa.array(WORDS, pa.string_view())
PAIRS = pa.array(range(0, 5001, 2), pa.int32())
COLUMNS = {
    "text": lambda: TEXT,
    "bytes": lambda: TEXT.cast(pl.Binary),
    "categories": lambda: TEXT.cast(pl.Categorical),
    "enum": lambda: TEXT.cast(pl.Enum(TEXT.drop_nulls())),
    "lists": lambda: pl.Series([None if word is None else [word, word[4:]] for word in WORDS]),
    "fixed lists": lambda: TEXT.reshape((-1, 2)),
    "lists of an enum": lambda: COLUMNS["lists"]().list.head(1).cast(pl.List(pl.Enum(TEXT.drop_nulls()))),
    "structs": lambda: pl.DataFrame({"a": TEXT, "b": COLUMNS["enum"]()}).to_struct(),
    "dictionary": lambda: pa.array(WORDS).dictionary_encode(),
    "dictionary with a null": lambda: pa.DictionaryArray.from_arrays(range(4998, -1, -1), VIEWS[1:]),
    "maps": lambda: pa.MapArray.from_arrays(PAIRS, pa.array(range(5000)), VIEWS),
}


def table_of(kind):
    column = COLUMNS[kind]()
    return pl.DataFrame({"a": column}) if isinstance(column, pl.Series) else pa.table({"a": column})


@pytest.mark.parametrize("kind", COLUMNS)
def test_partitions_together_are_about_as_large_as_their_table(kind):
    table = table_of(kind)

    def sent(slices):
        return [pickle.dumps(split.partition.get()) for split in table_source(table, slices).splits]

    parts = sent(20)
    assert sum(map(len, parts)) < 1.5 * len(sent(1)[0])
    rows = [row for part in parts for chunk in pickle.loads(part).chunks() for row in decode(chunk)]
    assert rows == [
        row for chunk in table_source(table, 1).splits[0].partition.get().chunks() for row in decode(chunk)
    ]
    assert len(rows) == len(table)


@pytest.mark.parametrize("kind", COLUMNS)
def test_trimming_keeps_type_and_values(kind):
    [array] = pa.table(table_of(kind)).column(0).chunks
    for piece in (array[:0], array[:1], array[13:40]):
        cut = trimmed(piece)
        cut.validate(full=True)
        assert cut.type == piece.type and cut.to_pylist() == piece.to_pylist()


def test_table_without_chunks_keeps_its_types():
    table = pa.Table.from_batches([], pa.table(table_of("structs")).schema)
    assert trimmed_table(table).equals(table)
