"""Taking arrays apart, and assigning to their parts: by position, slice, mask or array of positions."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from colspark.columns.shapes import INT, NONE, Vector
from colspark.compiler.emit import lengths, sequences
from colspark.compiler.emit.array_ownership import new_array, require_writable
from colspark.compiler.emit.arrays import (
    Array,
    Elements,
    Matrix,
    compute,
    fits_registers,
    new_elements,
    new_matrix,
)
from colspark.compiler.emit.dispatch import apply
from colspark.compiler.emit.emitter import Emitter
from colspark.compiler.emit.iteration import for_each, indexed
from colspark.compiler.emit.patterns import ANY, matches, record
from colspark.compiler.emit.rule_table import method, rule
from colspark.compiler.ir.operands import Operand, literal
from colspark.compiler.model.values import Record, Value, describe, none
from colspark.compiler.refusals import Unsupported
from colspark.compiler.rules.containers.lists import slice_bounds
from colspark.compiler.rules.containers.records import constant_slice, position
from colspark.compiler.rules.numpy.elements import letter, scalar, signed
from colspark.compiler.rules.numpy.scalars import NUMPY_INT, to_python
from colspark.compiler.rules.numpy.storage import (
    ARRAY,
    ARRAY_LIKE,
    NUMBER,
    array_of,
    as_type,
    common_length,
    elements_of,
)
from colspark.compiler.rules.numpy.writing import apart_from, as_source, assign

INDEX = (INT, NUMPY_INT)
SLICE = record("slice")


def _position(out: Emitter, index: Value, length: Operand) -> Operand:
    word = to_python(out, index).word
    if isinstance(word, int) and isinstance(length, int):
        if not -length <= word < length:
            raise out.throw(IndexError)
        return word % length
    return position(out, word, length)


def _bounds(out: Emitter, bounds: Any, length: Operand) -> tuple[Operand, Operand, Operand]:
    """The first index, the count and the step. They are ints if the code and the length settle them."""
    if all(bound.type == NONE for bound in bounds.items):
        return 0, length, 1
    known = constant_slice(out, bounds) if isinstance(length, int) else None
    if known is None:
        start, count, step = slice_bounds(out, bounds, length)
        return start, count, 1 if bounds.items[2].type == NONE else step
    taken = range(literal(length) or 0)[known]
    return (taken.start, len(taken), taken.step) if taken else (0, 0, 1)


def _rows(out: Emitter, array: Any, bounds: Value) -> Any:
    start, count, step = _bounds(out, bounds, array.lengths[0])
    if (start, count, step) == (0, array.lengths[0], 1):
        return array
    return (
        array.part(out, start, count, step)
        if isinstance(array, Elements)
        else array.rows(out, start, count, step)
    )


def positions_of(out: Emitter, mask: Elements) -> Elements:
    """Where a vector of bools is true."""
    places, count = new_elements(out, "int64", out.add(mask.length, 1)), out.variable(0)
    with out.count(0, mask.length) as i:
        places.put(out, out.get(count), i)
        out.increase(count, out.to_word("i1", mask.at(out, i)))
    return Elements("int64", out.get(count), places.address)


def _positions(out: Emitter, index: Value, length: Operand) -> Elements:
    """Those that a mask or an array of ints stands for, each within the length."""
    wanted = elements_of(out, index)
    if wanted.dtype == "bool":
        out.step_aside_if(out.compare("ne", wanted.length, length))
        return positions_of(out, wanted)
    if letter(wanted.dtype) == "f":
        raise Unsupported(
            f"indexing an array by an array of `{wanted.dtype}`", "indexing by ints or bools does"
        )
    with out.uncaught():
        return compute(
            out,
            "int64",
            wanted.length,
            lambda i: position(out, signed(out, wanted.dtype, wanted.at(out, i)), length),
        )


def taken(out: Emitter, array: Any, places: Elements) -> Any:
    """A copy of the elements, or the rows, at these positions."""
    if isinstance(array, Elements):
        return compute(out, array.dtype, places.length, lambda i: array.at(out, places.at(out, i)))
    result = new_matrix(out, array.dtype, [places.length, array.lengths[1]])
    with out.count(0, places.length) as i:
        result.row(out, i).assign(out, array.row(out, places.at(out, i)))
    return result


def _narrowed(out: Emitter, array: Array, index: Value) -> tuple[Array, Value | None, bool]:
    """Apply all of an index that only makes a view. Gives what is left of it for the view's first axis, and
    whether the view has been transposed to bring that axis first."""
    parts = index.items if isinstance(index, Record) and index.type.kind == "tuple" else (index,)
    kinds = [
        "number" if matches(INDEX, p) else "slice" if SLICE(p) else "new" if p.type == NONE
        else "array" if matches(ARRAY_LIKE, p) else "other"
        for p in parts
    ]  # fmt: skip
    match array, kinds:
        case _, ["slice"]:
            return _rows(out, array, parts[0]), None, False
        case Matrix() as matrix, ["number"]:
            return matrix.row(out, _position(out, parts[0], matrix.lengths[0])), None, False
        case _, ["number" | "array"]:
            return array, parts[0], False
        case Elements() as vector, ["new"] | ["new", "slice"]:
            return (_rows(out, vector, parts[1]) if parts[1:] else vector).as_row(out), None, False
        case Elements() as vector, ["slice", "new"]:
            return _rows(out, vector, parts[0]).as_row(out).T, None, False
        case Matrix() as matrix, ["number", "number" | "slice" | "array"]:
            return _narrowed(out, matrix.row(out, _position(out, parts[0], matrix.lengths[0])), parts[1])
        case Matrix() as matrix, ["slice" | "array", "number"]:
            return _narrowed(out, matrix.T.row(out, _position(out, parts[1], matrix.lengths[1])), parts[0])
        case Matrix() as matrix, ["slice" | "array", "slice"]:
            return _narrowed(out, _rows(out, matrix.T, parts[1]).T, parts[0])
        case Matrix() as matrix, ["slice", "array"]:
            return _rows(out, matrix, parts[0]).T, parts[1], True
    raise Unsupported(
        f"indexing this array by {describe(index.type)}",
        "indexing by an `int`, a slice, a mask or an array of ints does, and a matrix by two of those",
    )


def _for_cells(out: Emitter, array: Array, index: Value | None) -> tuple[Array, Value | None]:
    """A mask of a matrix's own shape picks from its elements, row after row."""
    if isinstance(array, Matrix) and index and len(getattr(index.type, "lengths", ())) == 2:
        mask: Any = array_of(out, index)
        if mask.dtype == "bool" and array.is_dense and not array.is_transposed:
            for lengths_of_axis in zip(array.lengths, mask.lengths, strict=True):
                out.step_aside_if(out.compare("ne", *lengths_of_axis))
            return array.flat(out), mask.copy(out, False).flat(out).view(out)
    return array, index


