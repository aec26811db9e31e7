"""Leaving out of a shuffle, and of the scans before it, the fields and values that no later step reads.

Such a shuffle is written again if a later job needs more, so only a stage that nobody could tell had run
twice is ever pruned. The order of a join's or a group's rows depends on the sizes of its inputs, so those
stay whole wherever that order could be compared with a later job's.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from itertools import dropwhile
from typing import NamedTuple

from colspark.columns.column import Chunk, Column
from colspark.columns.layouts import Union
from colspark.columns.shapes import NONE, Shape, Struct
from colspark.plan.lineage import Node, ShuffleDependency
from colspark.plan.needs import (
    ANYTHING,
    EVERYTHING,
    LEN,
    LIST,
    NOTHING,
    ROW,
    SUM,
    USES_EVERYTHING,
    Look,
    Needs,
    Packed,
    Part,
    Ranking,
    Use,
    by_field,
    is_everything,
)
from colspark.plan.operations import Combine, Concatenate, Group, Join, Narrow, Operation, Sort, Zip
from colspark.plan.partitioners import HashPartitioner, RangePartitioner, RoundRobinPartitioner
from colspark.plan.steps import ROW_WISE, Kind

# With fewer rows behind a stage, finding out what it needs takes longer than carrying everything.
FEWEST_ROWS = 100_000
# A narrower record is kept whole: it would save too little to risk writing the shuffle again.
FEWEST_FIELDS = 4
# The best so far of each key are kept in order, which is slow for many more than this.
MOST_RANKED = 32

_FIRST, _SECOND = Look("item", 0), Look("item", 1)
_KEY, _VALUE, _OF_PAIR = Part((_FIRST,)), Part((_SECOND,)), ((_FIRST, ANYTHING), (_SECOND,))
_USES_OF_JOIN = [Use(Packed((_KEY, Packed(both))), _OF_PAIR) for both in [(_VALUE, None), (None, _VALUE)]]
_SUMMARIES = (Kind.COUNT, Kind.SUM, Kind.REDUCE, Kind.FOLD, Kind.TOP, Kind.SKETCH)


class StageNeeds(NamedTuple):
    # What is needed of each node's rows, by its id, and of each shuffle that the stage reads, by that's.
    nodes: dict[int, Needs]
    shuffles: dict[int, Needs]


def may_prune(shuffle: ShuffleDependency) -> bool:
    """A partition function of the user's might not give the same twice."""
    is_plain = isinstance(shuffle.partitioner, HashPartitioner | RangePartitioner | RoundRobinPartitioner)
    return is_plain and shuffle.aggregator is None and shuffle.parent.estimate.source_rows >= FEWEST_ROWS


def is_repeatable(nodes: Sequence[Node]) -> bool:
    """Whether computing them again gives the same rows, and leaves no trace."""
    return not any(map(_may_have_effects, nodes))


def shows_order(written: ShuffleDependency | None, needs: Needs) -> bool:
    """Whether a stage's rows must have the same order each time, given the shuffle that it writes, if any.

    A whole shuffle is written only once, and a pruned join or group shows no order of its own.
    """
    return written is None or not (is_everything(needs) or isinstance(written.reader, Join | Group))


def stage_needs(nodes: Sequence[Node], last: Needs, is_ordered: bool) -> StageNeeds:
    """`nodes` are those of a stage, parents first, and `last` is what is needed of the last one's rows."""
    found = StageNeeds({nodes[-1].id: last}, {})
    ordered = {nodes[-1].id} if is_ordered else set()
    for node in reversed(nodes):
        if node.storage_level is not None:
            found.nodes[node.id] = EVERYTHING
            ordered.add(node.id)
        own = found.nodes.setdefault(node.id, EVERYTHING)
        if _shows_input_order(node.operation, node.id in ordered):
            ordered.update(d.parent.id for d in node.dependencies if not isinstance(d, ShuffleDependency))
            own = EVERYTHING if isinstance(node.operation, Join | Group) else own
        for side, dependency in enumerate(node.dependencies):
            needs = own
            for use in reversed(_uses_of_input(node, side)):
                needs = use.before(needs)
            if isinstance(node.operation, Group) and len(node.dependencies) == 1:
                needs = _needs_of_grouped(own)
            elif isinstance(node.operation, Sort) and is_everything(own):
                needs = EVERYTHING
            if not isinstance(dependency, ShuffleDependency):
                found.nodes[dependency.parent.id] = found.nodes.get(dependency.parent.id, NOTHING) | needs
            elif isinstance(dependency.partitioner, RoundRobinPartitioner):
                found.shuffles[dependency.shuffle_id] = needs
            else:
                found.shuffles[dependency.shuffle_id] = needs.union(_OF_PAIR)
    return found


