"""Context methods that make RDDs.

A path may be a file, a folder, a glob, a URI, or several of these with commas between. Nothing is opened
until the RDD is first used.
"""

from __future__ import annotations

import builtins
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

from colspark.api.context import inputs
from colspark.api.context.inputs import Path
from colspark.api.rdd.reshaping import concatenated
from colspark.api.submission.call_site import call_site
from colspark.api.submission.recipes import UnopenedSource
from colspark.plan.operations import Source

if TYPE_CHECKING:
    from colspark.api.context.context import SparkContext
    from colspark.api.rdd.rdd import RDD
    from colspark.core.row import Row

T = TypeVar("T")


def parallelize(self: SparkContext, c: Iterable[T], numSlices: int | None = None) -> RDD[T]:
    """An RDD of the items of `c` as they are now. A range or a NumPy array costs no work per row.

    >>> sc.parallelize(["oak", "ash", "elm", "yew"], 2).glom().collect()
    [['oak', 'ash'], ['elm', 'yew']]
    """
    return _now(self, inputs.parallelize(c, self.defaultParallelism if numSlices is None else numSlices))


def range(
    self: SparkContext, start: int, end: int | None = None, step: int = 1, numSlices: int | None = None
) -> RDD[int]:
    """An RDD of the numbers that Python's `range` gives.

    >>> sc.range(3).collect(), sc.range(10, 0, -4).collect()
    ([0, 1, 2], [10, 6, 2])
    """
    numbers = builtins.range(0, start, step) if end is None else builtins.range(start, end, step)
    return self.parallelize(numbers, numSlices)


def emptyRDD(self: SparkContext) -> RDD[Any]:
    """An RDD without rows or partitions.

    >>> sc.emptyRDD().getNumPartitions()
    0
    """
    return _now(self, Source((), 0))


def union(self: SparkContext, rdds: Iterable[RDD[T]]) -> RDD[T]:
    """The rows of all the RDDs, one after another.

    >>> sc.union([sc.range(n) for n in (1, 2, 3)]).collect()
    [0, 0, 1, 0, 1, 2]
    """
    rdds = list(rdds)
    self._require_own(rdds)
    return concatenated(rdds, keeps_keys=False) if rdds else self.emptyRDD()


def fromArrow(self: SparkContext, obj: Any, numSlices: int | None = None) -> RDD[Row]:
    """The `Row`s of anything with `__arrow_c_stream__`, such as a pyarrow, pandas or Polars table.

    >>> import pyarrow as pa
    >>> sc.fromArrow(pa.table({"name": ["oak", "ash"], "metres": [31, 24]})).first()
    Row(name='oak', metres=31)
    """
    return _now(self, inputs.from_arrow(obj, self.defaultParallelism if numSlices is None else numSlices))


def textFile(
    self: SparkContext,
    name: Path,
    minPartitions: int | None = None,
    use_unicode: bool = True,
    *,
    encoding: str = "utf-8",
) -> RDD[str]:
    """The lines of text files, which may be compressed. Without `use_unicode` they are UTF-8 bytes.

    >>> _ = (folder / "trees.txt").write_bytes(b"oak\\r\\nash\\n")
    >>> sc.textFile(folder / "*.txt").collect()
    ['oak', 'ash']
    """
    count = minPartitions or self.defaultMinPartitions
    return _later(self, partial(inputs.text_file, name, count, use_unicode, encoding, self._settings))


def wholeTextFiles(
    self: SparkContext,
    path: Path,
    minPartitions: int | None = None,
    use_unicode: bool = True,
    *,
    encoding: str = "utf-8",
) -> RDD[tuple[str, str]]:
    """A pair for each file: its URI, and all its text.

    >>> _ = (folder / "trees.txt").write_text("oak\\nash\\n")
    >>> sc.wholeTextFiles(folder).collect()
    [('file:/.../trees.txt', 'oak\\nash\\n')]
    """
    count = minPartitions or self.defaultMinPartitions
    return _later(self, partial(inputs.whole_text_files, path, count, use_unicode, encoding))


def binaryFiles(self: SparkContext, path: Path, minPartitions: int | None = None) -> RDD[tuple[str, bytes]]:
    """A pair for each file: its URI, and all its bytes.

    >>> _ = (folder / "rings.bin").write_bytes(bytes([3, 1, 4]))
    >>> sc.binaryFiles(folder).values().map(list).collect()
    [[3, 1, 4]]
    """
    return _later(self, partial(inputs.binary_files, path, minPartitions or self.defaultMinPartitions))


def binaryRecords(self: SparkContext, path: Path, recordLength: int) -> RDD[bytes]:
    """The contents of files, cut into records of `recordLength` bytes each.

    >>> _ = (folder / "trees.bin").write_bytes(b"oakashelm")
    >>> sc.binaryRecords(folder / "trees.bin", 3).collect()
    [b'oak', b'ash', b'elm']
    """
    return _later(self, partial(inputs.binary_records, path, recordLength))


def pickleFile(self: SparkContext, name: Path, minPartitions: int | None = None) -> RDD[Any]:
    """The rows that `RDD.saveAsPickleFile` wrote. As with any pickle, read only files that you trust.

    >>> sc.parallelize([{"oak"}, None], 1).saveAsPickleFile(folder / "things")
    >>> sc.pickleFile(folder / "things").collect()
    [{'oak'}, None]
    """
    return _later(self, partial(inputs.pickle_file, name, minPartitions or self.defaultMinPartitions))


def parquetFile(
    self: SparkContext, path: Path, minPartitions: int | None = None, columns: Sequence[str] | None = None
) -> RDD[Row]:
    """The `Row`s of Parquet files, or of only their `columns`. Compiled steps read just those they use.

    >>> import pyarrow as pa, pyarrow.parquet as pq
    >>> pq.write_table(pa.table({"name": ["oak", "ash"], "metres": [31, 24]}), folder / "trees.parquet")
    >>> sc.parquetFile(folder / "trees.parquet").map(lambda tree: tree.metres).sum()
    55
    """
    return _later(self, partial(inputs.parquet_file, path, minPartitions or self.defaultParallelism, columns))


def csvFile(self: SparkContext, path: Path, minPartitions: int | None = None, **options: Any) -> RDD[Row]:
    """The `Row`s of CSV files, with names from the header and types from the values.

    The options are sep, header, names, skipRows, types, encoding, quote, escape, decimal, nullValues,
    trueValues, falseValues and timestampFormats.

    >>> _ = (folder / "trees.csv").write_text("name;metres\\noak;31\\n")
    >>> sc.csvFile(folder / "trees.csv").collect()
    [Row(name='oak', metres=31)]
    """
    return _later(self, partial(inputs.csv_file, path, minPartitions or self.defaultParallelism, **options))


def jsonFile(
    self: SparkContext, path: Path, minPartitions: int | None = None, *, encoding: str = "utf-8"
) -> RDD[Row]:
    """The `Row`s of JSON Lines files. A key that an object lacks is None.

    >>> _ = (folder / "trees.jsonl").write_text('{"name": "oak", "metres": 31}\\n{"name": "ash"}\\n')
    >>> sc.jsonFile(folder / "trees.jsonl").collect()
    [Row(name='oak', metres=31), Row(name='ash', metres=None)]
    """
    return _later(self, partial(inputs.json_file, path, minPartitions or self.defaultParallelism, encoding))


def _now(context: SparkContext, source: Source) -> RDD[Any]:
    return context._derived(source, (), len(source.splits))


def _later(context: SparkContext, open_source: Callable[[], Source]) -> RDD[Any]:
    return context._rdd(UnopenedSource(open_source, call_site()))
