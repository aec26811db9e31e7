"""Folding a key's gathered values into a state that may grow, which is then a container like any other."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

from colspark.columns.column import Column
from colspark.columns.shapes import BOOL, NONE, Binary, Nothing, NumpyScalar, Scalar, Vector
from colspark.compiler.emit.column_reads import ColumnHashed, ColumnList, ColumnPlace
from colspark.compiler.emit.copies import ROW, deep_copy
from colspark.compiler.emit.dispatch import call
from colspark.compiler.emit.emitter import Emitter
from colspark.compiler.emit.iteration import Adapter, cursor_of
from colspark.compiler.emit.merging import WideningVariable
from colspark.compiler.emit.patterns import ANY, host
from colspark.compiler.emit.rule_table import method, rule
from colspark.compiler.model import captures
from colspark.compiler.model.notes import ASSIGNS_FIELDS, CHANGES_OBJECTS, CHANGES_ROWS, READS_CONTAINER
from colspark.compiler.model.values import ArrayType, Value, leaves_of
from colspark.compiler.python import objects
from colspark.compiler.python.ownership import New, hand_over
from colspark.compiler.refusals import Unsupported
from colspark.compiler.rules.iterators import builtins
from colspark.core.trees import Tree

Function = Callable[..., Any]
# What one map task had of a key: the state so far, if there is one, and the values that came after.
KeyRun = tuple[Sequence[Any], Sequence[Any]]

# Learned when a state that is a record may have been taken from a captured table, which still holds it.
_MAY_BE_CAPTURED = "the state may be a captured record"
_COPIED = Scalar | Binary | NumpyScalar | Nothing | Vector | ArrayType | ColumnList | ColumnHashed


@captures.conversion
def _as_row(tree: Tree, _: None) -> Column | None:
    return objects.as_column([tree.value])


_class_name = captures.pinned(lambda tree: type(tree.value).__name__)


@method("copy", host(Tree))
def _copy_of_zero(out: Emitter, tree: Value, /) -> Value:
    column, zero = out.fetch(tree.type.ref, _as_row), None
    if column.object is not None:
        # The code gets only copies, so this does not count as reading a captured container.
        out.layout.captured[column.index] = None
        zero = ColumnPlace(column.object.shape, column.index, ()).read(out, 0)
    if zero is None or not all(isinstance(leaf, _COPIED) for leaf in leaves_of(zero.type)):
        name = out.fetch(tree.type.ref, _class_name).object.value
        refusal = Unsupported(
            f"this `{name}` as the zero value, of which each key needs its own copy",
            "a number, text, array or container of those does",
        )
        # No line of the user's is to blame.
        refusal.claim(None)
        raise refusal
    own = hand_over(out, deep_copy(out, zero))
    if isinstance(own, New):
        own.path = None
    return own


def fold_runs(create: Any, merge_value: Function, merge_states: Function, runs: Sequence[KeyRun]) -> Any:
    """A key's state, by exactly the calls that its map tasks and its reducer would have made.

    `create` is None if a first value is its own state, and False if every run has a state to start from.
    """

    def state_of(run: KeyRun) -> Any:
        seeds, values = run
        rest = iter(values)
        start = seeds[0] if seeds else next(rest) if create is None else create(next(rest))
        return reduce(merge_value, rest, start)

    return reduce(merge_states, map(state_of, runs))


@rule(fold_runs, ANY, ANY, ANY, ANY)
def _fold_runs(out: Emitter, create: Value, merge_value: Value, merge_states: Value, runs: Value, /) -> Value:
    facts, has_values = out.knowledge.facts, runs.type.item_type(out).items[1].item_type(out) is not None

    def merged(function: Value, state: Value, item: Value) -> Value:
        return call(out, function, state if _MAY_BE_CAPTURED in facts else hand_over(out, state), item)

    def state_of(run: Any) -> Value:
        seeds, values = run.items
        if not has_values:
            return seeds.type.item(out, seeds, 0)

        def first() -> Value:
            if create.type == BOOL:
                raise out.step_aside()
            value = values.type.item(out, values, 0)
            return deep_copy(out, value, (ROW, "first")) if create.type == NONE else call(out, create, value)

        is_new = out.compare("eq", seeds.type.length(out, seeds), 0)
        state = WideningVariable(
            out, out.branch(is_new, first, lambda: deep_copy(out, seeds.type.item(out, seeds, 0), "seed"))
        )
        with out.count(out.to_word("i1", is_new), values.type.length(out, values)) as index:
            out.poll()
            state.set(merged(merge_value, state.get(), values.type.item(out, values, index)))
        return state.get()

    cursor = cursor_of(out, runs)
    _, total = builtins.reduce(
        out,
        Adapter(lambda done: state_of(cursor.next(out, done))),
        lambda state: state if has_values else deep_copy(out, state, "seed"),
        lambda state, other: merged(merge_states, state, other),
    )
    if ASSIGNS_FIELDS in out.notes and READS_CONTAINER in out.notes and _MAY_BE_CAPTURED not in facts:
        raise out.relearn(_MAY_BE_CAPTURED)
    if not out.notes.isdisjoint([CHANGES_OBJECTS, ASSIGNS_FIELDS]):
        out.notes.add(CHANGES_ROWS)
    return total()
