"""Making arrays: from sequences, from text, or filled with one number."""

from __future__ import annotations

import copy
import operator
from typing import Any

import numpy as np

from colspark.columns.shapes import INT, NONE, STR, NumpyScalar
from colspark.compiler.emit.array_ownership import new_array
from colspark.compiler.emit.arrays import Array, Elements, compute, new_matrix
from colspark.compiler.emit.column_reads import ColumnList
from colspark.compiler.emit.dispatch import apply, call_method
from colspark.compiler.emit.emitter import Emitter
from colspark.compiler.emit.iteration import as_expected, gather
from colspark.compiler.emit.patterns import ANY, HostType, matches, record
from colspark.compiler.emit.rule_table import attribute, method, rule
from colspark.compiler.ir.operands import Operand
from colspark.compiler.model import captures
from colspark.compiler.model.values import (
    UNKNOWN,
    CompileTimeType,
    Record,
    SequenceType,
    Value,
    describe,
    element_kind,
    integer,
)
from colspark.compiler.python import objects
from colspark.compiler.refusals import Unsupported
from colspark.compiler.rules.numpy.elements import cast, convert, dtype_of, scalar
from colspark.compiler.rules.numpy.indexing import INDEX
from colspark.compiler.rules.numpy.scalars import to_python
from colspark.compiler.rules.numpy.storage import ARRAY, ARRAY_LIKE, NUMBER, array_of, item_as
from colspark_kernels import parsing

DTYPE = (HostType, STR, NONE)
# A kernel serves longer arrays of any length, rather than being written for each.
MAX_FIXED_LENGTH = 1 << 20


def named_dtype(out: Emitter, value: Value | None) -> str | None:
    if value is None or value.type == NONE:
        return None
    name = value.type.object if isinstance(value.type, HostType) else out.constant(value)
    if isinstance(name, np.dtype) and value.type.ref:
        name = out.fetch(value.type.ref, captures.pin).object.value
    is_class = isinstance(name, type) and (name in (bool, int, float) or issubclass(name, np.generic))
    try:
        dtype = np.dtype(name) if is_class or isinstance(name, str | np.dtype) else None
    except TypeError:
        dtype = None
    if dtype is None or not dtype.isnative or dtype.type is not np.dtype(dtype.name).type:
        raise Unsupported(
            f"{describe(value.type)} as a dtype",
            "`bool`, `int`, `float`, and NumPy's ints, `float32` and `float64` do",
        )
    element_kind(dtype.name)
    return dtype.name


def _copied(out: Emitter, source: Array) -> Array:
    if isinstance(source, Elements):
        return compute(out, source.dtype, source.length, lambda i: source.at(out, i))
    return source.copy(out)


class _Texts(Value):
    """An array of strings, which can only be cut and converted to numbers."""

    def __init__(self, items: Value) -> None:
        super().__init__(CompileTimeType("an array of `str`"))
        self.strings = items


@rule(operator.getitem, _Texts, record("slice"))
def _some_texts(out: Emitter, texts: _Texts, bounds: Value, /) -> Value:
    return _Texts(apply(out, operator.getitem, texts.strings, bounds))


@method("astype", _Texts, (HostType, STR))
def _texts_as_numbers(out: Emitter, texts: _Texts, /, dtype: Value) -> Value:
    return _array(out, texts.strings, dtype)


@rule(np.array, ARRAY_LIKE, DTYPE)
def _array(out: Emitter, source: Value, /, dtype: Value | None = None) -> Value:
    if dtype is None and isinstance(source.type, SequenceType) and source.type.item_type(out) == STR:
        return _Texts(gather(out, source))
    if isinstance(source.type, SequenceType):
        source = as_expected(out, source) or source
    array = array_of(out, source, named_dtype(out, dtype))
    is_view = array.dtype == source.type.dtype if matches(ARRAY, source) else matches(ColumnList, source)
    return new_array(out, _copied(out, array) if is_view else array)


@rule(np.asarray, ARRAY_LIKE, DTYPE)
def _as_array(out: Emitter, source: Value, /, dtype: Value | None = None) -> Value:
    is_same = matches(ARRAY, source) and named_dtype(out, dtype) in (None, source.type.dtype)
    return source if is_same else _array(out, source, dtype)


@rule(np.fromiter, ANY, DTYPE)
def _from_items(out: Emitter, source: Value, /, dtype: Value) -> Value:
    with out.uncaught():
        result = _array(out, gather(out, source), dtype)
    if len(array_of(out, result).lengths) != 1:
        raise out.step_aside()
    return result


@rule(np.copy, ARRAY)
@rule(copy.copy, ARRAY)
@rule(copy.deepcopy, ARRAY)
def _copy(out: Emitter, source: Value, /) -> Value:
    return _array(out, source)


@method("copy", ARRAY)
def _copy_by_rows(out: Emitter, source: Value, /) -> Value:
    array = array_of(out, source)
    return new_array(out, _copied(out, array) if isinstance(array, Elements) else array.copy(out, False))


