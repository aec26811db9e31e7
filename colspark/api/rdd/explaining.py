"""The text of `RDD.explain`: the stages, and what the compiler makes of each run of steps in them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, islice

from colspark.columns.column import Column
from colspark.columns.reshape import unify_all
from colspark.columns.shapes import NONE, List, Shape, Struct, describe, union
from colspark.compiler.refusals import Refusal
from colspark.compiler.stage.sinks import Keyed
from colspark.core.settings import Settings
from colspark.executor import sampling
from colspark.executor.fusion.chain import Chain, thawed
from colspark.executor.interpret import BoundStep
from colspark.executor.state import COMPILE_ROWS
from colspark.plan.lineage import NarrowDependency, Node, ShuffleDependency
from colspark.plan.operations import Aggregator, Cartesian, Combine, Group, Join, Narrow, Sort, Source, Zip
from colspark.plan.steps import Step

# How many partitions of an input, and chunks of each, are searched for rows that have a shape.
_SPLITS_TRIED = 64
_CHUNKS_TRIED = 4
_UNKNOWN = "whether it compiles depends on the type of its rows, which only running it will show"


@dataclass(frozen=True)
class _Account:
    """What a node does, in lines of text, and the shape of its rows if that is known beforehand."""

    lines: list[str]
    shape: Shape | None
    # Without a shape, what to say of the steps that read these rows.
    obstacle: str = _UNKNOWN


def explanation(root: Node, settings: Settings) -> str:
    mode = settings["colspark.compile"]
    accounts = _accounts(root, may_compile=mode != "never")
    # The node that each stage ends in, with the node that reads its shuffle.
    ends: list[tuple[Node, Node | None]] = [
        (d.parent, node) for node in accounts for d in node.dependencies if isinstance(d, ShuffleDependency)
    ]
    ends.append((root, None))

    lines: list[str] = []
    first_stage: dict[Node, int] = {}
    feeders: dict[Node | None, list[int]] = {}
    for stage, (end, reader) in enumerate(ends, 1):
        lines.append(f"Stage {stage}, {end.num_partitions} task{'s' * (end.num_partitions != 1)}")
        for node in _parents_first(end, lambda node: () if node in first_stage else _narrow_parents(node)):
            if (earlier := first_stage.setdefault(node, stage)) != stage:
                lines.append(f"  {node.name} at {node.call_site}, as in stage {earlier}")
                continue
            lines += [f"  read the shuffle of stage {feeder}" for feeder in feeders.get(node, ())]
            lines += [f"  {line}" for line in accounts[node].lines]
            lines += [f"  persist: {node.storage_level}"] if node.storage_level else []
        if reader is not None:
            feeders.setdefault(reader, []).append(stage)
            lines.append(
                f"  {'combine by key and ' * isinstance(reader.operation, Combine)}shuffle for {reader.name}"
            )
    if mode == "auto":
        lines.append(f"A stage of under {COMPILE_ROWS:,} rows is interpreted, as compiling it would not pay.")
    return "\n".join(lines)


def row_shape(root: Node) -> Shape | None:
    """The shape of the node's rows, if the compiler can tell it without running them."""
    return _accounts(root, may_compile=True)[root].shape


def _accounts(root: Node, may_compile: bool) -> dict[Node, _Account]:
    """Those of the whole lineage, parents first."""
    accounts: dict[Node, _Account] = {}
    for node in _parents_first(root, lambda node: (d.parent for d in node.dependencies)):
        accounts[node] = _account(node, [accounts[d.parent] for d in node.dependencies], may_compile)
    return accounts


def _narrow_parents(node: Node) -> Iterator[Node]:
    return (d.parent for d in node.dependencies if isinstance(d, NarrowDependency))


def _parents_first(root: Node, parents: Callable[[Node], Iterable[Node]]) -> list[Node]:
    order, seen = [], {root}
    path = [(root, iter(parents(root)))]
    while path:
        parent = next((p for p in path[-1][1] if p not in seen), None)
        if parent is None:
            order.append(path.pop()[0])
        else:
            seen.add(parent)
            path.append((parent, iter(parents(parent))))
    return order


