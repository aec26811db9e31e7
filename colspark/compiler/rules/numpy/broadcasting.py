"""Applies a function to each element of arrays and numbers, which NumPy's rules stretch to one shape."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from colspark.compiler.emit.arrays import (
    Array,
    Element,
    Elements,
    Matrix,
    compute,
    fits_registers,
    for_each_index,
    new_elements,
    new_matrix,
)
from colspark.compiler.emit.emitter import Emitter
from colspark.compiler.emit.patterns import matches
from colspark.compiler.ir.operands import Operand
from colspark.compiler.model.values import Value
from colspark.compiler.rules.numpy.elements import cast, convert, is_not_finite, scalar
from colspark.compiler.rules.numpy.storage import NUMBER, array_of, common_length, require_finite

# A number, or an array.
Broadcastable = Value | Elements | Matrix


def sides_of(out: Emitter, values: Sequence[Value]) -> list[Broadcastable]:
    return [value if matches(NUMBER, value) else array_of(out, value) for value in values]


def reader(out: Emitter, side: Value | Elements, dtype: str) -> Element:
    """A function from an index to the operand's element there, in `dtype`."""
    if isinstance(side, Elements) and side.length != 1:
        return lambda index: cast(out, side.at(out, index), side.dtype, dtype)
    only = convert(out, scalar(side.dtype, side.at(out, 0)) if isinstance(side, Elements) else side, dtype)
    return lambda _: only


def stretched(out: Emitter, lengths: Sequence[Any]) -> Any:
    """A length of one gives way to any other. If it is not fixed at one, such a row steps aside."""
    return common_length(out, [length for length in lengths if length != 1] or [1])


def broadcast(
    out: Emitter,
    sides: Sequence[Broadcastable],
    dtypes: Sequence[str],
    result_dtype: str,
    write: Callable[..., Operand],
    finite_after: Sequence[Broadcastable] | None = None,
) -> Array:
    """`write` gets an element of each side, in its dtype.

    With `finite_after`, the result must be finite; which it is only if those sides are.
    """
    is_odd = None if finite_after is None else out.variable(0)

    def function(row: Sequence[Any]) -> Element:
        readers = [reader(out, side, dtype) for side, dtype in zip(row, dtypes, strict=True)]
        return lambda index: write(*(read(index) for read in readers))

    def fill(target: Elements, row: Sequence[Any]) -> None:
        element = function(row)

        def put(index: Operand) -> None:
            target.put(out, index, found := element(index))
            if is_odd is not None:
                word = out.to_word("i1", is_not_finite(out, result_dtype, found))
                out.set(is_odd, out.op("or", out.get(is_odd), word))

        for_each_index(out, target.length, put)

    result: Array
    if any(isinstance(side, Matrix) for side in sides):
        result = _by_rows(out, sides, result_dtype, fill)
    elif fits_registers(length := stretched(out, [s.length for s in sides if isinstance(s, Elements)])):
        result = compute(out, result_dtype, length, function(sides))
        if finite_after is not None:
            require_finite(out, result, [side for side in finite_after if isinstance(side, Elements)])
        return result
    else:
        fill(result := new_elements(out, result_dtype, length), sides)
    if is_odd is not None:
        out.step_aside_if(out.compare("ne", out.get(is_odd), 0))
    return result


def _by_rows(
    out: Emitter, given: Sequence[Broadcastable], dtype: str, fill: Callable[[Elements, Sequence[Any]], None]
) -> Matrix:
    sides = [side.as_row(out) if isinstance(side, Elements) else side for side in given]
    matrices = [side for side in sides if isinstance(side, Matrix)]
    lengths = [stretched(out, [matrix.lengths[axis] for matrix in matrices]) for axis in (0, 1)]
    # The result is stored by columns if all the operands that have both rows and columns are.
    orders = {matrix.is_transposed for matrix in matrices if 1 not in matrix.lengths}
    result = new_matrix(out, dtype, lengths, orders == {True})
    if all(
        matrix.is_dense
        and matrix.is_transposed == result.is_transposed
        and [own == 1 for own in matrix.lengths] == [length == 1 for length in lengths]
        for matrix in matrices
    ):
        fill(result.flat(out), [side.flat(out) if isinstance(side, Matrix) else side for side in sides])
        return result
    if result.is_transposed:
        sides = [side.T if isinstance(side, Matrix) else side for side in sides]
    with out.count(0, result.by_rows.lengths[0]) as i:
        row = [s.row(out, 0 if s.lengths[0] == 1 else i) if isinstance(s, Matrix) else s for s in sides]
        fill(result.by_rows.row(out, i), row)
    return result
