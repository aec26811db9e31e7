"""NumPy's reductions. Sums add in NumPy's own order, so that every bit is the same."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from colspark.columns.shapes import BOOL, INT, NONE
from colspark.compiler.emit.array_ownership import new_array
from colspark.compiler.emit.arrays import Array, Elements, Matrix, compute, fits_registers, new_elements
from colspark.compiler.emit.dispatch import apply
from colspark.compiler.emit.emitter import Emitter
from colspark.compiler.emit.rule_table import method, rule
from colspark.compiler.ir.graph import Callee
from colspark.compiler.ir.operands import FALSE, Operand, double
from colspark.compiler.model.values import UNKNOWN, Value, boolean, element_kind, integer
from colspark.compiler.refusals import Unsupported
from colspark.compiler.rules.numbers.floats import ZERO
from colspark.compiler.rules.numpy.arithmetic import elementwise
from colspark.compiler.rules.numpy.elements import cast, convert, float_test, letter, loop_for, scalar
from colspark.compiler.rules.numpy.scalars import to_python
from colspark.compiler.rules.numpy.storage import (
    ARRAY,
    ARRAY_LIKE,
    array_of,
    as_type,
    raveled,
    require_finite,
)

# With BOOL among them, a bool is not retried as an int. NumPy takes none for an axis.
AXIS = (INT, BOOL, NONE)
# NumPy casts or gathers this many elements at a time, and sums each such buffer by itself.
BUFFER_ELEMENTS = 8192
_LANES = 8

# Reduces a vector to a scalar; and an array along an axis, or with None, along all.
OfVector = Callable[[Emitter, Elements], Value]
Reduction = Callable[[Emitter, Array, int | None], Value]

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


def _require_some(out: Emitter, source: Elements) -> None:
    if source.length == 0:
        raise out.step_aside()
    if not isinstance(source.length, int):
        out.step_aside_if(out.compare("eq", source.length, 0))


def fold(out: Emitter, ufunc: np.ufunc, source: Elements, dtype: str) -> Operand:
    """Combine the elements from left to right."""
    combine = functools.partial(loop_for(ufunc, dtype), out, dtype)

    def element(index: Operand) -> Operand:
        return cast(out, source.at(out, index), source.dtype, dtype)

    if fits_registers(source.length):
        return functools.reduce(combine, map(element, range(source.length)))
    if ufunc.identity is None:
        _require_some(out, source)
    start = element(0) if ufunc.identity is None else convert(out, integer(int(ufunc.identity)), dtype)
    total = out.variable(start, element_kind(dtype))
    with out.count(int(ufunc.identity is None), source.length) as i:
        out.set(total, combine(out.get(total), element(i)))
    return out.get(total)


def check_ends(out: Emitter, source: Elements) -> None:
    """Before a function that reads a vector without checking its bounds."""
    if out.graph.checks_bounds:
        with out.when(out.compare("ne", source.length, 0)):
            for index in (0, out.add(source.length, -1)):
                out.step_aside_if(_is_nan(out, source.dtype, source.at(out, index)))


def _pairwise(out: Emitter, source: Elements) -> Operand:
    kind = element_kind(source.dtype)
    if not fits_registers(source.length):
        check_ends(out, source := source.dense(out))
        callee = Callee(f"pairwise.{kind}", ("i64", "i64"), kind, definition=_PAIRWISE.replace("KIND", kind))
        return out.call(callee, source.address, source.length, writes=False)
    source = compute(out, source.dtype, source.length, functools.partial(source.at, out))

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


def checked(out: Emitter, dtype: str, result: Operand, sources: Sequence[Elements]) -> Value:
    if letter(dtype) == "f":
        require_finite(out, Elements(dtype, 1, registers=[result]), sources)
    return scalar(dtype, result)


def _accumulator_dtype(dtype: str) -> str:
    return {"f": dtype, "u": "uint64"}.get(letter(dtype), "int64")


def sum_of(out: Emitter, source: Elements) -> Value:
    dtype = _accumulator_dtype(source.dtype)
    total = _pairwise(out, source) if letter(dtype) == "f" else fold(out, np.add, source, dtype)
    return checked(out, dtype, total, [source])


def _product(out: Emitter, source: Elements) -> Value:
    dtype = _accumulator_dtype(source.dtype)
    return checked(out, dtype, fold(out, np.multiply, source, dtype), [source])


def _folding(ufunc: np.ufunc, dtype: str | None = None) -> OfVector:
    def write(out: Emitter, source: Elements) -> Value:
        return scalar(dtype or source.dtype, fold(out, ufunc, source, dtype or source.dtype))

    return write


def _position_of(beats: np.ufunc, out: Emitter, source: Elements) -> Value:
    """The first of equals wins, and the first NaN beats everything."""
    dtype, kind = source.dtype, element_kind(source.dtype)
    _require_some(out, source)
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


def for_each_row(out: Emitter, matrix: Matrix, write: OfVector) -> Elements:
    """The vector of a scalar for each row."""
    with out.at(out.graph.new_block()):
        dtype = write(out, matrix.row(out, 0)).type.dtype
    count = matrix.lengths[0]
    result = new_elements(out, dtype, count)
    with out.count(0, count) as i:
        result.put(out, i, write(out, matrix.row(out, i)).word)
    return compute(out, dtype, count, functools.partial(result.at, out)) if fits_registers(count) else result


def _along(write: OfVector, needs_rows_in_order: bool = False) -> Reduction:
    def reduce(out: Emitter, array: Array, axis: int | None) -> Value:
        if isinstance(array, Elements):
            return write(out, array)
        if axis is None:
            return write(out, raveled(out, array if needs_rows_in_order else array.by_rows))
        # What is an error for no elements is one even if there are no results.
        out.step_aside_if(out.compare("eq", array.lengths[axis], 0))
        return new_array(out, for_each_row(out, array if axis else array.T, write))

    return reduce


def total(out: Emitter, array: Array, axis: int | None) -> Value:
    """NumPy adds pairwise along the axis whose elements lie together, and row after row along the other."""
    if isinstance(array, Matrix) and letter(array.dtype) == "f":
        if axis is None and not array.is_dense:
            out.step_aside_if(out.compare("sgt", array.size(out), BUFFER_ELEMENTS))
        if axis == array.is_transposed and array.by_rows.lengths[1] != 1:
            return new_array(out, _column_sums(out, array.by_rows))
    return _along(sum_of)(out, array, axis)


def _column_sums(out: Emitter, matrix: Matrix) -> Elements:
    kind, (count, width) = element_kind(matrix.dtype), matrix.lengths
    sums = new_elements(out, matrix.dtype, width).fill(out, lambda _: ZERO)
    with out.count(0, count) as i:
        row = matrix.row(out, i)
        sums.fill(out, lambda j: out.float_op("fadd", sums.at(out, j), row.at(out, j), kind=kind))
    if not isinstance(width, int):
        with out.when(out.compare("eq", width, 1)):
            sums.put(out, 0, _pairwise(out, matrix.T.row(out, 0)))
    require_finite(out, sums)
    return compute(out, sums.dtype, width, functools.partial(sums.at, out)) if fits_registers(width) else sums


def as_floats(out: Emitter, array: Any) -> Any:
    return array if letter(array.dtype) == "f" else as_type(out, array, "float64")


def _count(out: Emitter, array: Array, axis: int | None) -> Operand:
    return array.size(out) if isinstance(array, Matrix) and axis is None else array.lengths[axis or 0]


def _divided(out: Emitter, sums: Value, count: Operand) -> Value:
    # The count is one of NumPy's ints, so even a float32 is divided as a float64.
    out.step_aside_if(FALSE if isinstance(count, int) and count > 0 else out.compare("sle", count, 0))
    quotient = elementwise(np.divide, out, sums, scalar("int64", count))
    if quotient.type.dtype == sums.type.dtype:
        return quotient
    return apply(out, ("method", "astype"), quotient, out.text(sums.type.dtype))


def _mean(out: Emitter, array: Array, axis: int | None) -> Value:
    floats, count = as_floats(out, array), _count(out, array, axis)
    if floats is not array and not (isinstance(array, Elements) and fits_registers(count)):
        # Ints are summed a buffer at a time, which shows only if their sum is rounded.
        with out.when(out.compare("sgt", _count(out, array, None), BUFFER_ELEMENTS), is_rare=True):
            sizes = total(out, array_of(out, elementwise(np.absolute, out, floats.view(out))), None)
            out.step_aside_if(out.compare_floats("oge", sizes.word, double(2.0**52)))
    return _divided(out, total(out, floats, axis), count)


def _with_axis(out: Emitter, reduced: Value, axis: int) -> Value:
    """The result of a matrix's reduction, as a matrix with one row or one column."""
    vector = array_of(out, reduced)
    assert isinstance(vector, Elements)
    return (vector.as_row(out).T if axis else vector.as_row(out)).view(out)


