"""What NumPy takes for an array: its own, whether captured or made, and sequences of numbers or of rows."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from colspark.columns.column import Column
from colspark.columns.shapes import BOOL, FLOAT, INT, STR, NumpyScalar, Vector
from colspark.compiler import refusals
from colspark.compiler.emit.arrays import (
    Array,
    Elements,
    Matrix,
    array_in,
    compute,
    dense_at,
    listed,
    new_elements,
    new_matrix,
)
from colspark.compiler.emit.column_reads import ColumnList
from colspark.compiler.emit.dispatch import apply
from colspark.compiler.emit.emitter import Emitter
from colspark.compiler.emit.iteration import as_expected, for_each
from colspark.compiler.emit.patterns import HostType, matches, record, sequence
from colspark.compiler.ir.operands import FALSE, Operand
from colspark.compiler.ir.operations import Effect
from colspark.compiler.model import captures
from colspark.compiler.model.captures import Ref
from colspark.compiler.model.frame import NumpyCall, Request
from colspark.compiler.model.notes import READS_CONTAINER
from colspark.compiler.model.values import (
    REGISTER_VECTOR_WIDTH,
    ArrayType,
    OwnType,
    Record,
    RecordType,
    SequenceType,
    Type,
    Value,
    describe,
    element_kind,
    options_of,
)
from colspark.compiler.python import objects
from colspark.compiler.refusals import Unsupported
from colspark.compiler.rules.numpy.elements import (
    DEFAULT_DTYPES,
    cast,
    convert,
    dtype_of,
    is_not_finite,
    letter,
)

# A captured matrix with more rows is taken for a table to look things up in, whose length may change.
MAX_FIXED_ROWS = 256


@dataclass(frozen=True)
class LongVector(OwnType):
    """A long captured vector. Its length joins the kernel's signature only if the code needs it."""

    dtype: str
    ref: Ref
    name = "ndarray"

    @property
    def python_class(self) -> type:
        return np.ndarray


NUMBER = (NumpyScalar, BOOL, INT, FLOAT)
ARRAY = (Vector, LongVector, ArrayType)
ARRAY_LIKE = (ARRAY, record("tuple", "list", "named"), sequence("list", "tuple", "range"))


@captures.pinned
def _layout(array: np.ndarray) -> Hashable:
    """Its dtype, the lengths that a kernel is written for, and whether it is stored by columns."""
    if not (array.dtype.isnative and array.dtype.kind in "biuf" and array.ndim in (1, 2)):
        return None
    most = MAX_FIXED_ROWS if array.ndim == 2 else REGISTER_VECTOR_WIDTH
    lengths = len(array) if len(array) <= most else None, *array.shape[1:]
    return array.dtype.name, lengths, array.flags.fnc


@captures.conversion
def _array_column(array: np.ndarray, _: None) -> Column:
    return Column(NumpyScalar(array.dtype.name), len(array), (array.ravel("A"),))


def _captured_array(out: Emitter, ref: Ref) -> Value:
    layout = out.fetch(ref, _layout).object.value
    if layout is None or layout[0] not in ("float32", "float64", "bool") and "int" not in layout[0]:
        return Value(HostType(ref.object, ref))
    dtype, lengths, is_transposed = layout
    out.notes.add(READS_CONTAINER)
    if len(lengths) == 1:
        return (
            objects.captured_leaf(out, ref, Vector(dtype, *lengths))
            if lengths[0]
            else Value(LongVector(dtype, ref))
        )
    address, count = _captured_elements(out, ref)
    return dense_at(dtype, address, [lengths[0] or count, lengths[1]], is_transposed).view(out)


objects.CONVERTERS[np.ndarray] = _captured_array


def _captured_elements(out: Emitter, ref: Ref) -> tuple[Operand, Operand]:
    """Their address, and the array's `len`."""
    place, length = objects.captured_column(out, out.fetch(ref, _array_column))
    return place.buffer(out, 0), length


def array_of(out: Emitter, value: Value, dtype: str | None = None, is_fixed: bool = True) -> Array:
    """`np.asarray(value, dtype)`. If `is_fixed`, a captured vector's length is an int."""
    own = value.type
    if isinstance(own, LongVector):
        address, length = _captured_elements(out, own.ref)
        fixed = out.fetch(own.ref, captures.length).object.value if is_fixed else length
        found: Array = Elements(own.dtype, fixed, address)
    elif isinstance(own, Vector | ArrayType):
        found = array_in(value)
    elif not matches(ARRAY_LIKE, value):
        raise Unsupported(f"an array made of {describe(own)}", "one made of a list or a tuple does")
    elif any(map(_is_row, _item_types(out, value))):
        found = _stacked(out, value, dtype)
    elif isinstance(value, Record):
        common = dtype or _common_dtype(value.type.items)
        out.step_aside_if(out.negate(_any_of_dtype(out, value.items, common)) if not dtype else FALSE)
        found = listed(out, common, [item_as(out, item, common, dtype is not None) for item in value.items])
    else:
        found = _gathered(out, value, dtype)
    return as_type(out, found, dtype or found.dtype)


