"""NumPy's scalars where Python's own numbers are wanted: conversions, indexes, ranges, `math` and text."""

from __future__ import annotations

import math
import operator
from typing import Any

import numpy as np

from colspark.columns.shapes import BOOL, INT, STR, Binary, NumpyScalar
from colspark.compiler.emit.dispatch import apply, as_int
from colspark.compiler.emit.emitter import Emitter
from colspark.compiler.emit.patterns import WHOLE, record
from colspark.compiler.emit.rule_table import Priority, method, rule
from colspark.compiler.model.values import Value, boolean, integer, real
from colspark.compiler.rules.containers.lists import INDEXABLE, LIST
from colspark.compiler.rules.numbers import maths
from colspark.compiler.rules.numbers.integers import exact_float
from colspark.compiler.rules.numpy.arithmetic import FLOAT64, round_to
from colspark.compiler.rules.numpy.elements import cast, convert, dtype_of, letter, scalar, signed
from colspark.compiler.rules.numpy.storage import NUMBER

_INT_DTYPES = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
_OF_INTS = (math.isqrt, math.gcd, math.lcm, math.factorial, math.comb)

NUMPY_INT = tuple(map(NumpyScalar, _INT_DTYPES))


@method("item", NumpyScalar)
@method("tolist", NumpyScalar)
def to_python(out: Emitter, value: Value, /) -> Value:
    """Anything but a NumPy scalar stays as it is."""
    if not isinstance(value.type, NumpyScalar):
        return value
    dtype = value.type.dtype
    if letter(dtype) == "f":
        return real(cast(out, value.word, dtype, "float64"))
    return boolean(value.word) if dtype == "bool" else integer(signed(out, dtype, value.word))


@rule(operator.truth, NumpyScalar)
def _truth(out: Emitter, value: Value, /) -> Value:
    return boolean(cast(out, value.word, value.type.dtype, "bool"))


@rule(float, NumpyScalar)
def _to_float(out: Emitter, value: Value, /) -> Value:
    return real(cast(out, value.word, value.type.dtype, "float64"))


@rule(int, NumpyScalar)
@rule(operator.index, NUMPY_INT)
@rule(math.trunc, FLOAT64)
def _to_int(out: Emitter, value: Value, /) -> Value:
    return apply(out, int, as_int(out, to_python(out, value)))


@rule(round, (NUMPY_INT, FLOAT64, NumpyScalar("float32")), INT)
def _round(out: Emitter, number: Value, ndigits: Value | None = None) -> Value:
    return round_to(out, number, ndigits) if ndigits else apply(out, round, to_python(out, number))


@method("is_integer", FLOAT64)
def _is_integer(out: Emitter, value: Value, /) -> Value:
    return apply(out, ("method", "is_integer"), to_python(out, value))


@rule(str, (NUMPY_INT, FLOAT64, NumpyScalar("bool")))
def _to_text(out: Emitter, value: Value, /) -> Value:
    return apply(out, str, to_python(out, value))


@rule(format, (NUMPY_INT, FLOAT64), STR)
def _format(out: Emitter, value: Value, spec: Value | None = None, /) -> Value:
    return apply(out, format, to_python(out, value), spec or out.text(""))


@rule(operator.getitem, (record("tuple", "named", "list"), INDEXABLE, Binary), NUMPY_INT)
def _item(out: Emitter, items: Value, index: Value, /) -> Value:
    """A `Row` is left out, as it takes anything but an int for a name."""
    return apply(out, operator.getitem, items, to_python(out, index))


@rule(operator.setitem, LIST, NUMPY_INT, WHOLE)
def _set_item(out: Emitter, items: Value, index: Value, item: Value, /) -> Value:
    return apply(out, operator.setitem, items, to_python(out, index), item)


def _define_on_python_numbers(function: Any, pattern: Any) -> None:
    @rule(function, rest=pattern, priority=Priority.WIDE)
    def write(out: Emitter, /, *arguments: Value, **keywords: Value) -> Any:
        if not any(isinstance(value.type, NumpyScalar) for value in (*arguments, *keywords.values())):
            return NotImplemented
        named = {name: to_python(out, value) for name, value in keywords.items()}
        return apply(out, function, *(to_python(out, value) for value in arguments), **named)


def _define_rounding(function: Any) -> None:
    @rule(function, NumpyScalar)
    def write(out: Emitter, value: Value, /) -> Value:
        # NumPy's ints get here by way of a float.
        number = as_int(out, to_python(out, value))
        return apply(out, function, exact_float(out, number) if number.type == INT else number)


def _define_constructor(dtype: str) -> None:
    @rule(getattr(np, dtype), NUMBER)
    def write(out: Emitter, value: Value, /) -> Value:
        if letter(dtype) in "iu" and not np.can_cast(dtype_of(value), dtype):
            value = apply(out, int, value)
        return scalar(dtype, convert(out, value, dtype))


_function: Any
for _function in (range, chr, *_OF_INTS):
    _define_on_python_numbers(_function, (INT, BOOL, NUMPY_INT))
for _function in (math.floor, math.ceil):
    _define_rounding(_function)
for _function in maths.OF_FLOATS:
    _define_on_python_numbers(_function, NUMBER)
for _dtype in (*_INT_DTYPES, "float32", "float64", "bool"):
    _define_constructor(_dtype)
