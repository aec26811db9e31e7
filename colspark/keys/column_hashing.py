"""The hashes of `hashing`, for a whole column of keys in native code."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from colspark.columns.buffers import allocate, copy_of
from colspark.columns.column import Column
from colspark.columns.gather import NATIVE_TAKE_ROWS, take_array
from colspark.columns.pairs import is_tuple
from colspark.columns.shapes import DATE, NONE, STR, Binary, Set, Union, VariableTuple
from colspark.columns.spans import places_of
from colspark.keys.hashing import NONE_HASH, TUPLE_MULTIPLIER, TUPLE_SEED
from colspark.native import call
from colspark_kernels import hashing, sorting

# Text that is not ASCII is widened to be hashed. This is room enough for most keys.
FIRST_TEXT_BYTES = 1024


def wide_numbers(column: Column) -> np.ndarray:
    """A column of numbers as int64s or float64s."""
    values = column.buffers[0]
    return values if values.itemsize == 8 else copy_of(values, "f8" if values.dtype.kind == "f" else "i8")


def hashes_of(column: Column) -> np.ndarray:
    """`portable_hash` of each key, in a new array."""
    shape = column.shape
    if isinstance(shape, Union) or shape == NONE:
        return _of_options(column, hashes_of, 0)
    if isinstance(shape, VariableTuple):
        own, hashes = column.trimmed(), allocate(column.length, np.int64)
        runs = *own.buffers, hashes_of(*own.children), own.length
        call(hashing.fold_tuples, *runs, TUPLE_SEED, TUPLE_MULTIPLIER, hashes)
        return hashes
    if not is_tuple(shape):
        return worker_hashes_of(column)
    hashes = _filled(column.length, TUPLE_SEED)
    for child in column.children:
        hashes ^= hashes_of(child)
        hashes *= TUPLE_MULTIPLIER
    # Higher bits never reach lower ones, so dropping the top bit once is the same as at every step.
    hashes &= sorting.HIGHEST
    hashes ^= len(column.children)
    return hashes


def worker_hashes_of(column: Column) -> np.ndarray:
    """`worker_hash` of each key, in a new array."""
    if column.shape == DATE and (by_day := _of_few_days(column.buffers[0])) is not None:
        return by_day
    if (plainer := column.shape.hashed_as(column)) is not column:
        return worker_hashes_of(plainer)
    shape, count = column.shape, column.length
    if isinstance(shape, Union) or shape == NONE:
        return _of_options(column, worker_hashes_of, NONE_HASH)
    if is_tuple(shape):
        hashes = _filled(count, hashing.TUPLE_START)
        for child in column.children:
            call(hashing.add_to_tuples, worker_hashes_of(child), count, hashes)
        call(hashing.finish_tuples, len(column.children), count, hashes)
    elif isinstance(shape, VariableTuple):
        own, hashes = column.trimmed(), allocate(count, np.int64)
        call(hashing.hash_tuples, *own.buffers, worker_hashes_of(*own.children), count, hashes)
    elif isinstance(shape, Set):
        own, hashes = column.trimmed(), allocate(count, np.int64)
        call(hashing.hash_frozen_sets, *own.buffers, worker_hashes_of(*own.children), count, hashes)
    elif isinstance(shape, Binary):
        hashes = _of_strings(column)
    else:
        values = wide_numbers(column)
        call(
            hashing.hash_numbers, values, count, values.dtype.kind == "f", hashes := allocate(count, np.int64)
        )
    return hashes


def _of_few_days(days: np.ndarray) -> np.ndarray | None:
    """A date is hashed as bytes are, which takes long. So each day is hashed once, if they recur."""
    if len(days) < NATIVE_TAKE_ROWS:
        return None
    first, last = int(days.min()), int(days.max())
    if last - first > len(days) // 4:
        return None
    each = worker_hashes_of(DATE.hashed_as(Column(DATE, last - first + 1, (np.arange(first, last + 1),))))
    return take_array(each, np.subtract(days, first, out=allocate(len(days), np.int64)))


def _of_strings(column: Column) -> np.ndarray:
    hashes, recent = allocate(column.length, np.int64), np.zeros(4 << hashing.RECENT_BITS, np.int64)
    needed = FIRST_TEXT_BYTES
    while needed:
        space = (np.empty(2 * needed, np.uint8), 2 * needed) if column.shape == STR else (0, 0)
        needed = call(hashing.hash_runs, *places_of(column), column.length, *space, recent, hashes)
    return hashes


def _of_options(column: Column, hash_each: Callable[[Column], np.ndarray], of_none: int) -> np.ndarray:
    hashes = _filled(column.length, of_none)
    for tag, child in enumerate(column.children):
        if child.shape != NONE:
            np.copyto(hashes, hash_each(child), where=column.buffers[0] == tag)
    return hashes


def _filled(count: int, value: int) -> np.ndarray:
    array = allocate(count, np.int64)
    array.fill(value)
    return array
