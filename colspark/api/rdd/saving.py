"""RDD methods that write files, or hand the rows to other libraries.

A saver makes a new folder, with a `part-` file for each partition and `_SUCCESS` once all are there.
It refuses a path that exists, unless `mode` is "overwrite": then the old data goes once the new is whole.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from colspark.api.context.inputs import Path
from colspark.api.rdd import outputs
from colspark.api.steps import row_functions
from colspark.api.submission.jobs import gather
from colspark.api.unsupported import NotOffered
from colspark.columns.column import Chunk
from colspark.core import sql_extra
from colspark.plan.steps import Kind

if TYPE_CHECKING:
    import numpy as np
    import pandas as pd
    import pyarrow as pa

    from colspark.api.rdd.rdd import RDD
    from colspark.columns.batches import Expected


def saveAsTextFile(
    self: RDD[Any], path: Path, compressionCodecClass: str | None = None, *, mode: str = "error"
) -> None:
    """Write `str(row)` as a line of UTF-8 for each row. The codec may be Hadoop's class for gzip or bzip2.

    >>> sc.parallelize([("oak", 31), "ash"], 1).saveAsTextFile(folder / "trees")
    >>> (folder / "trees" / "part-00000").read_text().splitlines()
    ["('oak', 31)", 'ash']
    """
    lines = self._then(Kind.MAP, row_functions.as_line, built_in=True)
    _save(lines, outputs.save_text, path, mode, compressionCodecClass)


def saveAsPickleFile(self: RDD[Any], path: Path, batchSize: int = 10, *, mode: str = "error") -> None:
    """Write any rows so that `SparkContext.pickleFile` reads them back. `batchSize` has no effect.

    >>> sc.parallelize([{"oak": 31}, 2**70], 1).saveAsPickleFile(folder / "things")
    >>> sc.pickleFile(folder / "things").collect()
    [{'oak': 31}, 1180591620717411303424]
    """
    _save(self, outputs.save_pickle, path, mode)


def saveAsParquetFile(
    self: RDD[Any],
    path: Path,
    schema: pa.Schema | None = None,
    compression: str = "snappy",
    *,
    partitionBy: str | Sequence[str] | None = None,
    mode: str = "error",
) -> None:
    """Write the rows as Parquet, with the columns that `toArrow` gives.

    The columns named in `partitionBy` become folders, such as `name=oak`, in place of being stored.

    >>> from colspark import Row
    >>> sc.parallelize([Row(name="oak", metres=31)], 1).saveAsParquetFile(folder / "trees")
    >>> sc.parquetFile(folder / "trees").collect()
    [Row(name='oak', metres=31)]
    """
    keys = [partitionBy] if isinstance(partitionBy, str) else list(dict.fromkeys(partitionBy or ()))
    _save(self, outputs.save_parquet, path, mode, schema, compression, keys, _expected(self))


def saveAsCsvFile(
    self: RDD[Any],
    path: Path,
    schema: pa.Schema | None = None,
    compression: str | None = None,
    *,
    header: bool = True,
    sep: str = ",",
    nullValue: str = "",
    mode: str = "error",
) -> None:
    """Write the rows as CSV in UTF-8, with the columns that `toArrow` gives.

    >>> sc.parallelize([{"name": "ash, white", "metres": 24}], 1).saveAsCsvFile(folder / "trees")
    >>> (folder / "trees" / "part-00000.csv").read_text().splitlines()
    ['"name","metres"', '"ash, white",24']
    """
    _save(self, outputs.save_csv, path, mode, schema, compression, header, sep, nullValue, _expected(self))


def saveAsJsonFile(
    self: RDD[Any], path: Path, compression: str | None = None, *, mode: str = "error"
) -> None:
    """Write each row as a JSON object on a line of its own.

    >>> sc.parallelize([{"name": "oak", "rings": [3, 4]}], 1).saveAsJsonFile(folder / "trees")
    >>> (folder / "trees" / "part-00000.json").read_text().splitlines()
    ['{"name":"oak","rings":[3,4]}']
    """
    _save(self, outputs.save_json, path, mode, compression)


def toArrow(self: RDD[Any], schema: pa.Schema | None = None) -> pa.Table:
    """All the rows as an Arrow table, with a column for each of their fields.

    >>> sc.parallelize([{"name": "oak", "metres": 31}, {"name": "ash", "metres": None}]).toArrow().to_pydict()
    {'name': ['oak', 'ash'], 'metres': [31, None]}
    """
    return outputs.to_arrow(_partitions(self), schema, _expected(self))


def toPandas(self: RDD[Any], schema: pa.Schema | None = None) -> pd.DataFrame:
    """All the rows as a pandas frame, with the columns that `toArrow` gives.

    >>> sc.parallelize([{"name": "oak", "metres": 31}, {"name": "ash", "metres": 24}]).toPandas()
      name  metres
    0  oak      31
    1  ash      24
    """
    return outputs.to_pandas(_partitions(self), schema, _expected(self))


def toNumpy(self: RDD[Any]) -> np.ndarray:
    """All the rows as a NumPy array: one-dimensional for numbers, and two-dimensional for vectors.

    >>> sc.range(4).map(lambda x: x / 2).toNumpy()
    array([0. , 0.5, 1. , 1.5])
    """
    return outputs.to_numpy(_partitions(self))


def toDF(self: RDD[Any], schema: Any = None, sampleRatio: float | None = None) -> Any:
    """The rows as a DataFrame, which are computed now. It needs the `sql` extra, and a `SparkSession`.

    >>> sc.parallelize([("oak", 31)]).toDF(["species", "height"]).first()  # doctest: +SKIP
    Row(species='oak', height=31)
    """
    if sql_extra.client_folder() is None:
        raise NotOffered(sql_extra.not_offered("RDD.toDF"))
    if self.ctx._session is None:
        raise NotOffered("toDF needs a session. Call SparkSession.builder.getOrCreate() first.")
    return self.ctx._session.createDataFrame(self, schema, sampleRatio)


def __arrow_c_stream__(self: RDD[Any], requested_schema: object = None) -> object:
    """Arrow's stream protocol, which computes one partition at a time as the reader asks.

    >>> import pyarrow as pa
    >>> pa.table(sc.range(3).map(lambda x: {"side": x, "area": x * x})).to_pydict()
    {'side': [0, 1, 2], 'area': [0, 1, 4]}
    """
    partitions = self.ctx._jobs.one_by_one(self._recipe.freeze(), prefetch=False)
    return outputs.arrow_stream(partitions, requested_schema, _expected(self))


def _save(rdd: RDD[Any], saver: Callable[..., None], path: Path, mode: str, *options: Any) -> None:
    node = rdd._recipe.snapshot()
    rdd.ctx._jobs.save(node, saver, outputs.Destination(path, mode, node.num_partitions), *options)


def _expected(rdd: RDD[Any]) -> Expected:
    from colspark.api.rdd.explaining import row_shape

    return lambda: row_shape(rdd._recipe.snapshot())


def _partitions(rdd: RDD[Any]) -> list[list[Chunk]]:
    return rdd.ctx._jobs.run(rdd._recipe.freeze(), None, gather)
