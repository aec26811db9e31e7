"""From a path to splits of Parquet files."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from colspark.core.thread_pool import ThreadPool
from colspark.io.listing import list_with_roots
from colspark.io.parquet.fields import TableFile, column_labels, settle_field
from colspark.io.parquet.folders import values_in
from colspark.io.parquet.footers import read_footer
from colspark.io.parquet.scan import FileRange, ParquetSplit
from colspark.io.paths import Location, Path
from colspark.plan.operations import Source

# Spark's `spark.sql.files.maxPartitionBytes`, here of uncompressed data.
MAX_SPLIT_BYTES = 128 << 20
# Each footer in an object store is a wait of tens of milliseconds.
REMOTE_FOOTER_THREADS = 16


class RowGroup(NamedTuple):
    file: int
    number: int
    rows: int
    nbytes: int


def parquet_source(path: Path, min_partitions: int, columns: Sequence[str] | None) -> Source:
    files = _table_files(path)
    labels = column_labels(files)
    if columns is not None:
        names = [columns] if isinstance(columns, str) else list(columns)
        if missing := [name for name in names if name not in labels]:
            raise ValueError(f"{path} has no column {missing[0]!r}; its columns are {labels}.")
        labels = names
    fields = [settle_field(label, files) for label in labels]
    splits = []
    for run in _runs(files, min_partitions):
        ranges = [
            FileRange(
                files[i].location,
                files[i].footer.checksum,
                [group.number for group in groups],
                [in_each_file[i] for in_each_file in fields],
            )
            for i, groups in groupby(run, lambda group: group.file)
        ]
        splits.append(ParquetSplit(ranges, sum(g.rows for g in run), sum(g.nbytes for g in run)))
    return Source(splits, sum(split.length for split in splits))


def _table_files(path: Path) -> list[TableFile]:
    def opened(found: tuple[str, Location]) -> TableFile:
        root, file = found
        with file.named_in_errors(), file.open() as raw:
            return TableFile(file, read_footer(raw), values_in(file.path.removeprefix(root)))

    found = list(list_with_roots(path, subfolders="descend"))
    if all(file.is_local for _, file in found):
        return list(map(opened, found))
    with ThreadPool(REMOTE_FOOTER_THREADS) as pool:
        return list(pool.map(opened, found))


def _runs(files: list[TableFile], min_partitions: int) -> Iterator[list[RowGroup]]:
    """Runs of row groups, across files, of about equal numbers of rows."""
    groups = [
        RowGroup(i, number, group.num_rows, group.total_byte_size)
        for i, file in enumerate(files)
        for number, group in enumerate(file.footer.groups)
        if group.num_rows
    ]
    total = sum(group.rows for group in groups)
    # A multiple of the number asked for, which is that of the cores, so that none idles through a last round.
    least = max(min_partitions, 1)
    count = least * max(-(-sum(group.nbytes for group in groups) // (least * MAX_SPLIT_BYTES)), 1)
    runs: dict[int, list[RowGroup]] = {}
    passed = 0
    for group in groups:
        # A group goes to the run in which its middle row falls.
        runs.setdefault((2 * passed + group.rows) * count // (2 * total), []).append(group)
        passed += group.rows
    yield from runs.values()