def elements_of(out: Emitter, value: Value, dtype: str | None = None) -> Elements:
    found = array_of(out, value, dtype)
    if isinstance(found, Matrix):
        raise Unsupported("this operation on a matrix", "that on an array of one dimension does")
    return found


def raveled(out: Emitter, array: Array) -> Elements:
    """Row after row."""
    if isinstance(array, Elements):
        return array
    return (array if array.is_dense and not array.is_transposed else array.copy(out, False)).flat(out)


def as_type(out: Emitter, array: Any, dtype: str) -> Any:
    """The array itself if it has that dtype, and otherwise a copy."""
    if dtype == array.dtype:
        return array
    if isinstance(array, Matrix):
        elements = as_type(out, array.dense(out).flat(out), dtype).dense(out)
        return dense_at(dtype, elements.address, array.lengths, array.is_transposed)
    return compute(out, dtype, array.length, lambda i: cast(out, array.at(out, i), array.dtype, dtype))


def common_length(out: Emitter, lengths: Sequence[Any]) -> Any:
    """That of arrays which must be equally long. It is fixed if one of theirs is."""
    first = next((length for length in lengths if isinstance(length, int)), lengths[0])
    for length in lengths:
        if isinstance(length, int) and length != first:
            raise out.throw(ValueError)
        if not isinstance(length, int) and length is not first:
            out.step_aside_if(out.compare("ne", length, first))
    return first


def _item_types(out: Emitter, items: Value) -> Sequence[Type]:
    types = items.type.items if isinstance(items, Record) else [items.type.item_type(out)]
    return [option for type in types if type is not None for option in options_of(type)]


def _is_row(type: Type) -> bool:
    return isinstance(type, (*ARRAY, RecordType, SequenceType))


def _own_dtype(type: Any) -> str | None:
    return type.dtype if isinstance(type, NumpyScalar) else DEFAULT_DTYPES.get(type)


def _common_dtype(types: Sequence[Any]) -> str:
    """The dtype of an array with an item of each type. Where an item has several, the widest counts."""
    choices = [[dtype for dtype in map(_own_dtype, options_of(type)) if dtype] for type in types]
    if not all(choices):
        raise Unsupported(
            f"an array of {refusals.listed(dict.fromkeys(map(describe, types)))}", "one of numbers does"
        )
    return np.result_type(*(dtype for options in choices for dtype in options)).name if choices else "float64"


def _any_of_dtype(out: Emitter, items: Sequence[Value], dtype: str) -> Operand:
    """Whether these items, as the row has them, are sure to make an array of this dtype."""
    settled = [item.type for item in items if _own_dtype(item.type)]
    if len(settled) == len(items) or (settled and _common_dtype(settled) == dtype):
        return out.negate(FALSE)
    found: Operand = FALSE
    for item in items:
        for option in options_of(item.type):
            found = out.either(found, out.holds(item, option) if _own_dtype(option) == dtype else FALSE)
    return found


def item_as(out: Emitter, item: Value, dtype: str, reads_text: bool = False) -> Operand:
    def as_element(option: Value) -> Value:
        if option.type == STR and reads_text and dtype != "bool":
            with out.uncaught():
                option = apply(out, float if letter(dtype) == "f" else int, option)
        if not _own_dtype(option.type):
            raise Unsupported(f"an array of {describe(option.type)}", "one of numbers does")
        if option.type not in DEFAULT_DTYPES and not np.can_cast(dtype_of(option), dtype) and "int" in dtype:
            with out.uncaught():
                option = apply(out, int, option)
        with out.uncaught():
            return Value(NumpyScalar(dtype), [convert(out, option, dtype)])

    return out.cases(item, as_element).word


