"""The `math` module. Its functions call the C library that CPython calls."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence

from colspark.columns.shapes import INT
from colspark.compiler.emit.dispatch import apply, as_int
from colspark.compiler.emit.emitter import Emitter
from colspark.compiler.emit.iteration import for_each
from colspark.compiler.emit.patterns import WHOLE, record
from colspark.compiler.emit.rule_table import rule
from colspark.compiler.ir.operands import TRUE, Operand, double
from colspark.compiler.model.values import Record, Value, boolean, integer, real
from colspark.compiler.rules.numbers.floats import (
    INFINITY,
    NUMBER,
    ZERO,
    LongSum,
    as_float,
    exact_square,
    finite,
    is_finite,
    rounding_error,
)
from colspark.compiler.rules.numbers.integers import checked, outside

_UNARY = "exp exp2 expm1 log1p cbrt sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh erf erfc"
_BINARY = "atan2 fmod pow"
_LOGARITHMS = "log log2 log10"
_OTHERS = "sqrt fabs copysign degrees radians isnan isinf isfinite isclose hypot"
# Those that take their arguments as floats.
OF_FLOATS = [getattr(math, name) for name in f"{_UNARY} {_BINARY} {_LOGARITHMS} {_OTHERS}".split()]
# The tolerances of `isclose`.
_CLOSE, _EXACT = real(1e-9), real(0.0)


def _checked(out: Emitter, result: Operand, x: Operand) -> Value:
    """A NaN passes through every function of one argument."""
    out.step_aside_if(out.both(out.negate(is_finite(out, result)), out.compare_floats("ord", x, x)))
    return real(result)


def _define_unary(name: str) -> None:
    @rule(getattr(math, name), NUMBER)
    def write(out: Emitter, x: Value, /) -> Value:
        return _checked(out, out.libm(name, as_float(out, x)), as_float(out, x))


def _define_binary(name: str) -> None:
    @rule(getattr(math, name), NUMBER, NUMBER)
    def write(out: Emitter, x: Value, y: Value, /) -> Value:
        return finite(out, out.libm(name, *(finite(out, as_float(out, value)).word for value in (x, y))))


def _define_logarithm(name: str) -> None:
    @rule(getattr(math, name), NUMBER)
    def write(out: Emitter, x: Value, /) -> Value:
        out.raise_if(out.compare_floats("ole", as_float(out, x), ZERO), ValueError)
        return real(out.libm(name, as_float(out, x)))


for _name in _UNARY.split():
    _define_unary(_name)
for _name in _BINARY.split():
    _define_binary(_name)
for _name in _LOGARITHMS.split():
    _define_logarithm(_name)


@rule(math.log, NUMBER, NUMBER)
def _logarithm_to_base(out: Emitter, x: Value, base: Value, /) -> Value:
    return apply(out, operator.truediv, apply(out, math.log, x), apply(out, math.log, base))


@rule(math.sqrt, NUMBER)
def _square_root(out: Emitter, x: Value, /) -> Value:
    out.raise_if(out.compare_floats("olt", as_float(out, x), ZERO), ValueError)
    return real(out.intrinsic("sqrt", "double", as_float(out, x)))


@rule(math.fabs, NUMBER)
def _magnitude(out: Emitter, x: Value, /) -> Value:
    return real(out.intrinsic("fabs", "double", as_float(out, x)))


@rule(math.copysign, NUMBER, NUMBER)
def _copy_sign(out: Emitter, x: Value, y: Value, /) -> Value:
    # Arithmetic may give a NaN either sign, and LLVM may choose another than CPython's compiler did.
    out.step_aside_if(out.compare_floats("uno", as_float(out, y), ZERO))
    return real(out.intrinsic("copysign", "double", as_float(out, x), as_float(out, y)))


@rule(math.degrees, NUMBER)
def _degrees(out: Emitter, x: Value, /) -> Value:
    return real(out.float_op("fmul", as_float(out, x), double(180.0 / math.pi)))


@rule(math.radians, NUMBER)
def _radians(out: Emitter, x: Value, /) -> Value:
    return real(out.float_op("fmul", as_float(out, x), double(math.pi / 180.0)))


@rule(math.isnan, NUMBER)
def _is_nan(out: Emitter, x: Value, /) -> Value:
    return boolean(out.compare_floats("uno", as_float(out, x), ZERO))


@rule(math.isinf, NUMBER)
def _is_infinite(out: Emitter, x: Value, /) -> Value:
    return boolean(out.compare_floats("oeq", _magnitude(out, x).word, INFINITY))


@rule(math.isfinite, NUMBER)
def _is_finite(out: Emitter, x: Value, /) -> Value:
    return boolean(is_finite(out, as_float(out, x)))


@rule(math.isclose, NUMBER, NUMBER, NUMBER, NUMBER)
def _is_close(out: Emitter, a: Value, b: Value, *, rel_tol: Value = _CLOSE, abs_tol: Value = _EXACT) -> Value:
    x, y, relative, absolute = (finite(out, as_float(out, value)).word for value in (a, b, rel_tol, abs_tol))
    out.step_aside_if(out.either(*(out.compare_floats("olt", limit, ZERO) for limit in (relative, absolute))))
    difference = out.intrinsic("fabs", "double", out.float_op("fsub", y, x))
    result = out.compare_floats("ole", difference, absolute)
    for side in (x, y):
        limit = out.intrinsic("fabs", "double", out.float_op("fmul", relative, side))
        result = out.either(result, out.compare_floats("ole", difference, limit))
    return boolean(result)


def _norm(out: Emitter, coordinates: Sequence[Operand]) -> Value:
    """CPython computes this to about twice a float's precision and rounds once. So does this, by its own
    route, and it steps aside when the result lies too near the middle of two floats to be sure."""
    high: Operand = ZERO
    low: Operand = ZERO
    for x in coordinates:
        square, lost = exact_square(out, x)
        total = out.float_op("fadd", high, square)
        low = out.float_op("fadd", low, out.float_op("fadd", lost, rounding_error(out, high, square, total)))
        high = total

    def root() -> Value:
        in_range = out.both(
            out.compare_floats("ogt", high, double(1e-250)), out.compare_floats("olt", high, double(1e250))
        )
        out.step_aside_if(out.negate(in_range))
        rough = out.intrinsic("sqrt", "double", high)
        rest = out.float_op(
            "fadd", out.intrinsic("fma", "double", out.float_op("fneg", rough), rough, high), low
        )
        correction = out.float_op("fdiv", rest, out.float_op("fadd", rough, rough))
        less, more = (
            out.float_op("fadd", rough, out.float_op("fmul", correction, double(k)))
            for k in (0.99999, 1.00001)
        )
        out.step_aside_if(out.compare_floats("une", less, more))
        return real(less)

    is_origin: Operand = TRUE
    for x in coordinates:
        is_origin = out.both(is_origin, out.compare_floats("oeq", x, ZERO))
    return out.branch(is_origin, lambda: real(0.0), root)


@rule(math.hypot, rest=NUMBER)
def _hypotenuse(out: Emitter, *coordinates: Value) -> Value:
    return _norm(out, [as_float(out, x) for x in coordinates])


@rule(math.dist, record("tuple", "named", "list"), record("tuple", "named", "list"))
def _distance(out: Emitter, p: Record, q: Record, /) -> Value:
    if len(p.items) != len(q.items):
        raise out.throw(ValueError)
    # Passing each through a function of `math` refuses what is not a number.
    floats = [[apply(out, math.copysign, x, x).word for x in point.items] for point in (p, q)]
    return _norm(out, [out.float_op("fsub", x, y) for x, y in zip(*floats, strict=True)])


@rule(math.fsum, WHOLE)
def _exact_sum(out: Emitter, source: Value, /) -> Value:
    """The sum is kept in two floats. If what they lose could change its rounding, the row steps aside."""
    total = LongSum(out)

    def add(item: Value) -> None:
        x = apply(out, math.copysign, item, item).word
        # Below this, no partial sum overflows.
        out.step_aside_if(out.compare_floats("ugt", out.intrinsic("fabs", "double", x), double(1e280)))
        total.add(x)

    for_each(out, source, add)
    high, low, lost = total.parts()
    # The margin is wide enough to survive being rounded itself.
    last_places = out.float_op("fmul", out.intrinsic("fabs", "double", low), double(2.0**-50))
    margin = out.float_op("fadd", out.float_op("fmul", lost, double(2.0)), last_places)
    margin = out.select(out.compare_floats("oeq", lost, ZERO), ZERO, margin, "double")
    less, more = (out.float_op("fadd", high, out.float_op(name, low, margin)) for name in ("fsub", "fadd"))
    out.step_aside_if(out.compare_floats("une", less, more))
    return real(more)


@rule(math.isqrt, INT)
def _integer_root(out: Emitter, n: Value, /) -> Value:
    # Below 2**52 the float's root truncates to the right int.
    out.step_aside_if(outside(out, n.word, 0, 2**52))
    return apply(out, int, apply(out, math.sqrt, n))


@rule(math.gcd, INT, INT)
def _greatest_common_divisor(out: Emitter, x: Value, y: Value, /) -> Value:
    a, b = (out.variable(apply(out, abs, as_int(out, value)).word) for value in (x, y))
    with out.loop() as done:
        out.jump_if(out.compare("eq", out.get(b), 0), done)
        rest = out.divide("urem", out.get(a), out.get(b))
        out.set(a, out.get(b))
        out.set(b, rest)
    return integer(out.get(a))


@rule(math.lcm, INT, INT)
def _least_common_multiple(out: Emitter, x: Value, y: Value, /) -> Value:
    divisor = out.intrinsic("smax", "i64", _greatest_common_divisor(out, x, y).word, 1)
    return apply(out, abs, apply(out, operator.mul, apply(out, operator.floordiv, x, integer(divisor)), y))


@rule(math.factorial, INT)
def _factorial(out: Emitter, n: Value, /) -> Value:
    out.step_aside_if(outside(out, n.word, 0, 20))
    product = out.variable(1)
    with out.count(2, out.add(n.word, 1)) as factor:
        out.set(product, out.op("mul", out.get(product), factor))
    return integer(out.get(product))


@rule(math.comb, INT, INT)
def _combinations(out: Emitter, n: Value, k: Value, /) -> Value:
    out.step_aside_if(out.compare("slt", out.op("or", n.word, k.word), 0))
    ways = out.variable(out.to_word("i1", out.compare("sle", k.word, n.word)))
    with out.count(0, out.intrinsic("smin", "i64", k.word, out.op("sub", n.word, k.word))) as i:
        product = checked(out, "mul", out.get(ways), out.op("sub", n.word, i))
        out.set(ways, out.divide("udiv", product, out.add(i, 1)))
    return integer(out.get(ways))