def _account(node: Node, inputs: Sequence[_Account], may_compile: bool) -> _Account:
    title = f"{node.name} at {node.call_site}"
    operation = node.operation
    if isinstance(operation, Source):
        if shape := _first_shape(operation):
            return _Account([_with_rows(title, shape)], shape)
        return _Account([title], None, "not compiled: it has no rows of a type that columns hold")
    known = [account.shape for account in inputs if account.shape is not None]
    if isinstance(operation, Narrow | Combine) and not (known and may_compile):
        subject = _names(operation.steps) if isinstance(operation, Narrow) else title
        why = inputs[0].obstacle if may_compile else "not compiled: colspark.compile is never"
        return _Account([f"{subject}: {why}"], None)
    if isinstance(operation, Narrow):
        return _of_steps(node, operation, known[0])
    if isinstance(operation, Combine):
        return _of_combine(title, operation.aggregator, known[0])
    shape = _shape_after(node, known) if len(known) == len(inputs) else None
    return _Account([_with_rows(title, shape)], shape)


def _of_steps(node: Node, narrow: Narrow, shape: Shape) -> _Account:
    steps = narrow.steps
    verdict = sampling.judge(
        [BoundStep(s, narrow.arguments, i, node.id, 0) for i, s in enumerate(steps)], shape
    )
    lines = []
    if verdict.count:
        lines.append(_with_rows(f"compiled and fused: {_names(steps[: verdict.count])}", verdict.shape))
    if verdict.count == len(steps):
        return _Account(lines, verdict.shape)
    blamed = max(verdict.blamed, verdict.count)
    if before := steps[verdict.count : blamed]:
        lines.append(f"interpreted, to hand its objects to the next: {_names(before)}")
    lines.append(
        f"{steps[blamed].name}: " + (f"not compiled: {verdict.reason}" if verdict.reason else _UNKNOWN)
    )
    if after := steps[blamed + 1 :]:
        lines.append(f"interpreted after it: {_names(after)}")
    return _Account(lines, None)


def _of_combine(title: str, aggregator: Aggregator, shape: Shape) -> _Account:
    create, merge_value, merge_combiners = thawed(aggregator.functions)
    chain = Chain((), aggregator.functions)
    for functions in ((create, merge_value), (None, merge_combiners)):
        program = chain.program(shape, Keyed(None), functions)
        if isinstance(program, Refusal):
            return _Account([f"{title}: not compiled: {program.reason}"], None)
        if table := program.kernel.sink_plan.table:
            shape = Struct((table.key, table.state))
    return _Account([_with_rows(f"{title}: compiled", shape)], shape)


def _with_rows(text: str, shape: Shape | None) -> str:
    return text if shape is None else f"{text} -> {describe(shape)}"


def _names(steps: Iterable[Step]) -> str:
    runs = ((name, sum(1 for _ in repeats)) for name, repeats in groupby(step.name for step in steps))
    return ", ".join(name if count == 1 else f"{name} ({count} times)" for name, count in runs)


def _first_shape(source: Source) -> Shape | None:
    if source.splits and (declared := getattr(source.splits[0], "declared_shape", None)):
        return declared
    chunks = (c for split in source.splits[:_SPLITS_TRIED] for c in islice(split.read(), _CHUNKS_TRIED))
    return next((chunk.shape for chunk in islice(chunks, _CHUNKS_TRIED) if isinstance(chunk, Column)), None)


def _shape_after(node: Node, inputs: Sequence[Shape]) -> Shape | None:
    operation = node.operation
    if isinstance(operation, Zip | Cartesian):
        return Struct(tuple(inputs))
    if not isinstance(operation, Group | Join | Sort):
        return unify_all(inputs)
    pairs = [shape.items for shape in inputs if isinstance(shape, Struct) and len(shape.items) >= 2]
    if len(pairs) < len(inputs) or (key := unify_all(pair[0] for pair in pairs)) is None:
        return None
    values = [pair[1] for pair in pairs]
    match operation:
        case Sort(values_only=True):
            return values[0]
        case Sort() | Join("anti"):
            return Struct((key, values[0]))
        case Join(how):
            left = union(NONE, values[0]) if how in ("right", "full") else values[0]
            right = union(NONE, values[1]) if how in ("left", "full") else values[1]
            return Struct((key, Struct((left, right))))
    groups = tuple(List(value, "group") for value in values)
    return Struct((key, groups[0] if len(groups) == 1 else Struct(groups)))