def _gathered(out: Emitter, items: Value, dtype: str | None) -> Elements:
    own, length = items.type, items.type.length(out, items)
    item_type = own.item_type(out)
    common = dtype or _common_dtype([] if item_type is None else [item_type])
    if not dtype and common != "float64":
        # That is the dtype of an empty array.
        out.step_aside_if(out.compare("eq", length, 0))
    if isinstance(own, ColumnList) and item_type in (INT, FLOAT) and common == DEFAULT_DTYPES[item_type]:
        return Elements(common, length, out.offset(own.place.buffer(out, 0), items.parts[0], 8))
    result, is_sure = new_elements(out, common, length), out.variable(out.compare("eq", length, 0), "i1")
    with out.count(0, length) as i:
        item = own.item(out, items, i)
        result.put(out, i, item_as(out, item, common, dtype is not None))
        out.set(
            is_sure, out.either(out.get(is_sure), _any_of_dtype(out, [item], common)) if not dtype else FALSE
        )
    out.step_aside_if(FALSE if dtype else out.negate(out.get(is_sure)))
    return result


def _stacked(out: Emitter, rows: Value, dtype: str | None) -> Matrix:
    """The matrix of some rows. With none, or with rows of different lengths, NumPy makes no matrix."""
    count = len(rows.items) if isinstance(rows, Record) else rows.type.length(out, rows)
    out.step_aside_if(out.compare("eq", count, 0))

    def elements(row: Value, dtype: str | None) -> Elements:
        row = (isinstance(row.type, SequenceType) and as_expected(out, row)) or row
        return elements_of(out, row, dtype)

    seen: list[Elements] = []

    def length_of(row: Value) -> Value:
        seen.append(elements(row, dtype))
        return Value(INT, [seen[-1].length])

    firsts = rows.items if isinstance(rows, Record) else [rows.type.item(out, rows, 0)]
    width = next(iter([out.cases(row, length_of).word for row in firsts]))
    width = seen[0].length if len({own.length for own in seen}) == 1 else width
    common = np.result_type(*(own.dtype for own in seen)).name
    if not isinstance(rows, Record) and any(own.dtype != common for own in seen):
        raise Unsupported("a matrix whose dtype depends on the row", "one with a `dtype` does")
    result, position = new_matrix(out, common, [count, width]), out.variable(0)

    def put(row: Value) -> Value:
        source = as_type(out, elements(row, dtype), common)
        out.step_aside_if(out.compare("ne", source.length, width))
        if isinstance(width, int) and isinstance(source.length, int) and width != source.length:
            raise out.step_aside()
        target = result.row(out, out.increase(position))
        target.length = source.length if source.registers else width
        target.assign(out, source)
        return Value(INT, [0])

    for_each(out, rows, lambda row: out.cases(row, put))
    return result


def call_numpy(out: Emitter, function: Any, *arrays: Array) -> None:
    """Have NumPy itself run a function that fills the last of these arrays, which are all in memory."""
    words = [word for array in arrays for word in (array.address, *array.lengths, *array.steps)]
    address = out.allocate(8 * len(words))
    for i, word in enumerate(words):
        out.store("i64", out.add(address, 8 * i), word)
    calls = out.layout.numpy_calls
    calls.append(NumpyCall(function, tuple((array.dtype, len(array.lengths)) for array in arrays)))
    out.ask(Request.CALL_NUMPY, address, [], len(calls) - 1)


def require_finite(out: Emitter, result: Elements, sources: Sequence[Elements] = ()) -> None:
    """Step aside unless all the floats are finite, as NumPy may warn of them.

    If any of `sources` that is not finite makes `result` so too, this check takes over from theirs.
    """
    dtype, kind = result.dtype, element_kind(result.dtype)
    if not result.registers:
        is_odd = out.variable(0)
        with out.count(0, result.length) as i:
            found = out.to_word("i1", is_not_finite(out, dtype, result.at(out, i)))
            out.set(is_odd, out.op("or", out.get(is_odd), found))
        out.step_aside_if(out.compare("ne", out.get(is_odd), 0))
        return
    checks = out.once("finite checks", dict)
    for source in sources:
        _withdraw(out, checks.get(tuple(source.registers)))
    total = result.registers[0]
    for register in result.registers[1:]:
        total = out.float_op("fadd", total, register, kind=kind)
    out.step_aside_if(is_not_finite(out, dtype, total))
    checks[tuple(result.registers)] = out.block.instructions[-1]


def _withdraw(out: Emitter, guard: object) -> None:
    """Remove a guard, if it is in this block and nothing has been changed since."""
    instructions = out.block.instructions
    for i in reversed(range(len(instructions) if guard else 0)):
        if instructions[i] is guard:
            del instructions[i]
            return
        if instructions[i].effect in (Effect.WRITE, Effect.TENTATIVE, Effect.SET):
            return
