"""The shapes of arrays: reading them, changing them, and joining arrays together."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np

from colspark.columns.shapes import INT
from colspark.compiler.emit.array_ownership import new_array
from colspark.compiler.emit.arrays import (
    Array,
    Elements,
    Matrix,
    dense_at,
    fits_registers,
    listed,
    new_elements,
    new_matrix,
    plus,
)
from colspark.compiler.emit.dispatch import apply
from colspark.compiler.emit.emitter import Emitter
from colspark.compiler.emit.iteration import for_each
from colspark.compiler.emit.patterns import ANY, matches, record, sequence
from colspark.compiler.emit.rule_table import attribute, method, rule
from colspark.compiler.model.notes import COPIES_A_VIEW
from colspark.compiler.model.values import Record, Value, integer, none
from colspark.compiler.refusals import Unsupported
from colspark.compiler.rules.numpy.arrays import lengths_in
from colspark.compiler.rules.numpy.storage import (
    ARRAY,
    ARRAY_LIKE,
    NUMBER,
    array_of,
    as_type,
    common_length,
    raveled,
)

PIECES = (record("tuple", "list"), sequence("list", "tuple"))


@attribute("shape", ARRAY)
def _shape(out: Emitter, value: Value, /) -> Record:
    return Record([integer(length) for length in array_of(out, value, is_fixed=False).lengths])


@rule(len, ARRAY)
def _length(out: Emitter, value: Value, /) -> Value:
    return _shape(out, value).items[0]


@attribute("ndim", ARRAY)
def _dimensions(out: Emitter, value: Value, /) -> Value:
    return integer(len(_shape(out, value).items))


@attribute("size", ARRAY)
def _size(out: Emitter, value: Value, /) -> Value:
    array = array_of(out, value, is_fixed=False)
    return integer(array.size(out) if isinstance(array, Matrix) else array.length)


@attribute("T", ARRAY)
@method("transpose", ARRAY)
@rule(np.transpose, ARRAY)
def _transposed(out: Emitter, value: Value, /) -> Value:
    array = array_of(out, value)
    return (array.T if isinstance(array, Matrix) else array).view(out)


def _as_view(out: Emitter, original: Array, result: Array) -> Value:
    """NumPy makes a view where the strides allow it, which is sure only for elements that lie in order."""
    is_view = (
        original.step == 1
        if isinstance(original, Elements)
        else original.is_dense and not original.is_transposed
    )
    if original.is_writable and not is_view:
        out.notes.add(COPIES_A_VIEW)
    return replace(result, is_writable=original.is_writable and is_view).view(out)


@rule(np.ravel, ARRAY_LIKE)
@method("ravel", ARRAY)
def _ravel(out: Emitter, value: Value, /) -> Value:
    array = array_of(out, value)
    return _as_view(out, array, raveled(out, array).dense(out) if array.is_writable else raveled(out, array))


@method("flatten", ARRAY)
def _flatten(out: Emitter, value: Value, /) -> Value:
    return apply(out, np.copy, raveled(out, array_of(out, value)).view(out))


@rule(np.reshape, ARRAY_LIKE, ANY, INT)
@method("reshape", ARRAY, ANY, INT)
def _reshape(out: Emitter, value: Value, shape: Value, columns: Value | None = None, /) -> Value:
    lengths: list[Any] = lengths_in(out, Record([shape, columns]) if columns else shape)
    array = array_of(out, value)
    elements = raveled(out, array).dense(out)
    if lengths.count(-1) == 1:
        (other,) = [length for length in lengths if length != -1] or [1]
        out.step_aside_if(out.compare("sle", other, 0))
        if isinstance(other, int) and isinstance(elements.length, int):
            rest: Any = elements.length // max(other, 1)
        else:
            rest = out.divide("udiv", elements.length, other)
        lengths[lengths.index(-1)] = rest
    for length in lengths:
        out.step_aside_if(out.compare("ugt", length, 2**31))
    size = out.op("mul", *lengths) if len(lengths) == 2 else lengths[0]
    out.step_aside_if(out.compare("ne", size, elements.length))
    if any(isinstance(length, int) and length < 0 for length in lengths):
        raise out.step_aside()
    return _as_view(out, array, dense_at(elements.dtype, elements.address, lengths))


def _joined(out: Emitter, given: Sequence[Any], is_transposed: bool = False) -> Any:
    """End to end, or one under another."""
    if len({type(piece) for piece in given}) != 1:
        raise out.throw(ValueError)
    dtype = np.result_type(*(piece.dtype for piece in given)).name
    pieces = [as_type(out, piece, dtype) for piece in given]
    starts: list[Any] = [0]
    for piece in pieces:
        starts.append(plus(out, starts[-1], piece.lengths[0]))
    if isinstance(pieces[0], Matrix):
        width = common_length(out, [piece.lengths[1] for piece in pieces])
        matrix = new_matrix(out, dtype, [starts[-1], width], is_transposed)
        for start, piece in zip(starts, pieces, strict=False):
            matrix.rows(out, start, piece.lengths[0]).assign(out, piece)
        return matrix
    if fits_registers(starts[-1]):
        return listed(out, dtype, [piece.at(out, i) for piece in pieces for i in range(piece.length)])
    result = new_elements(out, dtype, starts[-1])
    for start, piece in zip(starts, pieces, strict=False):
        result.part(out, start, piece.length).assign(out, piece)
    return result


def _joined_items(out: Emitter, items: Value, prepare: Any) -> Array:
    """As `_joined`, for a number of pieces that is not fixed."""
    out.step_aside_if(out.compare("eq", items.type.length(out, items), 0))
    firsts: list[Any] = []
    total = out.variable(0)

    def measure(item: Value) -> Value:
        firsts.append(prepare(item))
        out.increase(total, firsts[-1].lengths[0])
        return none()

    for_each(out, items, lambda item: out.cases(item, measure))
    if len({(type(piece), piece.dtype, _is_by_columns([piece])) for piece in firsts}) != 1 or _is_by_columns(
        firsts
    ):
        raise Unsupported("joining these arrays", "joining arrays of one dtype, stored row by row, does")
    first = prepare(items.type.item(out, items, 0)) if isinstance(firsts[0], Matrix) else firsts[0]
    lengths, position = [out.get(total), *first.lengths[1:]], out.variable(0)
    result: Any = (
        new_matrix(out, first.dtype, lengths) if lengths[1:] else new_elements(out, first.dtype, lengths[0])
    )

    def put(item: Value) -> Value:
        piece = prepare(item)
        start = out.increase(position, piece.lengths[0])
        if isinstance(piece, Matrix):
            common_length(out, [piece.lengths[1], lengths[1]])
            result.rows(out, start, piece.lengths[0]).assign(out, piece)
        else:
            result.part(out, start, piece.length).assign(out, piece)
        return none()

    for_each(out, items, lambda item: out.cases(item, put))
    return result


def _is_by_columns(pieces: Sequence[Array]) -> bool:
    """A result is stored by columns if all its pieces that have both rows and columns are."""
    return {p.is_transposed for p in pieces if isinstance(p, Matrix) and 1 not in p.lengths} == {True}


def _check_order(out: Emitter, pieces: Sequence[Array]) -> None:
    """Step aside if the pieces that decide the order all turn out to have one row or one column."""
    matrices = [piece for piece in pieces if isinstance(piece, Matrix) and 1 not in piece.lengths]
    if any(matrix.is_transposed for matrix in matrices):
        deciding = [matrix for matrix in matrices if not matrix.is_transposed] or matrices
        are_thin = [out.either(*(out.compare("eq", n, 1) for n in matrix.lengths)) for matrix in deciding]
        out.step_aside_if(reduce(out.both, are_thin))


def _join(out: Emitter, items: Value, prepare: Any, axis: Any = 0) -> Value:
    if not isinstance(items, Record):
        if axis != 0:
            raise Unsupported("joining any number of arrays along this axis", "joining a fixed number does")
        return new_array(out, _joined_items(out, items, prepare))
    pieces = [prepare(item) for item in items.items]
    if not pieces or type(axis) is not int or not -len(pieces[0].lengths) <= axis < len(pieces[0].lengths):
        raise out.step_aside()
    _check_order(out, pieces)
    if axis % len(pieces[0].lengths) == 0 or not all(isinstance(piece, Matrix) for piece in pieces):
        return new_array(out, _joined(out, pieces, _is_by_columns(pieces)))
    return new_array(out, _joined(out, [piece.T for piece in pieces], not _is_by_columns(pieces)).T)


def _at_least_a_vector(out: Emitter, value: Value) -> Array:
    return array_of(out, Record([value]) if matches(NUMBER, value) else value)


@rule(np.concatenate, PIECES, INT)
def _concatenate(out: Emitter, items: Value, /, axis: Value | None = None) -> Value:
    return _join(out, items, lambda item: array_of(out, item), out.constant(axis) if axis else 0)


@rule(np.hstack, record("tuple", "list"))
def _side_by_side(out: Emitter, items: Value, /) -> Value:
    return _join(out, items, lambda item: _at_least_a_vector(out, item), -1)


@rule(np.vstack, PIECES)
def _one_under_another(out: Emitter, items: Value, /) -> Value:
    def as_rows(item: Value) -> Matrix:
        array = _at_least_a_vector(out, item)
        return array.as_row(out) if isinstance(array, Elements) else array

    return _join(out, items, as_rows)


@rule(np.stack, PIECES)
def _stack(out: Emitter, items: Value, /) -> Value:
    result = apply(out, np.array, items)
    if not isinstance(array_of(out, result), Matrix):
        raise Unsupported("stacking numbers", "stacking vectors does")
    return result


@rule(np.column_stack, record("tuple", "list"))
def _as_columns(out: Emitter, items: Value, /) -> Value:
    def as_column(item: Value) -> Matrix:
        array = _at_least_a_vector(out, item)
        return array.as_row(out).T if isinstance(array, Elements) else array

    return _join(out, items, as_column, 1)


@rule(np.append, ARRAY_LIKE, (ARRAY_LIKE, NUMBER))
def _append(out: Emitter, array: Value, more: Value, /) -> Value:
    return _join(out, Record([array, more]), lambda item: raveled(out, _at_least_a_vector(out, item)))
