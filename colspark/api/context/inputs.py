"""The sources behind `SparkContext`'s readers.

The modules that read files and tables are imported on first use: they bring Arrow's file systems and
formats with them, which a small job should not wait for.
"""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

# Python's pools cannot be imported once the main thread has ended, which may be before the first read.
from colspark.core import thread_pool  # noqa: F401
from colspark.core.settings import Settings
from colspark.io.memory import array_source, list_source, range_source
from colspark.plan.operations import Source

Path = str | os.PathLike[str]


def _slices(count: int) -> int:
    if int(count) < 1:
        raise ValueError(f"The number of partitions must be at least 1, not {count}.")
    return int(count)


def parallelize(data: Iterable[Any], num_slices: int) -> Source:
    slices = _slices(num_slices)
    if isinstance(data, range):
        return range_source(data, slices)
    if (
        isinstance(data, np.ndarray)
        and type(data) in (np.ndarray, np.memmap)
        and (source := array_source(data, slices))
    ):
        return source
    return list_source(data if type(data) is list else list(data), slices)


def from_arrow(data: Any, num_slices: int) -> Source:
    from colspark.io.tables import table_source

    return table_source(data, _slices(num_slices))


def text_file(
    name: Path, min_partitions: int, use_unicode: bool, encoding: str, settings: Settings
) -> Source:
    from colspark.io.text import text_source

    return text_source(name, min_partitions, use_unicode, encoding, settings["colspark.compile"] != "never")


def whole_text_files(path: Path, min_partitions: int, use_unicode: bool, encoding: str) -> Source:
    from colspark.io.whole_files import whole_text_source

    return whole_text_source(path, min_partitions, use_unicode, encoding)


def binary_files(path: Path, min_partitions: int) -> Source:
    from colspark.io.whole_files import binary_files_source

    return binary_files_source(path, min_partitions)


def binary_records(path: Path, record_length: int) -> Source:
    from colspark.io.whole_files import binary_records_source

    return binary_records_source(path, record_length)


def pickle_file(path: Path, min_partitions: int) -> Source:
    from colspark.io.pickle_files import pickle_source

    return pickle_source(path, min_partitions)


def parquet_file(path: Path, min_partitions: int, columns: Sequence[str] | None = None) -> Source:
    from colspark.io.parquet.source import parquet_source

    return parquet_source(path, _slices(min_partitions), columns)


def csv_file(path: Path, min_partitions: int, **options: Any) -> Source:
    from colspark.io.csv.options import CsvOptions
    from colspark.io.csv.source import csv_source

    return csv_source(path, _slices(min_partitions), CsvOptions.of(options))


def json_file(path: Path, min_partitions: int, encoding: str = "utf-8") -> Source:
    from colspark.io.json.source import json_source

    return json_source(path, _slices(min_partitions), encoding)
