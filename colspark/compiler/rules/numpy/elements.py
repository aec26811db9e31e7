"""NumPy's functions on single elements, and the casts between its types.

An int of any width is held in a word, extended by its own signedness.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from colspark.columns.shapes import BOOL, FLOAT, INT, NumpyScalar
from colspark.compiler.emit.dispatch import apply
from colspark.compiler.emit.emitter import Emitter
from colspark.compiler.ir.operands import FALSE, TRUE, Operand, double, zero
from colspark.compiler.model.values import INT_MAX, Value, element_kind, integer
from colspark.compiler.refusals import Unsupported
from colspark.compiler.rules.numbers import floats, integers
from colspark.compiler.rules.numbers.floats import INFINITY, ONE, ZERO

# The dtype that an array gives each of Python's numbers.
DEFAULT_DTYPES: dict[Any, str] = {BOOL: "bool", INT: "int64", FLOAT: "float64"}
COMPARISONS: dict[np.ufunc, Any] = {
    np.less: operator.lt, np.less_equal: operator.le, np.equal: operator.eq,
    np.not_equal: operator.ne, np.greater: operator.gt, np.greater_equal: operator.ge,
}  # fmt: skip
# By ufunc and by the letter of its operands' kind: what writes it, given the emitter, dtype and operands.
LOOPS: dict[tuple[np.ufunc, str], Callable[..., Operand]] = {}
# The functions of floats that may warn, which they do only with a result that is not finite.
MAY_WARN: set[np.ufunc] = set()


def letter(dtype: str) -> str:
    """ "b", "i", "u" or "f"."""
    return np.dtype(dtype).kind


def scalar(dtype: str, operand: Operand) -> Value:
    return Value(NumpyScalar(dtype), [operand])


def dtype_of(value: Value) -> str:
    return str(DEFAULT_DTYPES.get(value.type) or value.type.dtype)


def float_test(out: Emitter, predicate: str, dtype: str, a: Operand, b: Operand) -> Operand:
    return out.compare_floats(predicate, a, b, element_kind(dtype))


def magnitude_test(predicate: str, out: Emitter, dtype: str, x: Operand) -> Operand:
    """How a float's magnitude compares with infinity."""
    return float_test(out, predicate, dtype, out.intrinsic("fabs", element_kind(dtype), x), INFINITY)


is_not_finite = partial(magnitude_test, "ueq")


def wrap(out: Emitter, dtype: str, word: Operand) -> Operand:
    """The low bits of a word, as an int of this dtype."""
    spare = 64 - 8 * np.dtype(dtype).itemsize
    shift = "ashr" if letter(dtype) == "i" else "lshr"
    return out.op(shift, out.op("shl", word, spare), spare) if spare else word


def fitted(out: Emitter, dtype: str, word: Operand) -> Operand:
    """A signed word as an int of this dtype, stepping aside if it is out of range."""
    if dtype != "int64":
        info = np.iinfo(dtype)
        out.step_aside_if(integers.outside(out, word, info.min, min(info.max, INT_MAX)))
    return word


def signed(out: Emitter, dtype: str, x: Operand) -> Operand:
    """An int element as a signed word."""
    return fitted(out, dtype, x) if dtype == "uint64" else x


def cast(out: Emitter, x: Operand, source: str, target: str) -> Operand:
    """As `astype`."""
    old, new = element_kind(source), element_kind(target)
    if source == target:
        return x
    if target == "bool":
        return out.compare("ne", x, 0) if old == "i64" else float_test(out, "une", source, x, ZERO)
    if letter(source) != "f":
        if new == "i64":
            return wrap(out, target, out.to_word(old, x))
        return out.cast("sitofp" if letter(source) == "i" else "uitofp", old, x, new)
    if new == "i64":
        return fitted(out, target, floats.to_int(out, cast(out, x, source, "float64")).word)
    if new == "double":
        return out.cast("fpext", old, x, new)
    narrow = out.cast("fptrunc", old, x, new)
    out.step_aside_if(out.both(is_not_finite(out, target, narrow), floats.is_finite(out, x)))
    return narrow


def convert(out: Emitter, value: Value, dtype: str) -> Operand:
    """A number as an element. One of Python's ints has to fit, and becomes a float by way of a double."""
    if value.type == INT and letter(dtype) in "iu":
        return fitted(out, dtype, value.word)
    if value.type == INT and letter(dtype) == "f":
        value = apply(out, float, value)
    return cast(out, value.word, dtype_of(value), dtype)


def loop_for(ufunc: np.ufunc, dtype: str) -> Callable[..., Operand]:
    if (ufunc, letter(dtype)) not in LOOPS:
        raise Unsupported(
            f"`numpy.{ufunc.__name__}` of `{dtype}`", "it does for another dtype, from `astype`"
        )
    return LOOPS[ufunc, letter(dtype)]


