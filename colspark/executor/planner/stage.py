"""Gives each node of a stage its operator, and joins them up for a partition."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Any, NamedTuple

from colspark.compiler.refusals import Refusal
from colspark.core.settings import Settings
from colspark.core.world.thawing import World
from colspark.executor.lines import MERGING, Line, line_of_steps
from colspark.executor.operators.cache import Cache
from colspark.executor.operators.exchange import ShuffleRead, ShuffleWrite
from colspark.executor.operators.flow import Flow
from colspark.executor.operators.group import HashGroup
from colspark.executor.operators.interface import Operator, Shapes
from colspark.executor.operators.join import HashJoin
from colspark.executor.operators.merge import MergeAggregates, MergePlan
from colspark.executor.operators.pairing import Pairs
from colspark.executor.operators.scan import Chain, Scan
from colspark.executor.operators.shared_join import SharedJoin
from colspark.executor.operators.sort import RangeSort
from colspark.executor.planner import growing
from colspark.executor.planner.functions import arguments_of, fused, planned
from colspark.executor.planner.kernels import SHAPELESS, pairs_of
from colspark.executor.planner.sharing import Sharing
from colspark.executor.planner.steps import NEVER, StepPlanner, check_required
from colspark.executor.state import TaskState
from colspark.keys.hashing import hash_in_tasks
from colspark.plan import operations
from colspark.plan.operations import Aggregator, Combine, Concatenate, Narrow
from colspark.plan.partitioners import FunctionPartitioner
from colspark.plan.stage import Parent, ShuffleSpec, StageNode, StagePlan
from colspark.plan.steps import ROW_WISE, BoundStep, Kind
from colspark.runtime.table.sink import ANY_LAYOUT

# Below this many rows, interpreting takes less time than loading or making a kernel.
COMPILE_ROWS = 10_000
# A large job has loaded LLVM already. Its late stages are often small, yet would take as long as the rest.
LARGE_JOB_ROWS, COMPILE_ROWS_IN_LARGE_JOB = 500_000, 500
# A flow that reads other flows adds some twenty frames to the stack. Deeper ones are computed at once.
_MOST_DEPTH = 12
# Lines are in the order of their nodes' ids and their steps' indexes. Those of no node or step come after.
_LAST = 2**31 - 4


class _Built(NamedTuple):
    flow: Flow
    # How many flows are nested in it.
    depth: int = 0
    # The narrow nodes whose steps are still to be planned, with the partition of the last.
    run: tuple[StageNode, ...] = ()
    partition: int = 0


class StagePlanner:
    """All the tasks of a stage on an executor share it."""

    def __init__(self, plan: StagePlan, settings: Settings) -> None:
        # It is kept for as long as the plan lives, and so must not refer to that.
        self.nodes, self.root, self.write = plan.nodes, plan.root, plan.write
        self.aggregator = plan.write.aggregator if plan.write else None
        self.mode: str = settings["colspark.compile"]
        # The large side of a join waits for its small side.
        is_large = plan.job_rows >= LARGE_JOB_ROWS or (plan.write and plan.write.reported_keys)
        least = COMPILE_ROWS_IN_LARGE_JOB if is_large else COMPILE_ROWS
        self.compiled_rows = {"auto": least, "never": math.inf}.get(self.mode, 0)
        has_own_seed = settings.executor_environment.get("PYTHONHASHSEED", "0") != "0"
        self.world = World({} if has_own_seed else {"hash": hash_in_tasks})
        self.has_begun = False
        self._rows: int | None = None
        self._known: dict[Hashable, Any] = {}

    def flow(self, task: TaskState) -> Flow:
        """The rows of the task's partition; or for a map stage, a flow that writes them."""
        if self._rows is None:
            outputs = (output for outputs in task.task.map_outputs.values() for output in outputs)
            self._rows = task.task.plan.source_rows + sum(int(output.rows.sum()) for output in outputs)
        task.expect_rows(self._rows)
        partition = task.task.partition
        flow = self._finish(self._build(task, self.root, partition), self.aggregator)
        return flow if self.write is None else self.writer(self.write).run(task, [flow], partition)

    def operator(self, node: StageNode) -> Operator:
        """That of a node which has no steps."""
        return self._once(("node", node.id), self._operator, node)

    def cache(self, node: StageNode) -> Cache:
        return self._once(
            ("cache", node.id), lambda: Cache(Line((node.id, _LAST), f"persist: {node.storage_level}"), node)
        )

    def reader(self, spec: ShuffleSpec, node: StageNode) -> Operator:
        line = partial(Line, (node.id, -1 - node.inputs[::-1].index(spec)), "read a shuffle")
        return self._once(("read", spec.shuffle_id), lambda: ShuffleRead(line(), spec))

    def writer(self, spec: ShuffleSpec) -> Operator:
        return self._once("write", self._writer, spec)

    def addressing(self, spec: ShuffleSpec) -> StepPlanner | None:
        """The step that pairs rows with their partitions, if that is done by a function of the user's."""
        if not isinstance(spec.partitioner, FunctionPartitioner):
            return None
        return StepPlanner(
            [BoundStep(Kind.MAP, "partitionFunc", "", True, _LAST + 1, spec.partitioner.addressing, 0)],
            self.mode,
        )

    def steps(
        self, run: Sequence[StageNode], aggregator: Aggregator | None, node: StageNode | None = None
    ) -> StepPlanner:
        """Those of some narrow nodes, and then any aggregator: that of `node`, or else of the shuffle."""

        def new_planner() -> StepPlanner:
            steps = [step for each in run for step in _steps_of(each)]
            steps += [_combine_step(aggregator, node.id if node else _LAST, 0)] if aggregator else []
            return StepPlanner(steps, self.mode, is_final=node is not None)

        return self._once((aggregator, node and node.id, *[each.id for each in run]), new_planner)

    def _once(self, key: Hashable, make: Callable[..., Any], *arguments: Any) -> Any:
        return self._known.get(key) or self._known.setdefault(key, make(*arguments))

    def _operator(self, node: StageNode) -> Operator:
        line = Line((node.id, 0), f"{node.name} at {node.call_site}" if node.call_site else node.name)
        match operation := node.operation:
            case operations.Source():
                return Scan(line, operation)
            case operations.Zip() | operations.Cartesian():
                return Pairs(line, isinstance(operation, operations.Cartesian))
            case operations.Group():
                return HashGroup(line)
            case operations.Join():
                later = self._steps_after(node)
                may_change = partial(Sharing(later).may_change_rows, range(len(later)))
                if self.mode != "never" and may_change(None):
                    return SharedJoin(line, operation, may_change, self.mode == "require")
                return HashJoin(line, operation)
            case operations.Sort():
                return RangeSort(line, operation)
            case Combine(aggregator):
                merges = _MergePlanner(_combine_step(aggregator, node.id, 1), self.mode)
                return MergeAggregates(line, aggregator.functions, merges.choose)
        return Chain(line)

    def _steps_after(self, source: StageNode) -> list[BoundStep]:
        """Those that get the node's very objects, with no cache or shuffle between."""
        passes_on, steps = {source.id} if not source.storage_level else set(), list[BoundStep]()
        for node in sorted(self.nodes.values(), key=lambda node: node.id):
            if not any(isinstance(each, Parent) and each.node_id in passes_on for each in node.inputs):
                continue
            if isinstance(node.operation, Combine):
                steps.append(_combine_step(node.operation.aggregator, node.id, 0))
            elif isinstance(node.operation, Narrow):
                steps += _steps_of(node)
                passes_on |= set() if node.storage_level else {node.id}
        if self.aggregator and self.root in passes_on:
            steps.append(_combine_step(self.aggregator, _LAST, 0))
        return steps

    def _writer(self, spec: ShuffleSpec) -> Operator:
        count, steps = spec.partitioner.num_partitions, self.addressing(spec)
        line = Line((_LAST + 2, 0), f"shuffle into {count} partition{'s' * (count != 1)}")
        return ShuffleWrite(line, spec, steps.flow if steps else None)

    def _build(self, task: TaskState, node_id: int, partition: int) -> _Built:
        """Parents are built before their children with an explicit stack, so lineage may be of any depth."""
        built: list[_Built] = []
        # Persisted partitions met so far: a lineage that reads each one twice would otherwise take for ever.
        persisted: dict[tuple[int, int], _Built] = {}
        # A node is on the stack twice: first to push its parents, and then, with its reads, to be built.
        pending: list[tuple[int, int, list[tuple[int, int] | ShuffleSpec] | None]] = [
            (node_id, partition, None)
        ]
        while pending:
            node_id, partition, reads = pending.pop()
            node, block = self.nodes[node_id], (node_id, partition)
            if reads is None:
                if block in persisted:
                    built.append(persisted[block])
                elif node.storage_level and (stored := self._stored(task, node, partition)):
                    built.append(_Built(stored))
                else:
                    reads = node.reads(partition)
                    pending.append((node_id, partition, reads))
                    pending += [(*read, None) for read in reversed(reads) if isinstance(read, tuple)]
                continue
            first = len(built) - sum(isinstance(read, tuple) for read in reads)
            parents = iter(built[first:])
            inputs = [
                next(parents)
                if isinstance(read, tuple)
                else _Built(self.reader(read, node).run(task, (), partition))
                for read in reads
            ]
            own = self._join_up(task, node, partition, inputs, any(isinstance(r, ShuffleSpec) for r in reads))
            if node.storage_level:
                own = _Built(self.cache(node).run(task, [self._finish(own)], partition), own.depth + 1)
            if own.depth > _MOST_DEPTH:
                spool = task.spool(self._finish(own).chunks())
                own = _Built(Flow(task, spool.chunks, spool.rows))
                persisted.clear()
            built[first:] = [own]
            if node.storage_level:
                persisted[block] = own
        return built[0]

    def _stored(self, task: TaskState, node: StageNode, partition: int) -> Flow | None:
        return self.cache(node).stored(
            task, partition, lambda: self._finish(self._build(task, node.id, partition))
        )

    def _join_up(
        self, task: TaskState, node: StageNode, partition: int, inputs: list[_Built], is_wide: bool
    ) -> _Built:
        operation = node.operation
        if isinstance(operation, Narrow):
            return inputs[0]._replace(run=(*inputs[0].run, node), partition=partition)
        if isinstance(operation, Concatenate) and len(inputs) == 1 and not is_wide:
            # Steps that never see their partition's number fuse with those after a union.
            task.counts(self.operator(node).line)
            if all(step.kind in ROW_WISE for each in inputs[0].run for step in _steps_of(each)):
                return inputs[0]
        if isinstance(operation, Combine) and not is_wide:
            flows = [self._finish(inputs[0], operation.aggregator, node)]
        else:
            flows = list(map(self._finish, inputs))
        depth = max([each.depth + 1 for each in inputs], default=0)
        return _Built(self.operator(node).run(task, flows, partition), depth)

    def _finish(
        self, built: _Built, aggregator: Aggregator | None = None, node: StageNode | None = None
    ) -> Flow:
        if not built.run and aggregator is None:
            return built.flow
        return self.steps(built.run, aggregator, node).flow(built.flow, built.partition)


