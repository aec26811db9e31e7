"""Operators and NumPy's element-wise functions, on its scalars and arrays.

NumPy itself says which dtypes each takes and gives. Wherever it might warn, the row steps aside.
"""

from __future__ import annotations

import operator
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from colspark.columns.shapes import FLOAT, INT, NONE, NumpyScalar
from colspark.compiler.emit import array_ownership
from colspark.compiler.emit.array_ownership import new_array
from colspark.compiler.emit.arrays import Elements
from colspark.compiler.emit.dispatch import apply
from colspark.compiler.emit.emitter import Emitter
from colspark.compiler.emit.patterns import WHOLE, matches
from colspark.compiler.emit.rule_table import Priority, method, rule
from colspark.compiler.ir.operands import Operand, double
from colspark.compiler.model.notes import CHANGES_ROWS, REBINDS_ARRAY
from colspark.compiler.model.values import (
    LOST,
    UNKNOWN,
    Record,
    Value,
    describe,
    element_kind,
    integer,
    is_either_float,
    real,
)
from colspark.compiler.refusals import Unsupported, listed
from colspark.compiler.rules.numpy import elements
from colspark.compiler.rules.numpy.broadcasting import Broadcastable, broadcast, reader, sides_of
from colspark.compiler.rules.numpy.elements import COMPARISONS, dtype_of, letter, scalar
from colspark.compiler.rules.numpy.storage import ARRAY, ARRAY_LIKE, NUMBER, array_of, as_type
from colspark.compiler.rules.numpy.writing import assign

FLOAT64 = NumpyScalar("float64")
OPERAND = (NUMBER, ARRAY_LIKE)
_OPERATORS: dict[str, np.ufunc] = {
    "add": np.add, "sub": np.subtract, "mul": np.multiply, "truediv": np.divide, "floordiv": np.floor_divide,
    "mod": np.mod, "pow": np.power, "lshift": np.left_shift, "rshift": np.right_shift,
    "and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor,
}  # fmt: skip
_UNARY: dict[Any, np.ufunc] = {
    operator.neg: np.negative, operator.pos: np.positive, operator.invert: np.invert,
    operator.abs: np.absolute, abs: np.absolute,
}  # fmt: skip
# The powers that NumPy computes without `pow` when one exponent serves a whole array.
_QUICK_POWERS: dict[float, np.ufunc] = {2: np.square, 0.5: np.sqrt, -1: np.reciprocal}
# Their result is finite only if their operands are.
_SPREADING = (np.add, np.subtract, np.multiply, np.square, np.sqrt)
# It depends on the version of NumPy.
_ROUNDING_INTS_KEEPS_THE_ARRAY = np.round(_ints := np.arange(1)) is _ints


def _promotable(sides: Sequence[Broadcastable]) -> list[Any]:
    """Each operand's dtype, or the class of one of Python's numbers, which yields to NumPy's types."""
    weak = [{INT: int, FLOAT: float}.get(s.type) if isinstance(s, Value) else None for s in sides]
    strong = [np.dtype(dtype_of(s) if isinstance(s, Value) else s.dtype) for s in sides]
    return strong if all(weak) else [cls or dtype for cls, dtype in zip(weak, strong, strict=True)]


def _result_dtype(sides: Sequence[Broadcastable]) -> str:
    return np.result_type(*(d() if isinstance(d, type) else d for d in _promotable(sides))).name


def _resolve(ufunc: np.ufunc, sides: Sequence[Broadcastable]) -> tuple[str, str]:
    """The dtype that the operands are cast to, and that of the result."""
    given = _promotable(sides)
    if ufunc in COMPARISONS and all(np.dtype(dtype).kind in "biu" for dtype in given):
        # Ints compare by their values, whatever their types.
        return "uint64" if all(np.dtype(dtype).kind in "bu" for dtype in given) else "int64", "bool"
    if ufunc.__name__.startswith("logical"):
        return "bool", "bool"
    try:
        *inputs, result = ufunc.resolve_dtypes((*given, None))
    except TypeError:
        inputs = []
    if len(set(inputs)) != 1 or (ufunc is np.power and given[0] == np.dtype(bool)):
        raise Unsupported(
            f"`numpy.{ufunc.__name__}` of {listed(f'`{np.dtype(dtype)}`' for dtype in given)}",
            "it does for numbers of one dtype that NumPy takes",
        )
    return inputs[0].name, result.name


