"""NumPy's reductions and products. Sums add in NumPy's own order, so that every bit is the same."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence

import numpy as np

from colspark.columns.shapes import BOOL, INT, NONE
from colspark.compiler.emit.dispatch import apply
from colspark.compiler.emit.emitter import Emitter
from colspark.compiler.emit.patterns import matches
from colspark.compiler.emit.rule_table import method, rule
from colspark.compiler.ir.graph import Callee
from colspark.compiler.ir.operands import FALSE, Operand
from colspark.compiler.model.values import Value, boolean, element_kind
from colspark.compiler.refusals import Unsupported
from colspark.compiler.rules.numbers.floats import ZERO
from colspark.compiler.rules.numpy.arithmetic import elementwise
from colspark.compiler.rules.numpy.elements import cast, float_test, letter, loop_for, scalar
from colspark.compiler.rules.numpy.scalars import to_python
from colspark.compiler.rules.numpy.storage import (
    MATRIX,
    NUMBER,
    REDUCIBLE,
    VECTOR,
    VECTOR_LIKE,
    Elements,
    Matrix,
    compute,
    elements_of,
    new_vector,
    require_finite,
    rows_of,
)

# With BOOL among them, a bool is not retried as an int. NumPy takes none for an axis.
AXIS = (INT, BOOL, NONE)
# NumPy casts this many elements at a time, and sums each such buffer by itself.
_BUFFER_ELEMENTS = 8192
_LANES = 8

# NumPy halves a run until it has at most 128 elements, and adds those in eight lanes and then one by one.
_PAIRWISE = """
define KIND @pairwise.KIND(i64 %address, i64 %n) nounwind memory(read) {
start:
  %p = inttoptr i64 %address to ptr
  %is_long = icmp ugt i64 %n, 128
  br i1 %is_long, label %halve, label %lanes
halve:
  %middle = lshr i64 %n, 1
  %half = and i64 %middle, -8
  %q = getelementptr KIND, ptr %p, i64 %half
  %second = ptrtoint ptr %q to i64
  %rest = sub i64 %n, %half
  %left = call KIND @pairwise.KIND(i64 %address, i64 %half)
  %right = call KIND @pairwise.KIND(i64 %second, i64 %rest)
  %both = fadd KIND %left, %right
  ret KIND %both
lanes:
  %i = phi i64 [0, %start], [%i8, %add8]
  %r = phi <8 x KIND> [zeroinitializer, %start], [%r8, %add8]
  %i8 = add i64 %i, 8
  %has8 = icmp ule i64 %i8, %n
  br i1 %has8, label %add8, label %fold
add8:
  %p8 = getelementptr KIND, ptr %p, i64 %i
  %x8 = load <8 x KIND>, ptr %p8, align 1
  %r8 = fadd <8 x KIND> %r, %x8
  br label %lanes
fold:
  %even = shufflevector <8 x KIND> %r, <8 x KIND> poison, <4 x i32> <i32 0, i32 2, i32 4, i32 6>
  %odd = shufflevector <8 x KIND> %r, <8 x KIND> poison, <4 x i32> <i32 1, i32 3, i32 5, i32 7>
  %pairs = fadd <4 x KIND> %even, %odd
  %a = extractelement <4 x KIND> %pairs, i32 0
  %b = extractelement <4 x KIND> %pairs, i32 1
  %c = extractelement <4 x KIND> %pairs, i32 2
  %d = extractelement <4 x KIND> %pairs, i32 3
  %ab = fadd KIND %a, %b
  %cd = fadd KIND %c, %d
  %abcd = fadd KIND %ab, %cd
  br label %tail
tail:
  %j = phi i64 [%i, %fold], [%j1, %add1]
  %sum = phi KIND [%abcd, %fold], [%sum1, %add1]
  %has1 = icmp ult i64 %j, %n
  br i1 %has1, label %add1, label %done
add1:
  %p1 = getelementptr KIND, ptr %p, i64 %j
  %x1 = load KIND, ptr %p1, align 1
  %sum1 = fadd KIND %sum, %x1
  %j1 = add i64 %j, 1
  br label %tail
done:
  ret KIND %sum
}"""


def _fold(out: Emitter, ufunc: np.ufunc, source: Elements, dtype: str) -> Operand:
    """Combine the elements from left to right."""
    combine = functools.partial(loop_for(ufunc, dtype), out, dtype)
    if source.registers:
        return functools.reduce(combine, (cast(out, x, source.dtype, dtype) for x in source.registers))
    total = out.variable(cast(out, source.at(out, 0), source.dtype, dtype), element_kind(dtype))
    with out.count(1, source.length) as i:
        out.set(total, combine(out.get(total), cast(out, source.at(out, i), source.dtype, dtype)))
    return out.get(total)


def _pairwise(out: Emitter, source: Elements) -> Operand:
    kind = element_kind(source.dtype)
    if not source.registers:
        if out.graph.checks_bounds:
            # The function reads without checks, so its two ends are checked here.
            for index in (0, out.add(source.length, -1)):
                out.step_aside_if(_is_nan(out, source.dtype, source.at(out, index)))
        callee = Callee(f"pairwise.{kind}", ("i64", "i64"), kind, definition=_PAIRWISE.replace("KIND", kind))
        return out.call(callee, source.address, source.length, writes=False)

    def add(a: Operand, b: Operand) -> Operand:
        return out.float_op("fadd", a, b, kind=kind)

    whole = source.length // _LANES * _LANES
    lanes = [functools.reduce(add, source.registers[i:whole:_LANES]) for i in range(_LANES if whole else 0)]
    while len(lanes) > 1:
        lanes = list(map(add, lanes[::2], lanes[1::2]))
    # NumPy starts from zero, which changes only a sum of negative zeros.
    return add(functools.reduce(add, [*lanes, *source.registers[whole:]]), ZERO)


def _is_nan(out: Emitter, dtype: str, x: Operand) -> Operand:
    return float_test(out, "uno", dtype, x, x) if letter(dtype) == "f" else FALSE


def _checked(out: Emitter, dtype: str, result: Operand, sources: Sequence[Elements]) -> Value:
    if letter(dtype) == "f":
        require_finite(out, Elements(dtype, 1, registers=[result]), sources)
    return scalar(dtype, result)


def _accumulator_dtype(dtype: str) -> str:
    return {"f": dtype, "u": "uint64"}.get(letter(dtype), "int64")


def _sum(out: Emitter, source: Elements) -> Value:
    dtype = _accumulator_dtype(source.dtype)
    total = _pairwise(out, source) if letter(dtype) == "f" else _fold(out, np.add, source, dtype)
    return _checked(out, dtype, total, [source])


def _product(out: Emitter, source: Elements) -> Value:
    dtype = _accumulator_dtype(source.dtype)
    return _checked(out, dtype, _fold(out, np.multiply, source, dtype), [source])


def _as_floats(out: Emitter, source: Elements) -> Elements:
    return source if letter(source.dtype) == "f" else source.astype(out, "float64")


def _per_element(out: Emitter, total: Value, count: Operand) -> Value:
    # The count is one of NumPy's ints, so even a float32 is divided as a float64.
    quotient = elementwise(np.divide, out, total, scalar("int64", count))
    return scalar(total.type.dtype, cast(out, quotient.word, "float64", total.type.dtype))


def _mean(out: Emitter, source: Elements) -> Value:
    if letter(source.dtype) != "f":
        out.step_aside_if(out.compare("sgt", source.length, _BUFFER_ELEMENTS))
    return _per_element(out, _sum(out, _as_floats(out, source)), source.length)


def _squares(out: Emitter, source: Elements, centre: Operand | None = None) -> Elements:
    kind = element_kind(source.dtype)

    def square(i: Operand) -> Operand:
        x = source.at(out, i)
        x = x if centre is None else out.float_op("fsub", x, centre, kind=kind)
        return out.float_op("fmul", x, x, kind=kind)

    return compute(out, source.dtype, source.length, square)


def _variance(out: Emitter, source: Elements) -> Value:
    deviations = _squares(out, _as_floats(out, source), _mean(out, source).word)
    return _per_element(out, _sum(out, deviations), source.length)


def _deviation(out: Emitter, source: Elements) -> Value:
    return elementwise(np.sqrt, out, _variance(out, source))


def _folding(ufunc: np.ufunc, dtype: str | None = None) -> Callable[[Emitter, Elements], Value]:
    def write(out: Emitter, source: Elements) -> Value:
        return scalar(dtype or source.dtype, _fold(out, ufunc, source, dtype or source.dtype))

    return write


def _position_of(beats: np.ufunc, out: Emitter, source: Elements) -> Value:
    """The first of equals wins, and the first NaN beats everything."""
    dtype, kind = source.dtype, element_kind(source.dtype)
    best, place = out.variable(source.at(out, 0), kind), out.variable(0)

    def visit(i: Operand) -> None:
        x, held = source.at(out, i), out.get(best)
        is_first_nan = out.both(_is_nan(out, dtype, x), out.negate(_is_nan(out, dtype, held)))
        wins = out.either(loop_for(beats, dtype)(out, dtype, x, held), is_first_nan)
        out.set(best, out.select(wins, x, held, kind))
        out.set(place, out.select(wins, i, out.get(place)))

    for i in range(1, len(source.registers)):
        visit(i)
    if not source.registers:
        with out.count(1, source.length) as index:
            visit(index)
    return scalar("int64", out.get(place))


def _for_each_row(out: Emitter, count: int, result: Callable[[Operand], Value]) -> Value:
    """The vector of a scalar for each row."""
    with out.at(out.graph.new_block()):
        dtype = result(0).type.dtype
    return new_vector(out, compute(out, dtype, count, lambda i: result(i).word))


def _reduce(
    out: Emitter, write: Callable[[Emitter, Elements], Value], array: Value, axis: Value | None
) -> Value:
    along = out.constant(axis) if axis else None
    if isinstance(along, bool):
        raise Unsupported("a `bool` as an axis", "an `int` does")
    if not matches(MATRIX, array) and along in (None, 0, -1):
        return write(out, elements_of(out, array, is_fixed=False))
    if not matches(MATRIX, array) or along not in (1, -1):
        raise Unsupported("a reduction along this axis", "one along the last axis does")
    rows = rows_of(out, array)
    return _for_each_row(out, rows.count, lambda i: write(out, elements_of(out, rows.row(i))))


def _define_reduction(name: str, write: Callable[[Emitter, Elements], Value]) -> None:
    @rule(getattr(np, name), (REDUCIBLE, MATRIX), AXIS)
    def reduce(out: Emitter, array: Value, /, axis: Value | None = None) -> Value:
        return _reduce(out, write, array, axis)

    if hasattr(np.ndarray, name):
        method(name, (VECTOR, MATRIX), AXIS)(reduce)


_REDUCTIONS: dict[str, Callable[[Emitter, Elements], Value]] = {
    "sum": _sum, "prod": _product, "mean": _mean, "var": _variance, "std": _deviation,
    "min": _folding(np.minimum), "amin": _folding(np.minimum),
    "max": _folding(np.maximum), "amax": _folding(np.maximum),
    "argmin": functools.partial(_position_of, np.less), "argmax": functools.partial(_position_of, np.greater),
    "any": _folding(np.logical_or, "bool"), "all": _folding(np.logical_and, "bool"),
}  # fmt: skip
for _name, _write in _REDUCTIONS.items():
    _define_reduction(_name, _write)


def _inner(out: Emitter, a: Elements, b: Elements) -> Value:
    """NumPy leaves floats to BLAS, whose order depends on the CPU. A short run is one fused chain."""
    if a.length != b.length:
        raise out.throw(ValueError)
    dtype = np.result_type(a.dtype, b.dtype).name
    x, y = a.astype(out, dtype), b.astype(out, dtype)
    if letter(dtype) == "f" and x.registers:
        total: Operand = ZERO
        for pair in zip(x.registers, y.registers, strict=True):
            total = out.intrinsic("fmuladd", element_kind(dtype), *pair, total)
        return _checked(out, dtype, total, [x, y])
    multiply = functools.partial(loop_for(np.multiply, dtype), out, dtype)
    products = compute(out, dtype, x.length, lambda i: multiply(x.at(out, i), y.at(out, i)))
    return _sum(out, products) if letter(dtype) == "f" else scalar(dtype, _fold(out, np.add, products, dtype))


def _dot(out: Emitter, a: Value, b: Value, /) -> Value:
    if isinstance(a.type, Matrix):
        vector = elements_of(out, b)
        if vector.length != a.type.width:
            raise out.throw(ValueError)
        count = a.type.fixed_length(out)
        return _for_each_row(out, count, lambda i: _inner(out, elements_of(out, a.type.row(out, i)), vector))
    if isinstance(b.type, Matrix):
        return _dot(out, apply(out, ("attribute", "T"), b), a)
    return _inner(out, elements_of(out, a), elements_of(out, b))


for _function in (np.dot, np.matmul, operator.matmul, ("method", "dot")):
    _is_syntax = _function not in (np.dot, np.matmul)
    rule(_function, VECTOR if _is_syntax else VECTOR_LIKE, (VECTOR_LIKE, Matrix))(_dot)
    rule(_function, Matrix, VECTOR_LIKE)(_dot)
rule(np.inner, VECTOR_LIKE, VECTOR_LIKE)(_dot)


@rule(np.linalg.norm, (VECTOR_LIKE, MATRIX), (NUMBER, NONE), AXIS)
def _norm(out: Emitter, array: Value, /, ord: Value | None = None, axis: Value | None = None) -> Value:
    order = out.constant(ord) if ord else None
    if order not in (None, 1, 2, np.inf):
        raise Unsupported("a norm of this order", "those of order 1, 2 and infinity do")

    def write(out: Emitter, source: Elements) -> Value:
        source = _as_floats(out, source)
        if order in (1, np.inf):
            sizes = elementwise(np.absolute, out, source.view(out))
            return apply(out, np.sum if order == 1 else np.max, sizes)
        by_axis = axis is not None and axis.type != NONE
        total = _sum(out, _squares(out, source)) if by_axis else _inner(out, source, source)
        return scalar(source.dtype, out.intrinsic("sqrt", element_kind(source.dtype), total.word))

    return _reduce(out, write, array if matches(MATRIX, array) else elements_of(out, array).view(out), axis)


@rule(np.array_equal, VECTOR_LIKE, VECTOR_LIKE)
def _array_equal(out: Emitter, a: Value, b: Value, /) -> Value:
    if elements_of(out, a).length != elements_of(out, b).length:
        return boolean(False)
    return to_python(out, apply(out, np.all, elementwise(np.equal, out, a, b)))