@method("astype", (NumpyScalar, ARRAY), (HostType, STR))
def _as_type(out: Emitter, source: Value, /, dtype: Value) -> Value:
    if not isinstance(source.type, NumpyScalar):
        return _array(out, source, dtype)
    name = str(named_dtype(out, dtype))
    return scalar(name, cast(out, source.word, source.type.dtype, name))


@attribute("dtype", (NumpyScalar, ARRAY))
def _dtype(out: Emitter, value: Value, /) -> Value:
    return objects.from_constant(out, np.dtype(value.type.dtype))


@rule(np.fromstring, STR, DTYPE, STR, only="with a constant `sep`, for `float32`, `float64` and `int64`")
def _from_text(out: Emitter, text: Value, /, dtype: Value | None = None, *, sep: Value) -> Any:
    """Whatever is not plainly numbers with separators between them is left to NumPy."""
    name, separator = named_dtype(out, dtype) or "float64", out.constant(sep)
    if separator not in (" ", "\t", ",", ", ", ";") or name not in ("float32", "float64", "int64"):
        return NotImplemented
    out.step_aside_if(out.compare("eq", out.run(parsing.is_plain_numbers, *text.parts, writes=False), 0))
    pieces = call_method(out, text, "split", *([out.text(separator[0])] if separator.strip() else []))
    count = pieces.type.length(out, pieces)
    out.step_aside_if(out.compare("eq", count, 0))
    return new_array(
        out, compute(out, name, count, lambda i: item_as(out, pieces.type.item(out, pieces, i), name, True))
    )


def lengths_in(out: Emitter, shape: Value) -> list[Operand]:
    """Those that the code settles are ints."""
    given = shape.items if isinstance(shape, Record) and record("tuple", "list")(shape) else [shape]
    if len(given) not in (1, 2) or not all(matches(INDEX, length) for length in given):
        raise Unsupported("an array of this shape", "one of one or two dimensions does")
    known = [out.constant(length) for length in given]
    return [
        n
        if type(n) is int and n <= MAX_FIXED_LENGTH
        else out.emit("copy", "i64", to_python(out, length).word)
        for n, length in zip(known, given, strict=True)
    ]


def _filled(out: Emitter, lengths: Any, dtype: str, element: Operand, is_transposed: bool = False) -> Array:
    if len(lengths) == 1:
        return compute(out, dtype, lengths[0], lambda _: element)
    matrix = new_matrix(out, dtype, lengths, is_transposed)
    matrix.flat(out).fill(out, lambda _: element)
    return matrix


def _define_filled(function: Any, like: Any, fill: int) -> None:
    # What `empty` makes is there to be written to.
    is_writable = function is np.empty

    @rule(function, ANY, DTYPE)
    def write(out: Emitter, shape: Value, dtype: Value | None = None) -> Value:
        name = named_dtype(out, dtype) or "float64"
        filled = _filled(out, lengths_in(out, shape), name, convert(out, integer(fill), name))
        return new_array(out, filled, is_writable)

    @rule(like, ARRAY_LIKE, DTYPE)
    def write_like(out: Emitter, model: Value, /, dtype: Value | None = None) -> Value:
        array = array_of(out, model)
        name, is_transposed = named_dtype(out, dtype) or array.dtype, getattr(array, "is_transposed", False)
        filled = _filled(out, array.lengths, name, convert(out, integer(fill), name), is_transposed)
        return new_array(out, filled, is_writable)


_define_filled(np.zeros, np.zeros_like, 0)
_define_filled(np.empty, np.empty_like, 0)
_define_filled(np.ones, np.ones_like, 1)


@rule(np.full, ANY, NUMBER, DTYPE)
def _full(out: Emitter, shape: Value, fill_value: Value, dtype: Value | None = None) -> Value:
    name = named_dtype(out, dtype) or dtype_of(fill_value)
    return new_array(out, _filled(out, lengths_in(out, shape), name, convert(out, fill_value, name)))


@rule(np.arange, INT, INT, INT, DTYPE)
def _arange(
    out: Emitter,
    first: Value,
    second: Value | None = None,
    step: Value | None = None,
    /,
    dtype: Value | None = None,
) -> Value:
    name, given = named_dtype(out, dtype) or "int64", [value for value in (first, second, step) if value]
    if name not in ("int64", "float64"):
        raise Unsupported(f"`numpy.arange` of `{name}`", "that of `int64` or `float64` does")
    for value in given:
        # NumPy counts the elements with floats.
        out.step_aside_if(out.compare("ugt", out.add(value.word, 2**40), 2**41))
    with out.uncaught():
        numbers = apply(out, range, *given)
    known = out.constant(Record(given))
    is_known = known is not UNKNOWN and 0 not in known[2:] and len(range(*known)) <= MAX_FIXED_LENGTH
    count = len(range(*known)) if is_known else numbers.type.length(out, numbers)
    return new_array(
        out, compute(out, name, count, lambda i: convert(out, numbers.type.item(out, numbers, i), name))
    )
