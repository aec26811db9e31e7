"""The hashes of `hashing`, for a whole column of keys in native code."""

from __future__ import annotations

import numpy as np

from colspark.columns.buffers import allocate, copy_of
from colspark.columns.column import Column
from colspark.columns.shapes import BYTES, DATE, DATETIME, NONE, STR, Struct, Union
from colspark.keys.hashing import TUPLE_MULTIPLIER, TUPLE_SEED
from colspark.native import call
from colspark_kernels import hashing, sorting


def wide_numbers(column: Column) -> np.ndarray:
    """A column of numbers as int64s or float64s."""
    values = column.buffers[0]
    return values if values.itemsize == 8 else copy_of(values, "f8" if values.dtype.kind == "f" else "i8")


def hashes_of(column: Column) -> np.ndarray:
    """`portable_hash` of each key, in a new array."""
    shape, count = column.shape, column.length
    hashes = allocate(count, np.int64)
    if isinstance(shape, Struct):
        hashes.fill(TUPLE_SEED)
        for child in column.children:
            hashes ^= hashes_of(child)
            hashes *= TUPLE_MULTIPLIER
        # Higher bits never reach lower ones, so dropping the top bit once is the same as at every step.
        hashes &= sorting.HIGHEST
        hashes ^= len(shape.items)
    elif isinstance(shape, Union) or shape == NONE:
        hashes.fill(0)
        for tag, child in enumerate(column.children):
            if child.shape != NONE:
                np.copyto(hashes, hashes_of(child), where=column.buffers[0] == tag)
    elif shape == STR and not _is_ascii(column):
        space = allocate(4 * int(np.diff(column.buffers[0]).max()) + 8, np.uint8)
        call(hashing.hash_texts, *column.buffers, count, space, hashes)
    elif shape in (STR, BYTES):
        call(hashing.hash_runs, *column.buffers, count, hashes)
    elif shape in (DATE, DATETIME):
        call(hashing.hash_dates, column.buffers[0], count, shape == DATETIME, np.zeros(2, np.int64), hashes)
    else:
        values = wide_numbers(column)
        call(hashing.hash_numbers, values, count, values.dtype.kind == "f", hashes)
    return hashes


def _is_ascii(column: Column) -> bool:
    offsets, data = column.buffers
    return bool(data[offsets[0] : offsets[-1]].max(initial=0) < 0x80)