def _variance(out: Emitter, array: Array, axis: int | None, ddof: Operand = 0) -> Value:
    centre = _mean(out, array, axis)
    if isinstance(array, Matrix) and axis is not None:
        centre = _with_axis(out, centre, axis)
    deviations = elementwise(np.subtract, out, array.view(out), centre)
    squares = array_of(out, elementwise(np.square, out, deviations))
    count = _count(out, array, axis)
    return _divided(out, total(out, squares, axis), out.op("sub", count, ddof) if ddof != 0 else count)


def _deviation(out: Emitter, array: Array, axis: int | None, ddof: Operand = 0) -> Value:
    return elementwise(np.sqrt, out, _variance(out, array, axis, ddof))


def axis_of(out: Emitter, array: Array, axis: Value | None) -> int | None:
    along, count = out.constant(axis) if axis else None, len(array.lengths)
    if along is UNKNOWN or isinstance(along, bool) or not (along is None or -count <= along < count):
        raise Unsupported("a reduction along this axis", "one along a constant axis that the array has does")
    return None if along is None else along % count


def reduce(out: Emitter, write: Reduction, value: Value, axis: Value | None, keepdims: Value | None) -> Value:
    array = array_of(out, value, is_fixed=False)
    along, keeps = axis_of(out, array, axis), out.constant(keepdims) if keepdims else False
    if keeps is False:
        return write(out, array, along)
    if keeps is not True or isinstance(array, Elements) or along is None:
        raise Unsupported("`keepdims` in this reduction", "it does along one axis of a matrix")
    return _with_axis(out, write(out, array, along), along)


