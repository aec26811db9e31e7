"""The quick way through a kernel, for engines that call a udf again and again with a few thousand rows.

Such a call takes the kernel some ten microseconds, and making its columns and buffers ten times that. So a
`ShortCall` keeps one frame and one set of buffers, puts Arrow's addresses straight into the frame, and copies
the result out. It declines whatever is unusual, and the caller then goes the general way.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from colspark import native
from colspark.columns.arrow_buffers import validity_of
from colspark.columns.arrow_columns import ColumnsToArrow
from colspark.columns.arrow_in import to_column
from colspark.columns.arrow_out import to_array
from colspark.columns.column import DATA, ENDS, Column
from colspark.columns.reshape import options_of
from colspark.columns.shapes import BOOL, FLOAT, INT, NONE, STR, Shape, Union
from colspark.compiler.model import slots
from colspark.dataframes.map_kernel import MapKernel
from colspark.runtime.frame import KernelFrame
from colspark.runtime.host import Host
from colspark.runtime.output_buffers import OutputBuffers

# With more rows, copying the result costs more than all that is saved.
MAX_ROWS = 16384

# Puts an array of so many rows in the frame. What it returns must be kept until the kernel is done.
Feeder = Callable[[pa.Array, int], Any]

# The types whose first buffer holds numbers or offsets, with their dtypes and those that kernels read.
_PLAIN = {
    pa.int64(): (np.int64, np.int64),
    pa.int32(): (np.int32, np.int64),
    pa.float64(): (np.float64, np.float64),
    pa.float32(): (np.float32, np.float64),
    pa.large_string(): (np.int64, np.int64),
    pa.string(): (np.int32, np.int64),
}
_TO_ARROW = ColumnsToArrow()


def suits(kernel: MapKernel) -> bool:
    output = kernel.program.kernel.sink_plan.output
    assert output is not None
    is_flat = {*options_of(output.shape)} <= {NONE, BOOL, INT, FLOAT, STR}
    return is_flat and not (output.borrowed or kernel.program.kernel.is_idle or native.bounds.enabled())


class ShortCall:
    """It serves one thread at a time, and arrays of the types that it was made for."""

    def __init__(self, kernel: MapKernel, types: Sequence[pa.DataType]) -> None:
        self._frame = frame = KernelFrame(kernel.program, Host())
        self._buffers = OutputBuffers(frame)
        self._buffers.begin(MAX_ROWS)
        frame.borrow_from(self)
        shapes = kernel.input_shape.children
        self._inputs = [
            (kind, NONE in options_of(shapes[i]), _feeder(frame, i, kind, shapes[i]))
            for i, kind in enumerate(types)
        ]
        # What the frame points into.
        self._held: list[Any] = []
        levels = map(slots.Filled, range(len(self._buffers.output.levels)))
        self._filled = [frame.layout.slots[slot] for slot in levels if slot in frame.layout.slots]
        # Makes an array on the buffers' memory, of `_length` rows.
        self._view: Callable[[], pa.Array]
        self._length = 0

    def take(self, columns: Sequence[Any]) -> int:
        """Make them the input and give their length; or zero, if they are not what it was made for."""
        length = 0
        for array, (kind, may_have_nulls, feed) in zip(columns, self._inputs):  # noqa: B905
            if type(array) is pa.ChunkedArray and array.num_chunks == 1:
                array = array.chunk(0)
            if not isinstance(array, pa.Array) or not kind.equals(array.type):
                return 0
            rows = len(array)
            if (
                not 0 < rows <= MAX_ROWS
                or length not in (0, rows)
                or (not may_have_nulls and array.null_count)
            ):
                return 0
            length = rows
            self._held += array, feed(array, rows)
        return length

    def release(self) -> None:
        self._held.clear()

    def run(self, length: int) -> pa.Array | None:
        """The results, or None if some row steps aside."""
        frame = self._frame
        for index in self._filled:
            frame.words[index] = 0
        row = 0
        while row < length:
            row, emitted = frame.run(row, length)
            if emitted is not None:
                return None
        if length != self._length:
            self._view, self._length = _viewer(self._buffers.whole_room(length)), length
        return pa.concat_arrays([self._view()])

    def grant(self, frame: KernelFrame, request: int, detail: int, amount: int) -> bool:
        self._length = 0
        return self._buffers.grant(frame, request, detail, amount)


def _viewer(column: Column) -> Callable[[], pa.Array]:
    shape = column.shape
    if shape in (INT, FLOAT):
        array = to_array(column)
        return lambda: array
    if isinstance(shape, Union) and shape.options[0] == NONE and len(shape.options) == 2:
        # The kernel leaves blanks under its nulls, and its tags can stand for their validity.
        return lambda: _TO_ARROW.convert(column.children[1], column.buffers[0])
    return lambda: to_array(column)


def _feeder(frame: KernelFrame, number: int, kind: pa.DataType, shape: Shape) -> Feeder:
    words = frame.words
    own = {
        (slot.path[1:], slot.buffer): index
        for index, slot in frame.layout.column_words
        if slot.root == slots.INPUT and slot.path[0] == number
    }

    def feed_any(array: pa.Array, length: int) -> Any:
        column = to_column(array, shape)
        for (path, buffer), index in own.items():
            part = column.at(path)
            found = None if buffer is None else part.for_kernel(buffer)
            words[index] = part.length if buffer is None else 0 if found is None else native.address_of(found)
        return column

    if kind not in _PLAIN:
        return feed_any
    path = (1,) if isinstance(shape, Union) else ()
    # The frame's last word is spare, and takes the addresses that the kernel has no use for.
    first, data, ends = (own.get((path, buffer), -1) for buffer in (0, DATA, ENDS))
    tags = own.get(((), 0)) if path else None
    dtype, wide = _PLAIN[kind]
    is_text = options_of(shape)[-1] == STR
    widened = np.empty(MAX_ROWS + 1, wide) if dtype is not wide else None
    no_nulls = np.ones(MAX_ROWS, np.uint8)
    no_nulls_address = native.address_of(no_nulls)
    if widened is not None:
        words[first] = native.address_of(widened)
        words[ends] = native.address_of(widened) + 8

    def feed_plain(array: pa.Array, length: int) -> Any:
        buffers = array.buffers()
        if widened is None:
            words[first] = address = buffers[1].address + 8 * array.offset
            words[ends] = address + 8
        else:
            count = length + is_text
            widened[:count] = np.frombuffer(buffers[1], dtype, count, 4 * array.offset)
        if is_text:
            words[data] = 0 if buffers[2] is None else buffers[2].address
        if tags is None:
            return None
        valid = validity_of(array) if array.null_count else no_nulls
        words[tags] = no_nulls_address if valid is no_nulls else native.address_of(valid)
        return valid

    return feed_plain