def elementwise(ufunc: np.ufunc, out: Emitter, *values: Value, is_operator: bool = False) -> Value:
    sides = sides_of(out, values)
    dtype, result_dtype = _resolve(ufunc, sides)
    is_scalar = all(isinstance(side, Value) for side in sides)
    is_scalar_operator = is_operator and is_scalar and _has_own_operator(values, dtype)
    write = elements.loop_for(ufunc, dtype)
    if ufunc is np.power and letter(dtype) == "f" and not is_scalar_operator and matches(NUMBER, values[1]):
        if values[1].const in _QUICK_POWERS:
            ufunc, sides = _QUICK_POWERS[values[1].const], sides[:1]
            write = elements.loop_for(ufunc, dtype)
        elif values[1].const is UNKNOWN:
            write = _any_power
    unsigned = [i for i, given in enumerate(_promotable(sides)) if given == np.dtype("uint64")]

    def checked(*operands: Operand) -> Sequence[Operand]:
        for i in unsigned if dtype == "int64" else ():
            elements.signed(out, "uint64", operands[i])
        return operands

    may_warn = letter(dtype) == "f" and ufunc in elements.MAY_WARN
    if not is_scalar:
        spreading = sides if ufunc in _SPREADING else []
        result = broadcast(
            out,
            sides,
            [dtype] * len(sides),
            result_dtype,
            lambda *operands: write(out, dtype, *checked(*operands)),
            spreading if may_warn else None,
        )
        return new_array(out, result)
    operands = checked(*(reader(out, value, dtype)(0) for value in values[: len(sides)]))
    if is_scalar_operator and letter(dtype) in "iu":
        out.step_aside_if(elements.overflows(out, ufunc, dtype, *operands))
    word = write(out, dtype, *operands)
    if may_warn:
        # A NaN, which is how data frames spell a missing value, passes through in silence.
        has_no_nan = elements.float_test(out, "ord", dtype, operands[0], operands[-1])
        out.step_aside_if(out.both(elements.is_not_finite(out, dtype, word), has_no_nan))
    return scalar(result_dtype, word)


def _has_own_operator(scalars: Sequence[Value], dtype: str) -> bool:
    """Scalars have operators of their own, which warn of overflow and take no short cuts.

    NumPy uses its array loops instead after a bool, and where the result's type is that of neither operand.
    """
    return scalars[0].type != NumpyScalar("bool") and any(s.type == NumpyScalar(dtype) for s in scalars)


def _any_power(out: Emitter, dtype: str, base: Operand, exponent: Operand) -> Operand:
    result = elements.loop_for(np.power, dtype)(out, dtype, base, exponent)
    for known, ufunc in _QUICK_POWERS.items():
        is_it = elements.float_test(out, "oeq", dtype, exponent, double(known))
        quick = elements.loop_for(ufunc, dtype)(out, dtype, base)
        result = out.select(is_it, quick, result, element_kind(dtype))
    return result


def _define_operator(function: Any, ufunc: np.ufunc) -> None:
    @rule(function, ARRAY, OPERAND)
    @rule(function, OPERAND, ARRAY)
    @rule(function, NumpyScalar, NUMBER)
    @rule(function, NUMBER, NumpyScalar)
    def write(out: Emitter, a: Value, b: Value, /) -> Value:
        return elementwise(ufunc, out, a, b, is_operator=True)

    @rule(function, FLOAT64, WHOLE, priority=Priority.SPECIAL)
    @rule(function, WHOLE, FLOAT64, priority=Priority.SPECIAL)
    def write_either(out: Emitter, a: Value, b: Value, /) -> Any:
        """Beside a float64, it does not matter whether a float is Python's or NumPy's."""
        if not is_either_float(a.type) and not is_either_float(b.type):
            return NotImplemented
        return write(out, *(scalar("float64", out.share_floats(side).parts[-1]) for side in (a, b)))


def _define_in_place(function: Any, ufunc: np.ufunc) -> None:
    @rule(function, ARRAY, OPERAND)
    def write(out: Emitter, a: Value, b: Value, /) -> Value:
        target = array_of(out, a)
        rebinds = (
            not target.is_writable and isinstance(target, Elements) and array_ownership.is_unseen(out, a)
        )
        if not rebinds:
            array_ownership.require_writable(out, target)
        elif isinstance(a, array_ownership.StateArray):
            # A state may have begun as a row's array.
            out.notes.add(CHANGES_ROWS)
        result = elementwise(ufunc, out, a, b, is_operator=True)
        source = array_of(out, result)
        fits = [length == 1 for length in source.lengths] == [length == 1 for length in target.lengths]
        if not fits or not np.can_cast(source.dtype, target.dtype, "same_kind"):
            raise Unsupported(f"storing {describe(result.type)} in {describe(a.type)}", "`a = a + b` does")
        if not rebinds:
            assign(out, target, source)
            return a
        # The statement rebinds the one name that the old value had. After a call, that name must not be read.
        a.type = LOST
        out.notes.add(REBINDS_ARRAY)
        return new_array(out, as_type(out, source, target.dtype))


