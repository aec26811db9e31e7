"""Calls a kernel again and again, noting each row that it steps aside from and going on with the next.

Returning to Python costs several microseconds, and more when threads compete for the GIL. Where the outputs
of odd rows can be put in place afterwards, this lets CPython do them all in one go.
"""

from __future__ import annotations

from functools import cache
from typing import Any

from colspark import native

_TEXT = """
define i64 @entry(ptr %kernel, ptr %frame, ptr %row, ptr %filled, i64 %gap, ptr %notes, i64 %room) {
start:
  br label %again
again:
  %count = phi i64 [0, %start], [%more, %note]
  %status = call i64 %kernel(ptr %frame)
  %is_done = icmp eq i64 %status, 0
  br i1 %is_done, label %done, label %note
note:
  %at = load i64, ptr %row
  %position = load i64, ptr %filled
  %first = getelementptr [2 x i64], ptr %notes, i64 %count, i64 0
  %second = getelementptr [2 x i64], ptr %notes, i64 %count, i64 1
  store i64 %at, ptr %first
  store i64 %position, ptr %second
  %next = add i64 %at, 1
  store i64 %next, ptr %row
  %after = add i64 %position, %gap
  store i64 %after, ptr %filled
  %more = add i64 %count, 1
  %is_full = icmp eq i64 %more, %room
  br i1 %is_full, label %done, label %again
done:
  %noted = phi i64 [%count, %again], [%more, %note]
  ret i64 %noted
}"""


@cache
def run_past_odd_rows() -> Any:
    """A function `(kernel, frame, row, filled, gap, notes, room)`, which returns the number of notes.

    `row` and `filled` are the addresses of the frame's row and of its count of outputs. For each odd row, up
    to `room` of them, it writes those two numbers to `notes`, and leaves `gap` outputs free.
    """
    return native.load(_TEXT, parameters=7)
