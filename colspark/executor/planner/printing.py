"""The plan of a whole lineage as text, from the same planners that its tasks would ask."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator
from itertools import islice
from typing import TypeVar

from colspark.columns.column import Column
from colspark.columns.shapes import Shape
from colspark.compiler.model.json_sample import offering
from colspark.compiler.stage.callees import likely_refusal
from colspark.core.settings import Settings
from colspark.executor.lines import line_of_steps
from colspark.executor.operators.python import PythonSteps
from colspark.executor.operators.scan import Scan
from colspark.executor.planner.functions import functions_of
from colspark.executor.planner.kernels import SHAPELESS
from colspark.executor.planner.stage import COMPILE_ROWS, StagePlanner
from colspark.executor.planner.steps import FOLLOWS, StepPlanner
from colspark.plan.lineage import Node, ShuffleDependency
from colspark.plan.operations import Aggregator, Combine, Narrow, Source
from colspark.plan.stage import Parent, ShuffleSpec, StageNode, StagePlan
from colspark.plan.steps import BoundStep, Kind

T = TypeVar("T", bound=Hashable)

_UNKNOWN = "whether it compiles depends on the type of its rows, which only running it will show"


class Printer:
    """It reads the first batch of each input, and runs none of the user's functions."""

    def __init__(self, root: Node, settings: Settings) -> None:
        self._settings = settings
        # For each stage: the node that it ends in, the shuffle that it writes, and its lines.
        self.stages: list[tuple[Node, int | None, list[str]]] = []
        self._lines: list[str] = []
        # By id, for each node and each shuffle: the stage that first has it, and the shape of its rows.
        self._nodes: dict[int, tuple[int, Shape | None]] = {}
        self._shuffles: dict[int, tuple[int, Shape | None]] = {}
        # The inputs that have been seen to hold no columns.
        self._shapeless: set[int] = set()
        self._scans: list[Scan] = []
        for node in _parents_first(root, lambda node: (d.parent for d in node.dependencies)):
            for shuffle in node.dependencies:
                if isinstance(shuffle, ShuffleDependency):
                    shape = self._stage(shuffle.parent, StagePlan.for_shuffle(shuffle, self._nodes))
                    self._shuffles[shuffle.shuffle_id] = len(self.stages), shape
                    self._lines[-1] += f" for {node.name}"
        # That of the root's rows, if the compiler can tell it without running them.
        self.shape = self._stage(root, StagePlan.for_result(root, print, self._nodes))

    def text(self, last_run: Callable[[Node, int | None], list[str]]) -> str:
        """`last_run` gives the lines of the plan that a stage had when it last ran, if it has."""
        lines = []
        for number, (end, shuffle_id, own) in enumerate(self.stages, 1):
            lines.append(f"Stage {number}, {end.num_partitions} task{'s' * (end.num_partitions != 1)}")
            lines += [f"  {line}" for text in own for line in text.splitlines()]
            if ran := last_run(end, shuffle_id):
                lines += ["  When it last ran:", *(f"    {line}" for line in ran)]
        if self._settings["colspark.compile"] == "auto":
            lines.append(
                f"A stage of under {COMPILE_ROWS:,} rows is interpreted, as compiling it would not pay."
            )
        return "\n".join(lines)

    def _stage(self, end: Node, plan: StagePlan) -> Shape | None:
        planner, write, self._lines = StagePlanner(plan, self._settings), plan.write, []
        self.stages.append((end, write.shuffle_id if write else None, self._lines))
        with planner.world.entered(), offering(self._first_rows):
            return self._nodes_and_write(planner, plan)

    def _first_rows(self) -> Iterator[Column]:
        """Those of each input so far, from which the types in any later step's JSON are guessed."""
        return (column for scan in self._scans for column in islice(scan.first_columns(), 1))

    def _nodes_and_write(self, planner: StagePlanner, plan: StagePlan) -> Shape | None:
        for node_id in _parents_first(plan.root, lambda i: _parents(plan.nodes[i])):
            node = plan.nodes[node_id]
            if node_id in self._nodes:
                self._lines.append(f"{node.name} at {node.call_site}, as in stage {self._nodes[node_id][0]}")
            elif node.storage_level or not isinstance(node.operation, Narrow):
                self._nodes[node_id] = len(self.stages), self._node(planner, node)
        shape = self._run(planner, plan.nodes[plan.root], planner.aggregator)
        if (write := plan.write) is not None:
            if addressing := planner.addressing(write):
                self._steps(addressing, shape, False)
            self._lines.append(planner.writer(write).line.text)
        return shape

    def _node(self, planner: StagePlanner, node: StageNode) -> Shape | None:
        if isinstance(node.operation, Narrow):
            shape = self._run(planner, node)
        else:
            aggregator = node.operation.aggregator if isinstance(node.operation, Combine) else None
            shapes = []
            for entry in node.inputs:
                if isinstance(entry, ShuffleSpec):
                    stage, shape = self._shuffles[entry.shuffle_id]
                    self._lines.append(f"{planner.reader(entry, node).line.text}: that of stage {stage}")
                else:
                    shape = self._run(planner, planner.nodes[entry.node_id], aggregator, node)
                shapes.append(shape)
            operator = planner.operator(node)
            self._scans += [operator] if isinstance(operator, Scan) else []
            line = operator.line_for(tuple(shapes))
            shape = line.shape
            if aggregator and shapes == [None] and line.steps[0].reason == SHAPELESS:
                self._lines.append(f"{node.name}, merging by key: {_UNKNOWN}")
            else:
                self._lines.append(line.text)
            if shape is None and isinstance(node.operation, Source):
                self._shapeless.add(node.id)
        if node.storage_level:
            self._lines.append(planner.cache(node).line.text)
        return shape

    def _run(
        self,
        planner: StagePlanner,
        last: StageNode,
        aggregator: Aggregator | None = None,
        node: StageNode | None = None,
    ) -> Shape | None:
        """Print the steps that lead up to a node's rows, and those of an aggregator that reads them."""
        run = []
        while last.id not in self._nodes:
            run.append(last)
            last = planner.nodes[next(_parents(last))]
        steps = planner.steps(run[::-1], aggregator, node if aggregator else None)
        scan = (
            planner.operator(last) if isinstance(last.operation, Source) and not last.storage_level else None
        )
        if isinstance(scan, Scan) and (judge := steps.judge()) and (text := scan.skipping_text(judge)):
            self._lines.append(text)
        return self._steps(steps, self._nodes[last.id][1], last.id in self._shapeless)

    def _steps(self, planner: StepPlanner, shape: Shape | None, is_shapeless: bool) -> Shape | None:
        position, is_live, is_never = 0, False, self._settings["colspark.compile"] == "never"
        while position < len(planner.steps):
            step = planner.steps[position]
            if is_live and not planner.sampling(position):
                operators = planner.after_python(position, None)
            elif shape or is_never or step.kind is Kind.MAP_BATCHES or (is_shapeless and not position):
                operators = planner.after_columns(position, shape)
            elif reason := _foreseen(step):
                operators = [planner.python(position, position, reason)]
            else:
                self._lines.append(f"{step.name}: {_UNKNOWN}")
                position, shape, is_live = position + 1, None, False
                continue
            for operator in operators:
                line = operator.line
                position, shape = position + len(line.steps), line.shape
                is_live = (
                    isinstance(operator, PythonSteps) and line.steps[-1].step.kind is not Kind.MAP_BATCHES
                )
                # A step that was never tried, as it follows another, may have a reason of its own.
                steps = [
                    p._replace(reason=_foreseen(p.step) or FOLLOWS) if p.reason == FOLLOWS else p
                    for p in line.steps
                ]
                self._lines.append(
                    line.text if steps == list(line.steps) else line_of_steps(steps, shape).text
                )
        return shape


def _foreseen(step: BoundStep) -> str | None:
    return next((refusal.reason for refusal in map(likely_refusal, functions_of(step)) if refusal), None)


def _parents(node: StageNode) -> Iterator[int]:
    return (entry.node_id for entry in node.inputs if isinstance(entry, Parent))


def _parents_first(root: T, parents: Callable[[T], Iterable[T]]) -> list[T]:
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