def _define_function(ufunc: np.ufunc) -> None:
    if ufunc.nin == 1:
        rule(ufunc, OPERAND)(lambda out, x, /: elementwise(ufunc, out, x))
    else:
        rule(ufunc, OPERAND, OPERAND)(lambda out, a, b, /: elementwise(ufunc, out, a, b))


def _define_unary(function: Any, ufunc: np.ufunc) -> None:
    rule(function, (NumpyScalar, ARRAY))(lambda out, x, /: elementwise(ufunc, out, x, is_operator=True))


for _name, _ufunc in _OPERATORS.items():
    _define_operator(getattr(operator, f"__{_name}__"), _ufunc)
    _define_in_place(getattr(operator, f"__i{_name}__"), _ufunc)
_define_operator(pow, np.power)
for _ufunc, _function in COMPARISONS.items():
    _define_operator(_function, _ufunc)
for _function, _ufunc in _UNARY.items():
    _define_unary(_function, _ufunc)
for _ufunc in dict.fromkeys(ufunc for ufunc, _ in elements.LOOPS):
    _define_function(_ufunc)


@rule(divmod, NumpyScalar, NUMBER)
@rule(divmod, NUMBER, NumpyScalar)
def _divmod(out: Emitter, a: Value, b: Value, /) -> Value:
    return Record([apply(out, function, a, b) for function in (operator.floordiv, operator.mod)])


@rule(np.where, ARRAY, OPERAND, OPERAND)
def _where(out: Emitter, condition: Value, x: Value, y: Value, /) -> Value:
    sides = sides_of(out, [condition, x, y])
    dtype = _result_dtype(sides[1:])
    choose = partial(out.select, kind=element_kind(dtype))
    return new_array(out, broadcast(out, sides, ("bool", dtype, dtype), dtype, choose))


@rule(np.clip, OPERAND, (NUMBER, ARRAY, NONE), (NUMBER, ARRAY, NONE))
@method("clip", (NumpyScalar, ARRAY), (NUMBER, ARRAY, NONE), (NUMBER, ARRAY, NONE))
def _clip(out: Emitter, value: Value, low: Value, high: Value, /) -> Value:
    if low.type == high.type == NONE:
        raise Unsupported("clipping without bounds", "it does with at least one")
    value = _as_numpy(out, value)
    dtype = _result_dtype(sides_of(out, [side for side in (value, low, high) if side.type != NONE]))
    value = apply(out, ("method", "astype"), value, out.text(dtype))
    for ufunc, bound in ((np.maximum, low), (np.minimum, high)):
        value = value if bound.type == NONE else elementwise(ufunc, out, value, bound)
    return value


def _as_numpy(out: Emitter, value: Value) -> Value:
    return scalar(dtype_of(value), value.word) if matches(NUMBER, value) else array_of(out, value).view(out)


@rule(np.round, OPERAND, INT)
@rule(np.around, OPERAND, INT)
@method("round", (NumpyScalar, ARRAY), INT)
def round_to(out: Emitter, value: Value, /, decimals: Value = integer(0)) -> Value:  # noqa: B008
    """NumPy scales, rounds and scales back, so this is not Python's correctly rounded `round`."""
    value, digits = _as_numpy(out, value), out.constant(decimals)
    kind = letter(value.type.dtype)
    # Greater powers of ten are not floats.
    if digits is UNKNOWN or abs(digits) > 22 or kind == "b" or (kind != "f" and digits < 0):
        raise Unsupported(
            f"rounding {describe(value.type)} to this many digits",
            "it does for a constant up to 22, which is negative only for floats",
        )
    if kind != "f":
        is_same = matches(NUMBER, value) or _ROUNDING_INTS_KEEPS_THE_ARRAY
        return value if is_same else apply(out, np.copy, value)
    if digits == 0:
        return elementwise(np.rint, out, value)
    there, back = (np.multiply, np.divide) if digits > 0 else (np.divide, np.multiply)
    scale = real(float(10 ** abs(digits)))
    return elementwise(back, out, elementwise(np.rint, out, elementwise(there, out, value, scale)), scale)
