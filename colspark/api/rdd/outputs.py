"""What stands behind `RDD`'s savers, and its exits to Arrow, pandas and NumPy.

As in `inputs`, modules that need Arrow are imported on first use.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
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
    from colspark.io.output.folder import OutputFolder

# Starts a job over all the partitions of the RDD.
Submit = Callable[[Consume], "JobFuture"]

# How long stopped tasks get to let go of their files; short enough for Ctrl-C to feel prompt.
SETTLE_SECONDS = 0.5


@dataclass(frozen=True)
class Destination:
    path: Path
    mode: str
    partitions: int


@contextmanager
def _saving(destination: Destination, suffix: str) -> Iterator[OutputFolder]:
    """The folder, for the caller to fill and commit. After a failure, nothing of this save is left."""
    from colspark.io.output.modes import claim_folder

    folder = claim_folder(destination.path, destination.mode, destination.partitions, suffix)
    try:
        yield folder
    except BaseException:
        folder.abort()
        raise


def _run(submit: Submit, writer: Consume) -> list[Any]:
    job = submit(writer)
    try:
        return job.wait()
    finally:
        job.settled.wait(SETTLE_SECONDS)


def save_text(submit: Submit, destination: Destination, compression: str | None) -> None:
    """Save rows that have been through `row_functions.as_line`."""
    from colspark.io.compression import codec_and_suffix
    from colspark.io.text_writer import TextWriter

    codec, suffix = codec_and_suffix(compression)
    with _saving(destination, suffix) as folder:
        folder.commit(_run(submit, TextWriter(folder, codec)))


def save_pickle(submit: Submit, destination: Destination) -> None:
    from colspark.io.pickle_files import PickleWriter

    with _saving(destination, "") as folder:
        folder.commit(_run(submit, PickleWriter(folder)))


def save_parquet(
    submit: Submit,
    destination: Destination,
    schema: Any,
    compression: str | None,
    keys: Sequence[str],
    expected: Expected,
) -> None:
    from colspark.columns.batches import record_type
    from colspark.io.parquet.writer import ParquetWriter

    with _saving(destination, ".parquet") as folder:
        writer = ParquetWriter(folder, record_type(schema), compression or "none", keys)
        writer.finish(_run(submit, writer), expected)


def save_csv(
    submit: Submit,
    destination: Destination,
    schema: Any,
    compression: str | None,
    header: bool,
    sep: str,
    null_value: str,
    expected: Expected,
) -> None:
    from colspark.columns.batches import record_type
    from colspark.io.compression import codec_and_suffix
    from colspark.io.csv.writer import CsvWriter

    codec, suffix = codec_and_suffix(compression)
    with _saving(destination, f".csv{suffix}") as folder:
        writer = CsvWriter(folder, record_type(schema), codec, header, sep, null_value)
        writer.finish(_run(submit, writer), expected)


def save_json(submit: Submit, destination: Destination, compression: str | None) -> None:
    from colspark.io.compression import codec_and_suffix
    from colspark.io.json.writer import JsonWriter

    codec, suffix = codec_and_suffix(compression)
    with _saving(destination, f".json{suffix}") as folder:
        writer = JsonWriter(folder, codec)
        writer.finish(_run(submit, writer))


def to_arrow(
    partitions: Iterable[list[Chunk]], schema: Any = None, expected: Expected = lambda: None
) -> pa.Table:
    from colspark.columns.batches import to_table

    return to_table(partitions, schema, expected)


def to_pandas(
    partitions: Iterable[list[Chunk]], schema: Any = None, expected: Expected = lambda: None
) -> pd.DataFrame:
    from colspark.columns.pandas_out import to_frame

    return to_frame(to_arrow(partitions, schema, expected))


def to_numpy(partitions: Iterable[list[Chunk]]) -> np.ndarray:
    return to_ndarray([chunk for chunks in partitions for chunk in chunks])


def arrow_stream(
    partitions: Iterable[list[Chunk]], requested_schema: Any = None, expected: Expected = lambda: None
) -> Any:
    """The capsule of an Arrow stream that asks for each partition only when its reader gets there."""
    from colspark.columns.batches import to_reader

    return to_reader(partitions, expected).__arrow_c_stream__(requested_schema)