class _MergePlanner:
    """Whether the reducing side of a combine compiles."""

    def __init__(self, step: BoundStep, mode: str) -> None:
        self._step, self._mode = step, mode
        self._known: dict[Shapes, MergePlan] = {}

    def choose(self, shapes: Shapes) -> MergePlan:
        return self._known.get(shapes) or self._known.setdefault(shapes, self._plan(*shapes))

    def _plan(self, combiners: Any, values: Any) -> MergePlan:
        step = self._step
        if self._mode == "never" or not (combiners or values):
            reason = NEVER if self._mode == "never" else SHAPELESS
            return MergePlan(line_of_steps([planned(step, reason)], None))
        steps, functions, shape = fused((), step), arguments_of(step), None
        for source, pair in (values, functions[:2]), (combiners, (None, functions[2])):
            if source := source or shape:
                program = steps.program(source, ANY_LAYOUT, pair)
                if isinstance(program, Refusal):
                    return self._gathering(combiners, values, program, pair[1])
                shape = pairs_of(program)
        return MergePlan(line_of_steps([planned(step)], shape, how=MERGING), steps, functions)

    def _gathering(self, combiners: Any, values: Any, refusal: Refusal, function: Any) -> MergePlan:
        step, kernels = self._step, growing.kernels_for(self._step)
        program = growing.checked(kernels.program(combiners, values), refusal)
        if isinstance(program, Refusal):
            line = line_of_steps([planned(step, program.reason, function)], None)
            return MergePlan(line, check=check_required if self._mode == "require" else None)
        output = program.kernel.sink_plan.output
        return MergePlan(
            line_of_steps([planned(step)], output.shape if output else None, how=growing.HOW), groups=kernels
        )


def _steps_of(node: StageNode) -> list[BoundStep]:
    operation = node.operation
    assert isinstance(operation, Narrow)
    return [
        BoundStep(step.kind, step.name, step.place, step.has_user_code, node.id, operation.arguments, index)
        for index, step in enumerate(operation.steps)
    ]


def _combine_step(aggregator: Aggregator, node_id: int, index: int) -> BoundStep:
    name, place, has_user_code = aggregator.name, aggregator.place, aggregator.has_user_code
    return BoundStep(Kind.COMBINE, name, place, has_user_code, node_id, aggregator.functions, index)