def _loop(ufunc: np.ufunc, letters: str, write: Callable[..., Operand], may_warn: bool = False) -> None:
    LOOPS.update({(ufunc, kind): write for kind in letters})
    if may_warn:
        MAY_WARN.add(ufunc)


def _instruction(name: str, out: Emitter, dtype: str, *operands: Operand) -> Operand:
    result = out.emit(name, element_kind(dtype), *operands)
    return wrap(out, dtype, result) if letter(dtype) in "iu" else result


def _intrinsic(name: str, out: Emitter, dtype: str, *operands: Operand) -> Operand:
    return out.intrinsic(name, element_kind(dtype), *operands)


def _library(name: str, out: Emitter, dtype: str, *operands: Operand) -> Operand:
    return out.libm(name + "f" * (dtype == "float32"), *operands, kind=element_kind(dtype))


def _square(out: Emitter, dtype: str, x: Operand) -> Operand:
    return LOOPS[np.multiply, letter(dtype)](out, dtype, x, x)


def _compare(function: Any, out: Emitter, dtype: str, a: Operand, b: Operand) -> Operand:
    if letter(dtype) == "f":
        return float_test(out, floats.PREDICATES[function], dtype, a, b)
    predicate = integers.PREDICATES[function]
    predicate = predicate if letter(dtype) == "i" else predicate.replace("s", "u")
    return out.compare(predicate, a, b, element_kind(dtype))


def _as_python_ints(function: Any, out: Emitter, dtype: str, a: Operand, b: Operand) -> Operand:
    """NumPy agrees with Python wherever that raises nothing and its result fits."""
    x, y = integer(signed(out, dtype, a)), integer(signed(out, dtype, b))
    if function is operator.pow:
        out.step_aside_if(integers.compare(out, operator.lt, y.word, 0))
    with out.uncaught():
        return fitted(out, dtype, apply(out, function, x, y).word)


def _shift_left(out: Emitter, dtype: str, a: Operand, b: Operand) -> Operand:
    out.step_aside_if(integers.outside(out, b, 0, 8 * np.dtype(dtype).itemsize - 1))
    return _instruction("shl", out, dtype, a, out.op("and", b, 63))


def _shift_right(out: Emitter, dtype: str, a: Operand, b: Operand) -> Operand:
    return out.op("ashr" if letter(dtype) == "i" else "lshr", a, out.intrinsic("umin", "i64", b, 63))


def _floor_divide(part: int, out: Emitter, dtype: str, a: Operand, b: Operand) -> Operand:
    results = floats.floor_divide(out, cast(out, a, dtype, "float64"), cast(out, b, dtype, "float64"))
    if dtype == "float32" and part == 0:
        # Beyond this, float32's own rounding can reach the next whole number.
        size = out.intrinsic("fabs", "double", results[0])
        out.step_aside_if(out.compare_floats("ogt", size, double(2.0**20)))
    return cast(out, results[part], "float64", dtype)


def _extreme(beats: Any, out: Emitter, dtype: str, a: Operand, b: Operand) -> Operand:
    kind, wins = element_kind(dtype), _compare(beats, out, dtype, a, b)
    if letter(dtype) == "f":
        # Which of two zeros wins depends on the instructions that NumPy was built with.
        differ = out.compare("ne", out.to_word(kind, a), out.to_word(kind, b))
        out.step_aside_if(out.both(float_test(out, "oeq", dtype, a, b), differ))
        wins = out.either(wins, float_test(out, "uno", dtype, a, a))
    return out.select(wins, a, b, kind)


def _sign(out: Emitter, dtype: str, x: Operand) -> Operand:
    kind = element_kind(dtype)
    one, minus_one = (ONE, double(-1.0)) if letter(dtype) == "f" else (1, -1)
    result = out.select(_compare(operator.eq, out, dtype, x, zero(kind)), zero(kind), x, kind)
    result = out.select(_compare(operator.lt, out, dtype, x, zero(kind)), minus_one, result, kind)
    return out.select(_compare(operator.gt, out, dtype, x, zero(kind)), one, result, kind)


def _magnitude(out: Emitter, dtype: str, x: Operand) -> Operand:
    return out.intrinsic("smax", "i64", x, _instruction("sub", out, dtype, 0, x))


def _logical(name: str, out: Emitter, dtype: str, a: Operand, b: Operand) -> Operand:
    return _instruction(name, out, "bool", cast(out, a, dtype, "bool"), cast(out, b, dtype, "bool"))


def _itself(out: Emitter, dtype: str, x: Operand) -> Operand:
    return x


