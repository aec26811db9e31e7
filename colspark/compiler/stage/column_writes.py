"""Appends values to output columns.

Buffers that grow together form a level: the rows are level zero, and the items of each list column and the
bytes of each string column are a level of their own. No write checks anything but room, so a row that steps
aside leaves nothing half written.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from colspark.columns import shapes
from colspark.columns.reshape import unify
from colspark.columns.shapes import (
    BOOL,
    NONE,
    Array,
    Binary,
    Dict,
    List,
    NumpyScalar,
    Scalar,
    Set,
    Shape,
    Struct,
    Union,
    Vector,
)
from colspark.columns.types.parsed_json import ParsedJson
from colspark.compiler.emit import parsed_json
from colspark.compiler.emit.arrays import array_in, bytes_of, dense_at, fits_registers, plus
from colspark.compiler.emit.column_reads import store_element
from colspark.compiler.emit.emitter import Emitter
from colspark.compiler.emit.hashed import items_in
from colspark.compiler.emit.iteration import for_each
from colspark.compiler.ir.graph import Variable
from colspark.compiler.ir.operands import Operand
from colspark.compiler.ir.operations import Effect
from colspark.compiler.model import slots
from colspark.compiler.model.frame import Request
from colspark.compiler.model.slots import ColumnPath
from colspark.compiler.model.values import Value, assemble, none
from colspark.compiler.stage.storing import shape_for
from colspark_kernels.text import copy_run


@dataclass(frozen=True, eq=False)
class Buffer:
    path: ColumnPath
    # Which of its column's buffers it is.
    index: int
    dtype: str
    width: int = 1
    # Offsets have one more element than their level, and start with a zero.
    is_offsets: bool = False


@dataclass
class Output:
    shape: Shape
    # The output columns that are input columns as they stand, by the paths of each.
    borrowed: dict[ColumnPath, ColumnPath] = field(default_factory=dict)
    levels: list[list[Buffer]] = field(default_factory=lambda: [[]])
    # The level of the items or bytes of each list or string column.
    inner: dict[ColumnPath, int] = field(default_factory=dict)

    def plan(self, shape: Shape, path: ColumnPath = (), level: int = 0) -> None:
        if path in self.borrowed:
            return
        own, shape = self.levels[level], shapes.carried_as(shape)
        match shape:
            case Scalar(dtype=dtype) | NumpyScalar(dtype=dtype):
                own.append(Buffer(path, 0, dtype, math.prod(shape.dimensions)))
            case Vector(dtype=dtype, width=width):
                own.append(Buffer(path, 0, dtype, width))
            case Union():
                own.append(Buffer(path, 0, "uint8"))
            case Binary() | List() | Set() | Dict() | Array():
                own.append(Buffer(path, 0, "int64", is_offsets=True))
                level = self.inner[path] = len(self.levels)
                self.levels.append([] if isinstance(shape, List | Set | Dict) else [Buffer(path, 1, "uint8")])
        for i, child in enumerate(shape.children):
            self.plan(child, (*path, i), level)

    def borrow(self, out: Emitter, value: Any, shape: Shape, path: ColumnPath = ()) -> None:
        """Find the parts of a row that need no writing, when each input row gives one output row."""
        source, _ = out.whole_columns.get(id(value), (None, None))
        if source is not None and shape_for(out, value.type) == shape:
            self.borrowed[path] = source
        elif isinstance(shape, Struct) and hasattr(value, "items"):
            for i, (item, child) in enumerate(zip(value.items, shape.items, strict=True)):
                self.borrow(out, item, child, (*path, i))


class ColumnWriter:
    def __init__(self, out: Emitter, output: Output, effect: Effect) -> None:
        """`effect` is that of writing a fixed-size part of a row."""
        self.out = out
        self.output = output
        self.effect = effect

    def filled(self, level: int) -> Variable:
        return self.out.shared(slots.Filled(level))

    def room(self, level: int) -> Variable:
        return self.out.shared(slots.Room(level))

    def variables(self, level: int) -> list[Variable]:
        buffers = [self.out.shared(slots.OutputBuffer(b.path, b.index)) for b in self.output.levels[level]]
        return [self.filled(level), self.room(level), *buffers]

    def append(self, value: Value) -> None:
        """There must be room for one more row."""
        out = self.out
        row = out.get(self.filled(0))
        self._write(value, self.output.shape, (), row, self.effect)
        out.set(self.filled(0), out.add(row, 1))

    def _address(self, path: ColumnPath, index: int, position: Operand, size: int) -> Operand:
        return self.out.offset(self.out.get(self.out.shared(slots.OutputBuffer(path, index))), position, size)

    def _reserve(self, level: int, count: Operand) -> Operand:
        out = self.out
        needed = out.add(out.get(self.filled(level)), count)
        with out.when(out.compare("sgt", needed, out.get(self.room(level))), is_rare=True):
            # The answer may end a batch of large rows early, by taking away the room for more.
            out.ask(
                Request.GROW_OUTPUT, needed, [*self.variables(level), self.filled(0), self.room(0)], level
            )
        return out.increase(self.filled(level), count)

    def _write(self, value: Any, shape: Shape, path: ColumnPath, row: Operand, effect: Effect) -> None:
        """With None for a value, the row is a blank one."""
        out = self.out
        if path in self.output.borrowed:
            return
        if hasattr(value, "options"):

            def write(option: Value) -> Value:
                # Never tentative, as each option's arm writes to the same places.
                self._write(option, shape, path, row, Effect.WRITE)
                return none()

            out.cases(value, write)
            return
        if value and isinstance(value.type, parsed_json.Parsed) and not isinstance(shape, Union):
            parsed_json.check_ready(value.type, shape)
        if isinstance(shape, ParsedJson):
            value, shape = value and parsed_json.text_at(out, value.word), shapes.BYTES
        if not shapes.kernels_can_read(shape):
            value, shape = value and assemble(value.type.inner, iter(value.parts)), shapes.carried_as(shape)
        match shape:
            case Scalar(words=words) if value and words > 1:
                address = self._address(path, 0, row, 8 * words)
                for i, word in enumerate(out.convert(value, shape).parts):
                    out.store("i64", out.add(address, 8 * i), word, effect)
            case Scalar(dtype=dtype) | NumpyScalar(dtype=dtype) if value:
                dtype = "bool" if shape == BOOL else dtype
                store_element(
                    out, dtype, self._address(path, 0, row, np.dtype(dtype).itemsize), value.word, effect
                )
            case Vector(dtype=dtype, width=width) if value:
                size = np.dtype(dtype).itemsize
                address = self._address(path, 0, row, size * width)
                source: Any = array_in(value)
                if not fits_registers(width):
                    dense_at(dtype, address, [width]).assign(out, source)
                else:
                    for i in range(width):
                        store_element(out, dtype, out.add(address, size * i), source.at(out, i), effect)
            case Struct(items=items):
                for i, item in enumerate(items):
                    self._write(value and value.items[i], item, (*path, i), row, effect)
            case Union(options=options):
                own = shape_for(out, value.type) if value else options[0]
                tag = next(i for i, option in enumerate(options) if unify(option, own) == option)
                store_element(out, "uint8", self._address(path, 0, row, 1), tag)
                for i, option in enumerate(options):
                    self._write(value if i == tag else None, option, (*path, i), row, Effect.WRITE)
            case Binary() | List() | Set() | Dict() | Array():
                level = self.output.inner[path]
                if value and isinstance(shape, Binary):
                    start = self._reserve(level, value.parts[1])
                    out.run(copy_run, self._address(path, 1, start, 1), *value.parts)
                elif value and isinstance(shape, Array):
                    self._write_array(value, shape, path)
                elif value and isinstance(shape, List | Set | Dict) and shape.item != NONE:
                    item = shape.item
                    for_each(
                        out,
                        value if isinstance(shape, List) else items_in(out, value),
                        lambda v: self._write(v, item, (*path, 0), self._reserve(level, 1), Effect.WRITE),
                    )
                out.store("i64", self._address(path, 0, out.add(row, 1), 8), out.get(self.filled(level)))

    def _write_array(self, value: Value, shape: Array, path: ColumnPath) -> None:
        out = self.out
        source: Any = array_in(value)
        size = plus(out, bytes_of(out, source), shape.header_bytes)
        run = self._address(path, 1, self._reserve(self.output.inner[path], size), 1)
        for i, length in enumerate(source.lengths if shape.header_bytes else ()):
            out.store("i64", out.add(run, 8 * i), length)
        elements = out.add(run, shape.header_bytes)
        dense_at(shape.dtype, elements, source.lengths, shape.is_transposed).assign(out, source)
