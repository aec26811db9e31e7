"""Products of vectors and matrices, and norms. NumPy leaves those of floats to BLAS, in no stated order."""

from __future__ import annotations

import functools
import operator
from typing import Any

import numpy as np

from colspark.columns.shapes import BOOL, NONE
from colspark.compiler.emit.array_ownership import new_array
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
from colspark.compiler.emit.rule_table import rule
from colspark.compiler.ir.graph import Callee
from colspark.compiler.ir.operands import Operand, zero
from colspark.compiler.model.values import Value, element_kind, integer
from colspark.compiler.refusals import Unsupported
from colspark.compiler.rules.numpy.arithmetic import elementwise
from colspark.compiler.rules.numpy.elements import letter, loop_for, scalar
from colspark.compiler.rules.numpy.reductions import (
    AXIS,
    as_floats,
    check_ends,
    checked,
    fold,
    for_each_row,
    reduce,
    total,
)
from colspark.compiler.rules.numpy.storage import (
    ARRAY,
    ARRAY_LIKE,
    NUMBER,
    array_of,
    as_type,
    call_numpy,
    common_length,
    raveled,
    require_finite,
)

# From this many multiplications on, BLAS saves more on a product of matrices than calling NumPy costs.
LARGE_PRODUCT = 1 << 15

# Sixteen running sums keep a processor's multipliers busy. Then come four at a time, and then one.
_INNER = """
define KIND @inner.KIND(i64 %a, i64 %b, i64 %n) nounwind memory(read) {
start:
  %p = inttoptr i64 %a to ptr
  %q = inttoptr i64 %b to ptr
  br label %wide
wide:
  %i = phi i64 [0, %start], [%i16, %add16]
  %s = phi <16 x KIND> [zeroinitializer, %start], [%s16, %add16]
  %i16 = add i64 %i, 16
  %has16 = icmp ule i64 %i16, %n
  br i1 %has16, label %add16, label %halve
add16:
  %p16 = getelementptr KIND, ptr %p, i64 %i
  %q16 = getelementptr KIND, ptr %q, i64 %i
  %x16 = load <16 x KIND>, ptr %p16, align 1
  %y16 = load <16 x KIND>, ptr %q16, align 1
  %m16 = fmul contract <16 x KIND> %x16, %y16
  %s16 = fadd contract <16 x KIND> %m16, %s
  br label %wide
halve:
  %low = shufflevector <16 x KIND> %s, <16 x KIND> poison,
    <8 x i32> <i32 0, i32 1, i32 2, i32 3, i32 4, i32 5, i32 6, i32 7>
  %high = shufflevector <16 x KIND> %s, <16 x KIND> poison,
    <8 x i32> <i32 8, i32 9, i32 10, i32 11, i32 12, i32 13, i32 14, i32 15>
  %s8 = fadd <8 x KIND> %low, %high
  %left = shufflevector <8 x KIND> %s8, <8 x KIND> poison, <4 x i32> <i32 0, i32 1, i32 2, i32 3>
  %right = shufflevector <8 x KIND> %s8, <8 x KIND> poison, <4 x i32> <i32 4, i32 5, i32 6, i32 7>
  %halved = fadd <4 x KIND> %left, %right
  br label %narrow
narrow:
  %j = phi i64 [%i, %halve], [%j4, %add4]
  %t = phi <4 x KIND> [%halved, %halve], [%t4, %add4]
  %j4 = add i64 %j, 4
  %has4 = icmp ule i64 %j4, %n
  br i1 %has4, label %add4, label %fold
add4:
  %p4 = getelementptr KIND, ptr %p, i64 %j
  %q4 = getelementptr KIND, ptr %q, i64 %j
  %x4 = load <4 x KIND>, ptr %p4, align 1
  %y4 = load <4 x KIND>, ptr %q4, align 1
  %m4 = fmul contract <4 x KIND> %x4, %y4
  %t4 = fadd contract <4 x KIND> %m4, %t
  br label %narrow
fold:
  %folded = call reassoc KIND @llvm.vector.reduce.fadd.v4SUFFIX(KIND 0.0, <4 x KIND> %t)
  br label %tail
tail:
  %k = phi i64 [%j, %fold], [%k1, %add1]
  %sum = phi KIND [%folded, %fold], [%sum1, %add1]
  %has1 = icmp ult i64 %k, %n
  br i1 %has1, label %add1, label %done
add1:
  %p1 = getelementptr KIND, ptr %p, i64 %k
  %q1 = getelementptr KIND, ptr %q, i64 %k
  %x1 = load KIND, ptr %p1, align 1
  %y1 = load KIND, ptr %q1, align 1
  %m1 = fmul contract KIND %x1, %y1
  %sum1 = fadd contract KIND %m1, %sum
  %k1 = add i64 %k, 1
  br label %tail
done:
  ret KIND %sum
}"""


def _multiply_add(out: Emitter, dtype: str, x: Operand, y: Operand, addend: Operand) -> Operand:
    if letter(dtype) == "f":
        return out.intrinsic("fmuladd", element_kind(dtype), x, y, addend)
    return loop_for(np.add, dtype)(out, dtype, loop_for(np.multiply, dtype)(out, dtype, x, y), addend)


