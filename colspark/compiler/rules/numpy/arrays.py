"""Making arrays, and taking them apart."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from colspark.columns.shapes import BOOL, INT, NONE, STR, NumpyScalar, Vector
from colspark.compiler.emit import sequences
from colspark.compiler.emit.column_reads import store_element
from colspark.compiler.emit.dispatch import apply
from colspark.compiler.emit.emitter import Emitter
from colspark.compiler.emit.iteration import as_expected, for_each, indexed
from colspark.compiler.emit.patterns import ANY, HostType, matches, record
from colspark.compiler.emit.rule_table import attribute, method, rule
from colspark.compiler.ir.operands import Operand, literal
from colspark.compiler.model.values import (
    REGISTER_VECTOR_WIDTH,
    UNKNOWN,
    Record,
    SequenceType,
    Value,
    describe,
    element_kind,
    integer,
)
from colspark.compiler.refusals import Unsupported
from colspark.compiler.rules.containers.records import position
from colspark.compiler.rules.numpy.elements import cast, convert, dtype_of, scalar
from colspark.compiler.rules.numpy.scalars import NUMPY_INT, to_python
from colspark.compiler.rules.numpy.storage import (
    NUMBER,
    REDUCIBLE,
    VECTOR,
    VECTOR_LIKE,
    Elements,
    Matrix,
    allocate,
    compute,
    element_address,
    elements_of,
    listed,
    new_vector,
)

ARRAY = (VECTOR, Matrix)
INDEX = (INT, NUMPY_INT)
DTYPE = (HostType, STR, NONE)
# A longer array is better made once, outside the function, than for each row.
MAX_MADE_WIDTH = 1 << 20


def _named_dtype(out: Emitter, value: Value | None) -> str | None:
    if value is None or value.type == NONE:
        return None
    name = value.type.object if isinstance(value.type, HostType) else out.constant(value)
    is_class = isinstance(name, type) and (name in (bool, int, float) or issubclass(name, np.generic))
    try:
        dtype = np.dtype(name) if is_class or isinstance(name, str) else None
    except TypeError:
        dtype = None
    if dtype is None or not dtype.isnative or dtype.type is not np.dtype(dtype.name).type:
        raise Unsupported(
            f"{describe(value.type)} as a dtype",
            "`bool`, `int`, `float`, and NumPy's ints, `float32` and `float64` do",
        )
    element_kind(dtype.name)
    return dtype.name


def _copied(out: Emitter, source: Elements) -> Value:
    return new_vector(out, compute(out, source.dtype, source.length, lambda i: source.at(out, i)))


@rule(np.array, REDUCIBLE, DTYPE)
def _array(out: Emitter, source: Value, /, dtype: Value | None = None) -> Value:
    if isinstance(source, Record) and not source.items:
        raise Unsupported("an empty array", "one of at least one element does")
    if isinstance(source.type, SequenceType):
        source = as_expected(out, source) or source
    elements = elements_of(out, source, dtype=_named_dtype(out, dtype))
    is_new = isinstance(source, Record) or elements.dtype != source.type.dtype
    return new_vector(out, elements) if is_new else _copied(out, elements)


@rule(np.asarray, REDUCIBLE, DTYPE)
def _as_array(out: Emitter, source: Value, /, dtype: Value | None = None) -> Value:
    is_same = matches(VECTOR, source) and _named_dtype(out, dtype) in (None, source.type.dtype)
    return source if is_same else _array(out, source, dtype)


@rule(np.copy, VECTOR)
@method("copy", VECTOR)
@method("flatten", VECTOR)
def _copy(out: Emitter, source: Value, /) -> Value:
    return _array(out, source)


@method("astype", (NumpyScalar, VECTOR), (HostType, STR))
def _as_type(out: Emitter, source: Value, /, dtype: Value) -> Value:
    if not isinstance(source.type, NumpyScalar):
        return _array(out, source, dtype)
    name = str(_named_dtype(out, dtype))
    return scalar(name, cast(out, source.word, source.type.dtype, name))


def _filled(out: Emitter, width: Any, dtype: str, fill: Value) -> Value:
    if isinstance(width, tuple) and len(width) == 1:
        (width,) = width
    if type(width) is not int or not 0 < width <= MAX_MADE_WIDTH:
        raise Unsupported(
            "making an array of this shape", "one dimension of a constant or captured length does"
        )
    element = convert(out, fill, dtype)
    return new_vector(out, compute(out, dtype, width, lambda _: element))


def _define_filled(function: Any, like: Any, fill: int) -> None:
    @rule(function, ANY, DTYPE)
    def write(out: Emitter, shape: Value, dtype: Value | None = None) -> Value:
        return _filled(out, out.constant(shape), _named_dtype(out, dtype) or "float64", integer(fill))

    @rule(like, VECTOR, DTYPE)
    def write_like(out: Emitter, model: Value, /, dtype: Value | None = None) -> Value:
        width = elements_of(out, model).length
        return _filled(out, width, _named_dtype(out, dtype) or model.type.dtype, integer(fill))


_define_filled(np.zeros, np.zeros_like, 0)
_define_filled(np.ones, np.ones_like, 1)


@rule(np.full, ANY, NUMBER, DTYPE)
def _full(out: Emitter, shape: Value, fill_value: Value, dtype: Value | None = None) -> Value:
    return _filled(out, out.constant(shape), _named_dtype(out, dtype) or dtype_of(fill_value), fill_value)


@rule(np.concatenate, record("tuple", "list"))
@rule(np.hstack, record("tuple", "list"))
def _concatenate(out: Emitter, arrays: Record, /) -> Value:
    if not arrays.items or not all(matches(VECTOR_LIKE, item) for item in arrays.items):
        raise Unsupported("concatenating these values", "concatenating arrays of one dimension does")
    pieces = [elements_of(out, item) for item in arrays.items]
    dtype = np.result_type(*(piece.dtype for piece in pieces)).name
    pieces, width = [piece.astype(out, dtype) for piece in pieces], sum(piece.length for piece in pieces)
    if width <= REGISTER_VECTOR_WIDTH:
        return new_vector(out, listed(out, dtype, [x for piece in pieces for x in piece.registers]))
    address, start = allocate(out, dtype, width), 0
    for piece in pieces:
        with out.count(0, piece.length) as i:
            store_element(
                out, dtype, element_address(out, dtype, address, out.add(i, start)), piece.at(out, i)
            )
        start += piece.length
    return new_vector(out, Elements(dtype, width, address))


@rule(np.append, VECTOR_LIKE, (VECTOR_LIKE, NUMBER))
def _append(out: Emitter, array: Value, more: Value, /) -> Value:
    return _concatenate(out, Record([array, Record([more]) if matches(NUMBER, more) else more]))


@rule(len, ARRAY)
@attribute("size", VECTOR)
def _length(out: Emitter, array: Value, /) -> Value:
    return integer(array.type.width if isinstance(array.type, Vector) else array.type.buffer(out)[1])


@attribute("shape", ARRAY)
def _shape(out: Emitter, array: Value, /) -> Record:
    return Record([_length(out, array), *([integer(array.type.width)] if matches(Matrix, array) else [])])


@attribute("ndim", ARRAY)
def _dimensions(out: Emitter, array: Value, /) -> Value:
    return integer(len(_shape(out, array).items))


@attribute("T", VECTOR)
def _transposed(out: Emitter, array: Value, /) -> Value:
    return Value(array.type, array.parts)


def _at(out: Emitter, array: Value, index: Operand) -> Value:
    if isinstance(array.type, Matrix):
        return array.type.row(out, index)
    return scalar(array.type.dtype, elements_of(out, array, is_fixed=False).at(out, index))


@rule(operator.getitem, ARRAY, (INDEX, BOOL))
def _item(out: Emitter, array: Value, index: Value, /) -> Value:
    if index.type == BOOL:
        raise Unsupported("indexing an array by a `bool`", "indexing by an `int` does")
    word, length = to_python(out, index).word, _length(out, array).word
    if (known := literal(word)) is not None and isinstance(length, int):
        if not -length <= known < length:
            raise out.throw(IndexError)
        return _at(out, array, known % length)
    return _at(out, array, position(out, word, length))


@rule(operator.getitem, Matrix, record("tuple"), only="for a row's number, and then a column's or a slice")
def _cell(out: Emitter, matrix: Value, indexes: Record, /) -> Any:
    if len(indexes.items) != 2 or not matches(INDEX, indexes.items[0]):
        return NotImplemented
    return apply(out, operator.getitem, _item(out, matrix, indexes.items[0]), indexes.items[1])


@rule(operator.getitem, VECTOR, record("slice"))
def _part(out: Emitter, array: Value, bounds: Record, /) -> Value:
    known, source = out.constant(Record(bounds.items)), elements_of(out, array)
    if known is UNKNOWN or not all(isinstance(bound, int | None) for bound in known) or known[2] == 0:
        raise Unsupported(
            "a slice of an array whose bounds are not constant", "one with constant or captured bounds does"
        )
    taken = range(source.length)[slice(*known)]
    if not taken:
        raise Unsupported("an empty slice of an array", "one of at least one element does")
    if source.registers:
        return listed(out, source.dtype, [source.registers[i] for i in taken]).view(out)
    start = element_address(out, source.dtype, source.address, taken.start)
    part = Elements(source.dtype, len(taken), start)
    if taken.step == 1:
        return part.view(out)
    return compute(out, part.dtype, part.length, lambda i: part.at(out, out.op("mul", i, taken.step))).view(
        out
    )


@rule(operator.getitem, VECTOR, (VECTOR, record("list")))
def _take(out: Emitter, array: Value, indexes: Value, /) -> Value:
    source, wanted = elements_of(out, array, is_fixed=False), elements_of(out, indexes)
    if "int" not in wanted.dtype:
        raise Unsupported(
            f"indexing an array by an array of `{wanted.dtype}`", "indexing by an array of ints does"
        )

    def element(i: Operand) -> Operand:
        index = to_python(out, scalar(wanted.dtype, wanted.at(out, i)))
        return source.at(out, position(out, index.word, source.length))

    return new_vector(out, compute(out, source.dtype, wanted.length, element))


@rule("items", ARRAY)
def _items(out: Emitter, array: Value, /) -> Value:
    length = _length(out, array).word
    if isinstance(length, int) and length <= REGISTER_VECTOR_WIDTH:
        return Record([_at(out, array, i) for i in range(length)])
    return indexed(out, lambda: length, lambda index: _at(out, array, index))


@rule(tuple, Vector)
def _to_tuple(out: Emitter, array: Value, /) -> Any:
    return _items(out, array) if array.type.width <= REGISTER_VECTOR_WIDTH else NotImplemented


@method("tolist", VECTOR)
def _to_list(out: Emitter, array: Value, /) -> Value:
    items = _items(out, array)
    if isinstance(items, Record):
        return sequences.list_of(out, [to_python(out, item) for item in items.items])
    result = sequences.new_list(out)
    for_each(out, items, lambda item: result.type.append(out, result, to_python(out, item)))
    return result


@rule(operator.contains, VECTOR, NUMBER)
def _contains(out: Emitter, array: Value, item: Value, /) -> Value:
    return to_python(out, apply(out, np.any, apply(out, operator.eq, array, item)))
