"""A DataFrame as an RDD. Sail computes it into files at once, and tasks read those a batch at a time."""

from __future__ import annotations

import itertools
import shutil
import uuid
import weakref
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa
from pyspark.sql import functions
from pyspark.sql.connect.plan import Repartition, RepartitionByExpression
from pyspark.sql.types import StructType

from colspark.api.rdd.rdd import RDD
from colspark.columns.column import Chunk
from colspark.core.shared import Shared
from colspark.core.thread_pool import ThreadPool
from colspark.io.memory import Encoded, SharedSplit, even_bounds
from colspark.plan.operations import Source
from colspark.sql._bridge import files, from_spark

# Sail's writer deals its batches out to this many files in turn.
_WRITERS_FILES = 4
# Writing a batch takes Sail's thread about twice as long as reading it did.
_WRITING_THREADS = 2
# A file of the spool, and its rows.
SpoolFile = tuple[Path, int]


def to_rdd(connection: Any, frame: Any) -> RDD[Any]:
    spool = _Spool(connection.new_folder(), frame.columns)
    frame = frame.toDF(*[f"c{i}" for i in range(len(spool.names))])
    plan, context = frame._explain_string(), connection.sparkContext
    if "Sort" in plan:
        # Sail would drop a sort whose rows went to a Python function.
        _spool(spool.folder, 0, _in_order(frame, spool.folder / "sorted"))
    else:
        numbered = frame.withColumn("partition", functions.spark_partition_id())
        numbered.mapInArrow(partial(_spool_partition, spool.folder), StructType()).collect()
    partitions = spool.partitions()
    if len(partitions) == 1 and not _has_chosen_partitions(frame._plan):
        (parts,), slices = partitions, context.defaultParallelism
        partitions = [parts[a:b] for a, b in even_bounds(len(parts), min(slices, len(parts)) or 1)]
    splits = [
        SharedSplit(
            Shared(_Partition(spool, [path for path, _ in parts])),
            sum(rows for _, rows in parts),
            sum(path.stat().st_size for path, _ in parts),
        )
        for parts in partitions
    ]
    return context._derived(Source(splits, sum(split.length for split in splits)), (), len(splits))


def _has_chosen_partitions(plan: Any) -> bool:
    """Whether the script has called `repartition` or `coalesce` on the way."""
    while plan is not None and not isinstance(plan, Repartition | RepartitionByExpression):
        plan = plan._child
    return plan is not None


def _spool(folder: Path, partition: int | str, batches: Iterator[pa.RecordBatch]) -> None:
    """A folder for the partition, with a file for each batch that is named by its place and its length."""
    (own := folder / f"partition-{partition}").mkdir()
    writing: deque[Future[int]] = deque()
    with ThreadPool(_WRITING_THREADS) as threads:
        for number, batch in enumerate(filter(len, batches)):
            writing.append(threads.submit(files.write, own / f"{number}-{len(batch)}", batch.schema, [batch]))
            if len(writing) > 2 * _WRITING_THREADS:
                writing.popleft().result()
        for write in writing:
            write.result()


def _spool_partition(folder: Path, batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Sail calls this for each partition. Only its rows can say which it is."""
    first = next(filter(len, batches), None)
    if first is None:
        _spool(folder, f"empty-{uuid.uuid4().hex}", iter(()))
    else:
        rest = (batch.drop_columns("partition") for batch in itertools.chain([first], batches))
        _spool(folder, first["partition"][0].as_py(), rest)
    return iter(())


def _in_order(frame: Any, folder: Path) -> Iterator[pa.RecordBatch]:
    frame.write.format("arrow").save(str(folder))
    waiting = deque(sorted(folder.glob("*.arrow"), key=lambda path: int(path.stem.rpartition("_")[2])))
    with ExitStack() as stack:

        def batches_of_next_file() -> Iterator[pa.RecordBatch]:
            reader = pa.ipc.open_file(stack.enter_context(pa.OSFile(str(waiting.popleft()))))
            return map(reader.get_batch, range(reader.num_record_batches))

        turns = deque(batches_of_next_file() for _ in range(min(_WRITERS_FILES, len(waiting))))
        while turns:
            if (batch := next(turns[0], None)) is not None:
                yield batch
                turns.rotate(-1)
            elif waiting:
                # A full file gives its turn to a new one.
                turns[0] = batches_of_next_file()
            else:
                turns.popleft()
    shutil.rmtree(folder, ignore_errors=True)


class _Spool:
    """The files of one DataFrame, which go when the last RDD that reads them does."""

    def __init__(self, folder: Path, names: list[str]) -> None:
        self.folder, self.names = folder, names
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True).atexit = False

    def partitions(self) -> list[list[SpoolFile]]:
        folders = {own.name.removeprefix("partition-"): own for own in self.folder.glob("partition-*")}
        count = max([1, len(folders), *(int(name) + 1 for name in folders if name.isdigit())])
        return [_parts_in(folders[str(number)]) if str(number) in folders else [] for number in range(count)]


def _parts_in(folder: Path) -> list[SpoolFile]:
    paths = sorted(folder.iterdir(), key=lambda path: int(path.name.partition("-")[0]))
    return [(path, int(path.name.partition("-")[2])) for path in paths]


class _Partition:
    def __init__(self, spool: _Spool, paths: list[Path]) -> None:
        self._spool, self._paths = spool, paths

    def chunks(self) -> Iterator[Chunk]:
        reader = None
        for batch in itertools.chain.from_iterable(map(files.read, self._paths)):
            reader = reader or from_spark.RowMaker(batch.schema, self._spool.names)
            yield from reader.read(batch)

    def __reduce__(self) -> tuple[Any, ...]:
        # An executor on another machine has neither the files nor the client.
        return Encoded(list(self.chunks())).__reduce__()