def _define_loops() -> None:
    ufunc: np.ufunc
    for ufunc, name in ((np.add, "add"), (np.subtract, "sub"), (np.multiply, "mul")):
        _loop(ufunc, "iu", partial(_instruction, name))
        _loop(ufunc, "f", partial(_instruction, "f" + name), may_warn=True)
    _loop(np.add, "b", partial(_instruction, "or"))
    _loop(np.multiply, "b", partial(_instruction, "and"))
    _loop(np.divide, "f", partial(_instruction, "fdiv"), may_warn=True)
    _loop(np.reciprocal, "f", lambda out, dtype, x: _instruction("fdiv", out, dtype, ONE, x), may_warn=True)
    _loop(np.square, "iuf", _square, may_warn=True)
    _loop(np.sqrt, "f", partial(_intrinsic, "sqrt"), may_warn=True)
    for part, (ufunc, function) in enumerate([(np.floor_divide, operator.floordiv), (np.mod, operator.mod)]):
        _loop(ufunc, "iu", partial(_as_python_ints, function))
        _loop(ufunc, "f", partial(_floor_divide, part), may_warn=True)
    _loop(np.power, "iu", partial(_as_python_ints, operator.pow))
    _loop(np.power, "f", partial(_library, "pow"), may_warn=True)
    names = "exp exp2 expm1 log log2 log10 log1p cbrt hypot sin cos tan sinh cosh tanh"
    for name in (names + " arcsin arccos arctan arctan2 arcsinh arccosh arctanh").split():
        _loop(getattr(np, name), "f", partial(_library, name.replace("arc", "a")), may_warn=True)
    for name in ("floor", "ceil", "trunc", "rint", "fabs"):
        _loop(getattr(np, name), "f", partial(_intrinsic, name))
        _loop(getattr(np, name), "biu", _itself)
    for ufunc in (np.radians, np.deg2rad):
        _loop(ufunc, "f", partial(_scale, np.pi / 180), may_warn=True)
    for ufunc in (np.degrees, np.rad2deg):
        _loop(ufunc, "f", partial(_scale, 180 / np.pi), may_warn=True)
    for name in ("and", "or", "xor"):
        _loop(getattr(np, "bitwise_" + name), "biu", partial(_instruction, name))
        _loop(getattr(np, "logical_" + name), "biuf", partial(_logical, name))
    for ufunc, function in COMPARISONS.items():
        _loop(ufunc, "biuf", partial(_compare, function))
    _loop(np.logical_not, "biuf", lambda out, dtype, x: out.negate(cast(out, x, dtype, "bool")))
    _loop(np.invert, "b", lambda out, dtype, x: out.negate(x))
    _loop(np.invert, "iu", lambda out, dtype, x: _instruction("xor", out, dtype, x, -1))
    _loop(np.left_shift, "iu", _shift_left)
    _loop(np.right_shift, "iu", _shift_right)
    _loop(np.maximum, "biuf", partial(_extreme, operator.gt))
    _loop(np.minimum, "biuf", partial(_extreme, operator.lt))
    _loop(np.sign, "iuf", _sign)
    _loop(np.positive, "iuf", _itself)
    _loop(np.negative, "f", partial(_instruction, "fneg"))
    _loop(np.negative, "iu", lambda out, dtype, x: _instruction("sub", out, dtype, 0, x))
    _loop(np.absolute, "f", partial(_intrinsic, "fabs"))
    _loop(np.absolute, "bu", _itself)
    _loop(np.absolute, "i", _magnitude)
    _loop(np.isnan, "f", lambda out, dtype, x: float_test(out, "uno", dtype, x, x))
    _loop(np.isinf, "f", partial(magnitude_test, "oeq"))
    _loop(np.isfinite, "f", partial(magnitude_test, "olt"))
    for ufunc, answer in ((np.isnan, FALSE), (np.isinf, FALSE), (np.isfinite, TRUE)):
        _loop(ufunc, "biu", lambda *_, answer=answer: answer)


def _scale(factor: float, out: Emitter, dtype: str, x: Operand) -> Operand:
    if dtype != "float64":
        raise Unsupported(f"converting an angle of `{dtype}`", "one of `float64` does")
    return out.float_op("fmul", x, double(factor))


_define_loops()


def overflows(out: Emitter, ufunc: np.ufunc, dtype: str, *operands: Operand) -> Operand:
    """Whether an operator on int scalars warns of overflow. On arrays it wraps in silence."""
    if ufunc is np.absolute:
        return out.compare("eq", operands[0], np.iinfo(dtype).min) if letter(dtype) == "i" else FALSE
    name = {np.add: "add", np.subtract: "sub", np.multiply: "mul", np.negative: "sub"}.get(ufunc)
    if name is None:
        return FALSE
    kind = f"i{8 * np.dtype(dtype).itemsize}"
    a, b = (out.from_word(kind, word) for word in (0, *operands)[-2:])
    return out.checked_op(("s" if letter(dtype) == "i" else "u") + name, a, b, kind)[1]