def _inner(out: Emitter, x: Elements, y: Elements, length: Any) -> Value:
    """The two have one dtype, and this length."""
    dtype, kind = x.dtype, element_kind(x.dtype)
    if fits_registers(length):
        result = zero(kind)
        for i in range(length):
            result = _multiply_add(out, dtype, x.at(out, i), y.at(out, i), result)
    elif letter(dtype) == "f":
        x, y = x.dense(out), y.dense(out)
        check_ends(out, x)
        check_ends(out, y)
        text = _INNER.replace("KIND", kind).replace("SUFFIX", "f64" if kind == "double" else "f32")
        callee = Callee(f"inner.{kind}", ("i64",) * 3, kind, definition=text)
        result = out.call(callee, x.address, y.address, length, writes=False)
    else:
        multiply = functools.partial(loop_for(np.multiply, dtype), out, dtype)
        products = compute(out, dtype, length, lambda i: multiply(x.at(out, i), y.at(out, i)))
        result = fold(out, np.add, products, dtype)
    return checked(out, dtype, result, [x, y])


def _add_rows(out: Emitter, target: Elements, weights: Elements, matrix: Matrix) -> None:
    """`target[:] = weights @ matrix`."""
    target.fill(out, lambda _: zero(element_kind(target.dtype)))
    with out.count(0, matrix.lengths[0]) as i:
        weight, row = weights.at(out, i), matrix.row(out, i)
        target.fill(
            out, lambda j: _multiply_add(out, target.dtype, weight, row.at(out, j), target.at(out, j))
        )


def _matrix_times_vector(out: Emitter, matrix: Matrix, vector: Elements, length: Any) -> Elements:
    if not matrix.is_transposed:
        vector = vector if fits_registers(length) else vector.dense(out)
        return for_each_row(out, matrix, lambda out, row: _inner(out, row, vector, length))
    result = new_elements(out, matrix.dtype, matrix.lengths[0])
    _add_rows(out, result, vector.in_memory(out), matrix.T)
    if letter(result.dtype) == "f":
        require_finite(out, result)
    return result


def _matrix_times_matrix(out: Emitter, a: Matrix, b: Matrix) -> Matrix:
    result = new_matrix(out, a.dtype, [a.lengths[0], b.lengths[1]])

    def by_numpy() -> Value:
        call_numpy(out, np.matmul, a, b, result)
        return integer(0)

    def here() -> Value:
        rows = b.copy(out, False) if b.is_transposed else b
        with out.count(0, a.lengths[0]) as i:
            _add_rows(out, result.row(out, i), a.row(out, i), rows)
        return integer(0)

    if letter(a.dtype) != "f":
        here()
        return result
    work = out.op("mul", out.intrinsic("smin", "i64", result.size(out), LARGE_PRODUCT), a.lengths[1])
    out.branch(out.compare("sge", work, LARGE_PRODUCT), by_numpy, here)
    require_finite(out, result.flat(out))
    return result


def _product(out: Emitter, a: Array, b: Array) -> Value:
    length = common_length(out, [a.lengths[-1], b.lengths[0]])
    dtype = np.result_type(a.dtype, b.dtype).name
    x, y = as_type(out, a, dtype), as_type(out, b, dtype)
    if isinstance(x, Elements):
        if isinstance(y, Elements):
            return _inner(out, x, y, length)
        x, y = y.T, x
    if isinstance(y, Elements):
        return new_array(out, _matrix_times_vector(out, x, y, length))
    return new_array(out, _matrix_times_matrix(out, x, y))


@rule(np.dot, ARRAY_LIKE, ARRAY_LIKE)
@rule(np.matmul, ARRAY_LIKE, ARRAY_LIKE)
@rule(operator.matmul, ARRAY, ARRAY_LIKE)
@rule(operator.matmul, ARRAY_LIKE, ARRAY)
@rule(("method", "dot"), ARRAY, ARRAY_LIKE)
def _dot(out: Emitter, a: Value, b: Value, /) -> Value:
    return _product(out, array_of(out, a), array_of(out, b))


@rule(np.inner, ARRAY_LIKE, ARRAY_LIKE)
def _along_last_axes(out: Emitter, a: Value, b: Value, /) -> Value:
    second = array_of(out, b)
    return _product(out, array_of(out, a), second.T if isinstance(second, Matrix) else second)


@rule(np.outer, ARRAY_LIKE, ARRAY_LIKE)
def _outer(out: Emitter, a: Value, b: Value, /) -> Value:
    column, row = (raveled(out, array_of(out, side)).as_row(out) for side in (a, b))
    return elementwise(np.multiply, out, column.T.view(out), row.view(out))


@rule(np.linalg.norm, ARRAY_LIKE, (NUMBER, NONE), AXIS, BOOL)
def _norm(
    out: Emitter,
    x: Value,
    /,
    ord: Value | None = None,
    axis: Value | None = None,
    keepdims: Value | None = None,
) -> Value:
    order = out.constant(ord) if ord else None

    def write(out: Emitter, array: Array, along: int | None) -> Value:
        is_of_matrix = isinstance(array, Matrix) and along is None
        if order not in ((None,) if is_of_matrix else (None, 1, 2, np.inf)):
            raise Unsupported("a norm of this order", "those of vectors of order 1, 2 and infinity do")
        floats = as_floats(out, array)
        if order in (1, np.inf):
            sizes = elementwise(np.absolute, out, floats.view(out))
            return apply(
                out, np.sum if order == 1 else np.max, sizes, *([] if along is None else [integer(along)])
            )
        if along is not None:
            squares = array_of(out, elementwise(np.square, out, floats.view(out)))
            return elementwise(np.sqrt, out, total(out, squares, along))
        flat = raveled(out, floats.by_rows if is_of_matrix else floats)
        squared = _inner(out, flat, flat, flat.length)
        return scalar(flat.dtype, out.intrinsic("sqrt", element_kind(flat.dtype), squared.word))

    return reduce(out, write, x, axis, keepdims)
