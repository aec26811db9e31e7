"""The hash index of a captured dict's or set's keys: open addressing over row numbers that count from one."""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np

from colspark import native
from colspark.columns.column import Column, LazyColumn
from colspark.columns.shapes import NumpyScalar, Shape
from colspark.compiler.emit import keys
from colspark.compiler.emit.code import Code, finish, write_exits
from colspark.compiler.emit.column_reads import ColumnPlace
from colspark.compiler.emit.emitter import Emitter
from colspark.compiler.emit.merging import Knowledge
from colspark.compiler.ir.operands import Operand
from colspark.compiler.model import captures, slots, words
from colspark.compiler.model.frame import Frame, Status

_CELL = NumpyScalar("uint32")
# The indexer has no host to ask for more. Hashing borrows a few words for one decimal at a time.
_SCRATCH_BYTES = 4096


def search(
    out: Emitter, hash: Operand, cells: Operand, size: Operand, visit: Callable[[Operand], None]
) -> Operand:
    """Visit each row on the hash's path, and give the address of the empty cell at its end."""
    place = out.variable(out.op("lshr", hash, out.op("sub", 64, out.intrinsic("cttz", "i64", size))))
    with out.loop() as empty:
        cell = out.offset(cells, out.op("and", out.increase(place), out.add(size, -1)), 4)
        number = out.to_word("i32", out.load("i32", cell))
        out.jump_if(out.compare("eq", number, 0), empty)
        visit(out.add(number, -1))
    return cell


@captures.conversion
def index_of(column: Column, _: None) -> Column:
    """The cells for a column of distinct keys. They are filled when a kernel is about to run."""
    size = 1 << (4 * column.length).bit_length()
    return LazyColumn(_CELL, size, lambda: _filled(column, size))


def _filled(column: Column, size: int) -> Column:
    cells = np.zeros(size, np.uint32)
    code = _indexer(column.shape, native.bounds.enabled())
    frame = Frame(code.layout)
    held: list[Any] = []
    frame.set_column(slots.INPUT, column, held)
    frame[slots.TABLE.cells], frame[slots.TABLE.room] = words.hold(cells, held), size
    frame[slots.STOP] = column.length
    frame[slots.TEXTS] = words.hold(np.frombuffer(bytes(code.layout.texts), np.uint8), held)
    frame[slots.CANCEL] = words.hold(np.zeros(1, np.int64), held)
    scratch = words.hold(np.empty(_SCRATCH_BYTES, np.uint8), held)
    frame[slots.SCRATCH.top], frame[slots.SCRATCH.end] = scratch, scratch + _SCRATCH_BYTES
    # The kernel steps aside from a NaN, which no key that it looks up can be.
    while code.entry()(frame.address) == Status.STEP_ASIDE:
        frame[slots.ROW] += 1
    return Column(_CELL, size, (cells,))


@lru_cache(maxsize=64)
def _indexer(shape: Shape, checks_bounds: bool) -> Code:
    out = Emitter(Knowledge([]), checks_bounds)
    row = out.shared(slots.ROW)
    with out.loop() as finished:
        out.jump_if(out.compare("sge", out.get(row), out.argument(slots.STOP)), finished, is_rare=True)
        key = keys.prepare(out, ColumnPlace(shape, slots.INPUT, ()).read(out, out.get(row)))
        cells, size = out.argument(slots.TABLE.cells), out.argument(slots.TABLE.room)
        cell = search(out, key.hash, cells, size, lambda _: None)
        out.increase(row)
        out.store("i32", cell, out.from_word("i32", out.get(row)))
    out.jump(out.done)
    write_exits(out)
    return finish(out)