def _define_reduction(name: str, write: Reduction) -> None:
    @rule(getattr(np, name), ARRAY_LIKE, AXIS, BOOL)
    def reduction(
        out: Emitter, a: Value, /, axis: Value | None = None, *, keepdims: Value | None = None
    ) -> Value:
        return reduce(out, write, a, axis, keepdims)

    if hasattr(np.ndarray, name):
        method(name, ARRAY, AXIS, BOOL)(reduction)


def _define_spread(name: str, write: Callable[..., Value]) -> None:
    @rule(getattr(np, name), ARRAY_LIKE, AXIS, INT, BOOL)
    @method(name, ARRAY, AXIS, INT, BOOL)
    def spread(
        out: Emitter,
        a: Value,
        /,
        axis: Value | None = None,
        *,
        ddof: Value | None = None,
        keepdims: Value | None = None,
    ) -> Value:
        return reduce(out, functools.partial(write, ddof=ddof.word if ddof else 0), a, axis, keepdims)


_REDUCTIONS: dict[str, Reduction] = {
    "sum": total, "prod": _along(_product), "mean": _mean,
    **dict.fromkeys(["min", "amin"], _along(_folding(np.minimum))),
    **dict.fromkeys(["max", "amax"], _along(_folding(np.maximum))),
    "argmin": _along(functools.partial(_position_of, np.less), True),
    "argmax": _along(functools.partial(_position_of, np.greater), True),
    "any": _along(_folding(np.logical_or, "bool")), "all": _along(_folding(np.logical_and, "bool")),
}  # fmt: skip
for _name, _write in _REDUCTIONS.items():
    _define_reduction(_name, _write)
_define_spread("var", _variance)
_define_spread("std", _deviation)


@rule(np.array_equal, ARRAY_LIKE, ARRAY_LIKE)
def _array_equal(out: Emitter, a: Value, b: Value, /) -> Value:
    x, y = array_of(out, a), array_of(out, b)
    pairs = list(zip(x.lengths, y.lengths, strict=False))
    if len(x.lengths) != len(y.lengths) or any(type(m) is type(n) is int and m != n for m, n in pairs):
        return boolean(False)
    return out.branch(
        functools.reduce(out.both, (out.compare("eq", *pair) for pair in pairs)),
        lambda: to_python(out, apply(out, np.all, apply(out, operator.eq, x.view(out), y.view(out)))),
        lambda: boolean(False),
    )