@rule(operator.getitem, ARRAY, ANY)
def _item(out: Emitter, value: Value, index: Value, /) -> Value:
    is_lookup = matches((INDEX, ARRAY_LIKE), index)
    view, rest, is_transposed = _narrowed(out, array_of(out, value, is_fixed=not is_lookup), index)
    view, rest = _for_cells(out, view, rest)
    if rest is None:
        return view.view(out)
    if matches(INDEX, rest):
        return _at(out, view, _position(out, rest, view.lengths[0]))
    result = taken(out, view, _positions(out, rest, view.lengths[0]))
    return new_array(out, result.T if is_transposed else result)


@rule(operator.setitem, ARRAY, ANY, (NUMBER, ARRAY_LIKE))
def _set_item(out: Emitter, value: Value, index: Value, item: Value, /) -> Value:
    require_writable(out, array := array_of(out, value))
    view, rest, is_transposed = _narrowed(out, array, index)
    view, rest = _for_cells(out, view, rest)
    source: Any = item
    if not matches(NUMBER, item):
        source = array_of(out, item, None if matches(ARRAY, item) else view.dtype)
        source = apart_from(out, source, view)
    if rest is None:
        assign(out, view, source)
    elif matches(INDEX, rest):
        if source is not item:
            raise Unsupported("assigning an array to one element", "assigning a number does")
        assign(out, _part_at(out, view, _position(out, rest, view.lengths[0])), source)
    elif is_transposed and source is not item:
        raise Unsupported("assigning an array to several chosen columns", "assigning to one at a time does")
    else:
        places = _positions(out, rest, view.lengths[0])
        piece = _pieces(out, view, source, places.length)
        with out.count(0, places.length) as i:
            assign(out, _part_at(out, view, places.at(out, i)), piece(i))
    return none()


