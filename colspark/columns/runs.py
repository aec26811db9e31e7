"""Offsets, and the runs of bytes or items that they cut."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from colspark.columns.buffers import allocate


def offsets_from(sizes: np.ndarray) -> np.ndarray:
    """The offsets of consecutive runs of these sizes."""
    offsets = np.zeros(len(sizes) + 1, np.int64)
    np.add.accumulate(sizes, dtype=np.int64, out=offsets[1:])
    return offsets


def offsets_of(runs: Sequence[Any]) -> np.ndarray:
    """The offsets of these sized values, laid end to end."""
    try:
        return offsets_from(np.frombuffer(bytes(map(len, runs)), np.uint8))
    except ValueError:
        return offsets_from(np.fromiter(map(len, runs), np.int64, len(runs)))


def bytes_buffers(values: Sequence[bytes]) -> tuple[np.ndarray, ...]:
    return offsets_of(values), np.frombuffer(b"".join(values), np.uint8)


def cut(whole: Any, offsets: np.ndarray) -> list[Any]:
    """The slices of a list, a string or bytes between the offsets."""
    return [whole[start:stop] for start, stop in pairwise(offsets.tolist())]


def terminated(offsets: np.ndarray, data: np.ndarray, byte: int) -> np.ndarray:
    """The runs of bytes, with `byte` after each."""
    first, last, count = int(offsets[0]), int(offsets[-1]), len(offsets) - 1
    is_data, joined = (allocate(last - first + count, dtype) for dtype in (bool, np.uint8))
    ends = offsets[1:] + np.arange(-first, count - first)
    is_data.fill(True)
    is_data[ends] = False
    joined[ends] = byte
    joined[is_data] = data[first:last]
    return joined
