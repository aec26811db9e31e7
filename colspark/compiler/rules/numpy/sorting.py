"""`sort` and `argsort`. Where NumPy's order for equal elements would show, NumPy is asked for it."""

from __future__ import annotations

from typing import Any

import numpy as np

from colspark.columns.shapes import INT, STR
from colspark.compiler.emit.array_ownership import new_array, require_writable
from colspark.compiler.emit.arrays import Array, Elements, new_elements, new_matrix
from colspark.compiler.emit.emitter import Emitter
from colspark.compiler.emit.rule_table import method, rule
from colspark.compiler.ir.operands import FALSE, Operand
from colspark.compiler.model.values import INT_MAX, INT_MIN, Value, none
from colspark.compiler.refusals import Unsupported
from colspark.compiler.rules.numpy.elements import cast, letter
from colspark.compiler.rules.numpy.reductions import axis_of
from colspark.compiler.rules.numpy.storage import ARRAY, ARRAY_LIKE, array_of, call_numpy
from colspark.compiler.rules.numpy.writing import assign
from colspark_kernels.sorting import COUNTER_BYTES, order_words

# Up to this many elements, comparing each with all the others, several at a time, beats sorting them.
FEW_ELEMENTS = 96
# From this many on, NumPy's vectorised sort saves more than calling NumPy costs.
MANY_ELEMENTS = 4096


def _words(out: Emitter, source: Elements) -> tuple[Elements, Operand]:
    """Ints in the order of the elements, and whether there is a NaN or a negative zero among those."""
    is_odd = out.variable(0)

    def word(index: Operand) -> Operand:
        x = source.at(out, index)
        if letter(source.dtype) != "f":
            return (
                out.op("xor", x, INT_MIN) if source.dtype == "uint64" else cast(out, x, source.dtype, "int64")
            )
        bits = out.to_word("double", x := cast(out, x, source.dtype, "float64"))
        found = out.either(out.compare_floats("uno", x, x), out.compare("eq", bits, INT_MIN))
        out.set(is_odd, out.op("or", out.get(is_odd), out.to_word("i1", found)))
        return out.op("xor", bits, out.op("and", out.op("ashr", bits, 63), INT_MAX))

    return new_elements(out, "int64", source.length).fill(out, word), out.compare("ne", out.get(is_odd), 0)


def _stable_order(out: Emitter, words: Elements) -> Elements:
    count = words.length
    order = new_elements(out, "int64", count)

    def by_ranks() -> Value:
        # How many elements with each number of smaller ones have been placed.
        ties = new_elements(out, "int64", count).fill(out, lambda _: 0)
        with out.count(0, count) as i:
            word, smaller = words.at(out, i), out.variable(0)
            with out.count(0, count) as j:
                out.increase(smaller, out.to_word("i1", out.compare("slt", words.at(out, j), word)))
            earlier = ties.at(out, rank := out.get(smaller))
            ties.put(out, rank, out.add(earlier, 1))
            order.put(out, out.add(rank, earlier), i)
        return none()

    def by_digits() -> Value:
        space = out.allocate(out.add(out.op("mul", count, 40), COUNTER_BYTES))
        out.run(order_words, words.address, count, 0, space, order.address)
        out.release(space)
        return none()

    if isinstance(count, int):
        (by_ranks if count <= FEW_ELEMENTS else by_digits)()
    else:
        out.branch(out.compare("sle", count, FEW_ELEMENTS), by_ranks, by_digits)
    return order


def _sort_in_numpy(source: np.ndarray, target: np.ndarray) -> None:
    target[:] = source
    target.sort()


def _argsort_in_numpy(source: np.ndarray, target: np.ndarray) -> None:
    target[:] = source.argsort()


def _sort_into(out: Emitter, source: Elements, target: Elements, is_stable: bool) -> None:
    words, is_odd = _words(out, source)

    def by_numpy() -> Value:
        out.step_aside_if(is_odd if is_stable else FALSE)
        call_numpy(out, _sort_in_numpy, source, target)
        return none()

    def here() -> Value:
        order = _stable_order(out, words)
        target.fill(out, lambda i: source.at(out, order.at(out, i)))
        return none()

    out.branch(out.either(is_odd, out.compare("sge", source.length, MANY_ELEMENTS)), by_numpy, here)


def _argsort_into(out: Emitter, source: Elements, target: Elements, is_stable: bool) -> None:
    words, is_odd = _words(out, source)
    target.assign(out, _stable_order(out, words))
    if is_stable:
        out.step_aside_if(is_odd)
        return
    has_ties = out.variable(is_odd, "i1")
    with out.count(1, source.length) as i:
        before, word = (words.at(out, target.at(out, place)) for place in (out.add(i, -1), i))
        out.set(has_ties, out.either(out.get(has_ties), out.compare("eq", before, word)))
    with out.when(out.get(has_ties)):
        call_numpy(out, _argsort_in_numpy, source, target)


def _ordered(out: Emitter, write: Any, array: Array, axis: Value | None, kind: Value | None) -> Array:
    name = out.constant(kind) if kind else "quicksort"
    if name not in ("quicksort", "stable", "mergesort"):
        raise Unsupported("this `kind` of sort", "the default does, and `stable`")
    dtype, along = array.dtype if write is _sort_into else "int64", axis_of(out, array, axis)
    if isinstance(array, Elements):
        vector = new_elements(out, dtype, array.length)
        write(out, array.in_memory(out), vector, name != "quicksort")
        return vector
    result = new_matrix(out, dtype, array.lengths, array.is_transposed and write is _sort_into)
    sources, targets = (array.T, result.T) if along == 0 else (array, result)
    with out.count(0, sources.lengths[0]) as i:
        write(out, sources.row(out, i), targets.row(out, i), name != "quicksort")
    return result


@rule(np.sort, ARRAY_LIKE, INT, STR)
def _sorted(out: Emitter, a: Value, /, axis: Value | None = None, kind: Value | None = None) -> Value:
    return new_array(out, _ordered(out, _sort_into, array_of(out, a), axis, kind))


@rule(np.argsort, ARRAY_LIKE, INT, STR)
@method("argsort", ARRAY, INT, STR)
def _argsort(out: Emitter, a: Value, /, axis: Value | None = None, kind: Value | None = None) -> Value:
    return new_array(out, _ordered(out, _argsort_into, array_of(out, a), axis, kind))


@method("sort", ARRAY, INT, STR)
def _sort(out: Emitter, a: Value, /, axis: Value | None = None, kind: Value | None = None) -> Value:
    require_writable(out, array := array_of(out, a))
    assign(out, array, _ordered(out, _sort_into, array, axis, kind))
    return none()