def _part_at(out: Emitter, array: Array, index: Operand) -> Elements:
    return array.part(out, index, 1) if isinstance(array, Elements) else array.row(out, index)


def _pieces(out: Emitter, target: Array, source: Any, count: Operand) -> Callable[[Operand], Any]:
    """For each of the places that are assigned to, what it gets."""
    if isinstance(source, Value):
        only = as_source(out, target, source)
        return lambda _: only
    source = as_type(out, as_source(out, target, source), target.dtype)
    if isinstance(target, Matrix) and source.lengths[-1] != 1:
        common_length(out, [target.lengths[1], source.lengths[-1]])
    if len(source.lengths) < len(target.lengths):
        return lambda _: source
    if source.lengths[0] == 1:
        return lambda _: _part_at(out, source, 0)
    out.step_aside_if(out.compare("ne", source.lengths[0], count))
    source = source.in_memory(out) if isinstance(source, Elements) else source
    return lambda i: _part_at(out, source, i)


@method("fill", ARRAY, NUMBER)
def _fill(out: Emitter, value: Value, number: Value, /) -> Value:
    require_writable(out, array := array_of(out, value))
    assign(out, array, number)
    return none()


@rule(np.flatnonzero, ARRAY_LIKE)
def _flat_nonzero(out: Emitter, value: Value, /) -> Value:
    mask = array_of(out, apply(out, np.ravel, value), "bool")
    assert isinstance(mask, Elements)
    return new_array(out, positions_of(out, mask))


@rule(np.nonzero, ARRAY)
@rule(np.where, ARRAY)
@method("nonzero", ARRAY)
def _nonzero(out: Emitter, value: Value, /) -> Value:
    return Record([new_array(out, positions_of(out, elements_of(out, value, "bool")))])


def _at(out: Emitter, array: Array, index: Operand) -> Value:
    if isinstance(array, Matrix):
        return array.row(out, index).view(out)
    return scalar(array.dtype, array.at(out, index))


@rule("items", ARRAY)
def _items(out: Emitter, value: Value, /) -> Value:
    array = array_of(out, value, is_fixed=False)
    length: Any = array.lengths[0]
    if isinstance(value.type, Vector) and fits_registers(length):
        return Record([_at(out, array, i) for i in range(length)])
    cursor = indexed(out, lambda: length, lambda index: _at(out, array, index))
    lengths.expect(out, value, lambda: literal(length))
    return lengths.inherit(out, cursor, value)


@rule(reversed, ARRAY)
def _reversed(out: Emitter, value: Value, /) -> Value:
    backwards = Record([none(), none(), Value(INT, [-1], -1)], "slice")
    return apply(out, iter, _item(out, value, backwards))


@rule(tuple, ARRAY)
def _to_tuple(out: Emitter, value: Value, /) -> Any:
    array = array_of(out, value)
    length: Any = array.lengths[0]
    return Record([_at(out, array, i) for i in range(length)]) if fits_registers(length) else NotImplemented


@method("tolist", ARRAY)
def _to_list(out: Emitter, value: Value, /) -> Value:
    def plain(item: Value) -> Value:
        return _to_list(out, item) if matches(ARRAY, item) else to_python(out, item)

    items = _items(out, value)
    if isinstance(items, Record):
        return sequences.list_of(out, [plain(item) for item in items.items])
    result = sequences.new_list(out)
    for_each(out, items, lambda item: result.type.append(out, result, plain(item)))
    return result


@rule(operator.contains, ARRAY, NUMBER)
def _contains(out: Emitter, array: Value, item: Value, /) -> Value:
    return to_python(out, apply(out, np.any, apply(out, operator.eq, array, item)))