def _shows_input_order(operation: Operation, is_ordered: bool) -> bool:
    if isinstance(operation, Narrow):
        first = next((step.kind for step in operation.steps if step.kind not in ROW_WISE), None)
        return is_ordered if first is None else first not in _SUMMARIES
    return is_ordered or isinstance(operation, Zip)


def _needs_of_grouped(needs: Needs) -> Needs:
    """What is needed of the pairs that go into groups, given what is needed of those."""
    if any(path[0] not in (_FIRST, _SECOND, Look("unpack", 2)) for path in needs):
        return EVERYTHING
    # A list of a group's values serves as the group does.
    looks = {tuple(dropwhile(LIST.__eq__, path[1:])) for path in needs if path[0] == _SECOND} - {()}
    if looks and looks <= {(LEN,), (SUM,)}:
        return frozenset({*_OF_PAIR, *((_SECOND, Look("counted", look.name)) for (look,) in looks)})
    # Sorting a group looks at none of its values in particular. What is then done with the list may.
    looks = {path for path in looks if [look.how for look in path] != ["sorted"]}
    if not looks or any(look.how != "best" or look.name.count > MOST_RANKED for look, *_ in looks):
        return EVERYTHING
    return frozenset({*_OF_PAIR, *((_SECOND, Look("ranked", look.name)) for look, *_ in looks)})


def counts_in(needs: Needs) -> set[str]:
    """The names `len`, `sum` or both, if that is all that is needed of the values in a group's shuffle."""
    return {path[1].name for path in needs if path[-1].how == "counted"}


def rankings_in(needs: Needs) -> list[Ranking]:
    """Those that are all that is needed of the values in a group's shuffle, if there are any."""
    return sorted((path[1].name for path in needs if path[-1].how == "ranked"), key=repr)


def _may_have_effects(node: Node) -> bool:
    if isinstance(operation := node.operation, Combine):
        return operation.aggregator.has_user_code
    return isinstance(operation, Narrow) and _uses(node, operation) is None


def _uses(node: Node, operation: Narrow) -> Sequence[Use] | None:
    return node.find_uses(operation) if node.find_uses and not node.is_barrier else None


def _uses_of_input(node: Node, side: int) -> Sequence[Use]:
    match node.operation:
        case Narrow() as operation:
            return _uses(node, operation) or [USES_EVERYTHING]
        case Concatenate():
            return []
        case Sort(values_only=values_only):
            return [Use(_VALUE if values_only else ROW, _OF_PAIR)]
        case Join(how="anti"):
            return [Use(None if side else ROW, _OF_PAIR)]
        case Join():
            return [_USES_OF_JOIN[side]]
    return [USES_EVERYTHING]


def pruned(chunk: Chunk, needs: Needs) -> Chunk:
    """The rows with `None` in the fields that are not needed. It is the same chunk if all are."""
    return _cut(chunk, _pruned_shape(chunk.shape, needs)) if isinstance(chunk, Column) else chunk


@lru_cache(maxsize=256)
def _pruned_shape(shape: Shape, needs: Needs) -> Shape:
    if isinstance(shape, Union):
        return shape.with_children([_pruned_shape(option, needs) for option in shape.children])
    if not isinstance(shape, Struct) or (fields := by_field(shape, needs)) is None:
        return shape
    is_wide = len(shape.items) >= FEWEST_FIELDS
    return shape.with_children(
        [
            NONE if is_wide and not fields.get(i) else _pruned_shape(item, fields.get(i, NOTHING))
            for i, item in enumerate(shape.items)
        ]
    )


def _cut(column: Column, shape: Shape) -> Column:
    if shape == column.shape:
        return column
    if shape == NONE:
        return Column(NONE, column.length)
    return Column(shape, column.length, column.buffers, list(map(_cut, column.children, shape.children)))
