"""What stands behind `RDD`'s savers, and its exits to Arrow, pandas and NumPy.

As in `inputs`, modules that need Arrow are imported on first use.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import partial
from typing import TYPE_CHECKING, Any

from colspark.api.context.inputs import Path
from colspark.columns.column import Chunk
from colspark.columns.numpy_out import to_ndarray
from colspark.plan.stage import Consume

if TYPE_CHECKING:
    import numpy as np
    import pandas as pd
    import pyarrow as pa

    from colspark.backends.future import JobFuture
    from colspark.columns.batches import Expected
    from colspark.io.commit import OutputFolder

# Starts a job over all the partitions of the RDD.
Submit = Callable[[Consume], "JobFuture"]

# How long stopped tasks get to let go of their files; short enough for Ctrl-C to feel prompt.
SETTLE_SECONDS = 0.5


def _save(
    submit: Submit,
    path: Path,
    writer: Callable[[OutputFolder], Consume],
    suffix: str = "",
    finish: Callable[[Any, list[Any]], list[str]] | None = None,
) -> None:
    """Write each partition to a temporary file, then commit them all or remove the folder."""
    from colspark.io.commit import OutputFolder

    folder = OutputFolder.create(path)
    try:
        consume = writer(folder)
        job = submit(consume)
        try:
            results = job.wait()
        finally:
            job.settled.wait(SETTLE_SECONDS)
        folder.commit(finish(consume, results) if finish else results, suffix)
    except BaseException:
        folder.abort()
        raise


def save_text(submit: Submit, path: Path, codec: str | None = None) -> None:
    """Save rows that have been through `row_functions.as_line`."""
    from colspark.io.text_writer import TextWriter, codec_and_suffix

    codec, suffix = codec_and_suffix(codec)
    _save(submit, path, lambda folder: TextWriter(folder, codec), suffix)


def save_pickle(submit: Submit, path: Path) -> None:
    from colspark.io.pickle_files import PickleWriter

    _save(submit, path, PickleWriter)


def save_parquet(
    submit: Submit,
    path: Path,
    schema: Any = None,
    compression: str = "snappy",
    expected: Expected = lambda: None,
) -> None:
    from colspark.io.parquet_writer import ParquetWriter

    _save(
        submit,
        path,
        lambda folder: ParquetWriter(folder, schema, compression),
        ".parquet",
        partial(ParquetWriter.finish, expected=expected),
    )


def to_arrow(
    partitions: Iterable[list[Chunk]], schema: Any = None, expected: Expected = lambda: None
) -> pa.Table:
    from colspark.columns.batches import to_table

    return to_table(partitions, schema, expected)


def to_pandas(
    partitions: Iterable[list[Chunk]], schema: Any = None, expected: Expected = lambda: None
) -> pd.DataFrame:
    return to_arrow(partitions, schema, expected).to_pandas()


def to_numpy(partitions: Iterable[list[Chunk]]) -> np.ndarray:
    return to_ndarray([chunk for chunks in partitions for chunk in chunks])


def arrow_stream(
    partitions: Iterable[list[Chunk]], requested_schema: Any = None, expected: Expected = lambda: None
) -> Any:
    """The capsule of an Arrow stream that asks for each partition only when its reader gets there."""
    from colspark.columns.batches import to_reader

    return to_reader(partitions, expected).__arrow_c_stream__(requested_schema)
