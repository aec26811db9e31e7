"""Bounds checks for tests: with COLSPARK_CHECK_BOUNDS=1, native code may touch only allowed arrays."""

from __future__ import annotations

import contextlib
import heapq
import posix
import weakref
from collections.abc import Iterable, Iterator

import numpy as np

SYMBOL = "bounds.regions"
# Far more than are ever alive at once in a test.
MAX_REGIONS = 1 << 16

# Row 0 is the number of rows in use and the last row that matched; row 1 is the first access that no
# region held, and its size; every other row is a region's start and end.
regions = np.zeros((MAX_REGIONS, 2), np.int64)
regions[0] = 2
_free: list[int] = []
_unused = iter(range(2, MAX_REGIONS))

_NO_CHECK = "define void @check(i64 %address, i64 %size) alwaysinline { ret void }"
_CHECK = f"""
@{SYMBOL} = external global [0 x [2 x i64]]
define i1 @holds(i64 %row, i64 %address, i64 %size) alwaysinline {{
  %start.p = getelementptr [2 x i64], ptr @{SYMBOL}, i64 %row, i64 0
  %end.p = getelementptr [2 x i64], ptr @{SYMBOL}, i64 %row, i64 1
  %start = load volatile i64, ptr %start.p
  %end = load volatile i64, ptr %end.p
  %last = add i64 %address, %size
  %from = icmp sge i64 %address, %start
  %to = icmp sle i64 %last, %end
  %forwards = icmp sgt i64 %size, 0
  %within = and i1 %from, %to
  %held = and i1 %within, %forwards
  ret i1 %held
}}
define void @check(i64 %address, i64 %size) noinline {{
start:
  %recent.p = getelementptr i64, ptr @{SYMBOL}, i64 1
  %recent = load volatile i64, ptr %recent.p
  %again = call i1 @holds(i64 %recent, i64 %address, i64 %size)
  %empty = icmp eq i64 %size, 0
  %fine = or i1 %again, %empty
  br i1 %fine, label %done, label %search
search:
  %row = phi i64 [2, %start], [%next, %advance]
  %held = call i1 @holds(i64 %row, i64 %address, i64 %size)
  br i1 %held, label %found, label %advance
advance:
  %next = add i64 %row, 1
  %used = load volatile i64, ptr @{SYMBOL}
  %more = icmp slt i64 %next, %used
  br i1 %more, label %search, label %fault
found:
  store volatile i64 %row, ptr %recent.p
  ret void
fault:
  %fault.p = getelementptr i64, ptr @{SYMBOL}, i64 2
  %size.p = getelementptr i64, ptr @{SYMBOL}, i64 3
  store volatile i64 %address, ptr %fault.p
  store volatile i64 %size, ptr %size.p
  ret void
done:
  ret void
}}"""


class OutOfBounds(AssertionError):
    """Native code touched memory that it was not given."""


def enabled() -> bool:
    # The dict behind `os.environ`, which is ten times quicker to ask, and this is asked for every buffer.
    return posix.environ.get(b"COLSPARK_CHECK_BOUNDS") == b"1"


def check_definition(checks: bool) -> str:
    """The LLVM function that stands before every access."""
    return _CHECK if checks else _NO_CHECK


def allow(array: np.ndarray, *others: np.ndarray) -> None:
    """Let native code touch `array`, and any others, for as long as `array` lives."""
    if enabled():
        for each in array, *others:
            weakref.finalize(array, _remove, add_region(each))


@contextlib.contextmanager
def checking(arrays: Iterable[np.ndarray]) -> Iterator[None]:
    """Allow `arrays` within the block, and raise after it if an access has missed."""
    rows = [add_region(array) for array in arrays]
    try:
        yield
    finally:
        for row in rows:
            _remove(row)
    verify()


def verify() -> None:
    address, size = regions[1].tolist()
    if size:
        regions[1] = 0
        raise OutOfBounds(f"native code touched {size} bytes at {address:#x}, outside every allowed array")


def add_region(array: np.ndarray) -> int:
    """Allow `array` until the row that this returns is removed."""
    try:
        row = heapq.heappop(_free)
    except IndexError:
        row = next(_unused)
    start = array.ctypes.data
    regions[row] = start, start + array.nbytes
    while regions[0, 0] <= row:
        regions[0, 0] = row + 1
    return row


def _remove(row: int) -> None:
    regions[row, 1] = 0
    heapq.heappush(_free, row)
