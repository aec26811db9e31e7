"""The stages that running jobs need, and which of them wait for which."""

from __future__ import annotations

import itertools
from collections.abc import Iterator

from colspark.core.events import StageInfo
from colspark.plan import pruning
from colspark.plan.lineage import Node, ShuffleDependency
from colspark.plan.needs import EVERYTHING, Needs, is_everything
from colspark.plan.operations import Source
from colspark.scheduler.blocks import BlockTracker
from colspark.scheduler.commands import Turn, Watch
from colspark.scheduler.map_outputs import MapOutputTracker, ShuffleStatus
from colspark.scheduler.messages import JobSubmitted
from colspark.scheduler.stage import (
    Job,
    Stage,
    describe_node,
    shuffle_inputs,
    stage_name,
    stage_nodes,
    trimmed_nodes,
)

# A longer stage is not searched for effects, and so writes every field.
MOST_PRUNED_NODES = 64


class StageGraph:
    """Every walk uses a stack of its own, since lineage may be far deeper than Python can recurse."""

    def __init__(self, turn: Turn, outputs: MapOutputTracker, blocks: BlockTracker) -> None:
        self._turn = turn
        self._outputs = outputs
        self._blocks = blocks
        self._stage_ids = itertools.count()
        # A barrier stage cannot ask for its lineage afterwards, so from the first on, none is left out.
        self._has_met_barrier = False
        # The active stages: result stages by job id, and map stages by shuffle id.
        self.result_stages: dict[int, Stage] = {}
        self.map_stages: dict[int, Stage] = {}

    def add_job(self, message: JobSubmitted) -> Stage:
        self.nodes_of(message.node)
        stage = self.result_stages[message.job_id] = Stage(
            next(self._stage_ids),
            stage_name(message.name, message.call_site),
            message.node,
            Job(message.job_id, message.properties),
            wanted=dict.fromkeys(message.partitions),
            consume=message.consume,
        )
        return stage

    def nodes_of(self, last: Node, trusts_cache: bool = True) -> tuple[list[Node], frozenset[int]]:
        """The nodes to run a stage with, and the ids of those among them whose lineage is left out."""
        nodes, cut_at = trimmed_nodes(last, self._blocks.is_fully_cached)
        self._has_met_barrier |= any(node.is_barrier for node in nodes)
        if cut_at and (self._has_met_barrier or not trusts_cache):
            nodes, cut_at = stage_nodes(last), frozenset()
        self._register_shuffles(nodes)
        return nodes, cut_at

    def link(self, root: Stage) -> list[Stage]:
        """Have `root` wait for the stages of its missing input, and those for theirs.

        Returns the stages among them that have all their input, lowest id first.
        """
        linked: dict[Stage, None] = {}
        stack = [root]
        while stack:
            stage = stack.pop()
            nodes = stage_nodes(stage.node, self._blocks.is_fully_cached if stage.trusts_cache else None)
            self._register_shuffles(nodes)
            widened = self.note_needs(stage, nodes)[1]
            for dependency in stage.awaited(nodes):
                self._outputs.drop_stale(dependency)
                shuffle = self._outputs.shuffles[dependency.shuffle_id]
                if shuffle.is_complete:
                    continue
                parent = self.map_stages.get(shuffle.id)
                if parent is None:
                    parent = self.map_stages[shuffle.id] = Stage(
                        shuffle.stage_id, shuffle.name, dependency.parent, stage.job, dependency, shuffle
                    )
                    stack.append(parent)
                elif shuffle in widened and parent in linked:
                    stack.append(parent)
                stage.parents[parent] = parent.children[stage] = None
            linked[stage] = None
        return sorted((stage for stage in linked if not stage.parents), key=lambda stage: stage.id)

    def note_needs(self, stage: Stage, nodes: list[Node]) -> tuple[dict[int, Needs], list[ShuffleStatus]]:
        """Tell the shuffles that the nodes read what the stage needs of their rows.

        Returns the `needs` for its plan, and the shuffles of which that is more than they knew.
        """
        last, inputs = EVERYTHING, [dependency for dependency, _ in shuffle_inputs(nodes)]
        if stage.shuffle is not None and not is_everything(stage.shuffle.needs):
            # What is cached may be lost or unpersisted, so the lineage behind that counts too.
            found = itertools.count()
            whole = stage_nodes(stage.node, lambda _: next(found) > MOST_PRUNED_NODES)
            if len(whole) > MOST_PRUNED_NODES or not pruning.is_repeatable(whole):
                stage.shuffle.need(EVERYTHING)
            last = stage.shuffle.needs
        of_nodes, of_shuffles = dict[int, Needs](), dict[int, Needs]()
        if nodes and (not is_everything(last) or any(map(pruning.may_prune, inputs))):
            is_ordered = pruning.shows_order(stage.dependency, last)
            of_nodes, of_shuffles = pruning.stage_needs(nodes, last, is_ordered)
            # A scan is pruned only if the shuffle alone would make it give every field.
            unpruned = pruning.stage_needs(nodes, EVERYTHING, is_ordered).nodes
            for node in nodes:
                if isinstance(node.operation, Source) and not is_everything(unpruned[node.id]):
                    of_nodes[node.id] = EVERYTHING
        widened = []
        for dependency in inputs:
            shuffle = self._outputs.shuffles[dependency.shuffle_id]
            if shuffle.need(of_shuffles[shuffle.id] if pruning.may_prune(dependency) else EVERYTHING):
                widened.append(shuffle)
        return {node_id: needs for node_id, needs in of_nodes.items() if not is_everything(needs)}, widened

    def remove(self, stage: Stage) -> tuple[list[Stage], list[Stage]]:
        """Returns the parents that nothing needs any more, and the children that wait no more."""
        stage.is_active = False
        if stage.shuffle is None:
            del self.result_stages[stage.job.id]
        else:
            del self.map_stages[stage.shuffle.id]
        parents, children = list(stage.parents), list(stage.children)
        stage.parents.clear()
        stage.children.clear()
        for parent in parents:
            del parent.children[stage]
        for child in children:
            del child.parents[stage]
        return [p for p in parents if not p.children], [c for c in children if not c.parents]

    def dependent_jobs(self, stage: Stage) -> list[Stage]:
        """The result stages of the jobs that cannot finish without `stage`."""
        return [other for other in _reachable(stage, upwards=False) if other.shuffle is None]

    def describe(self, stage: Stage, nodes: list[Node]) -> StageInfo:
        info = self._describe(stage.id, stage.name, nodes, stage.shuffle, len(stage.wanted))
        if stage.shuffle is not None:
            stage.shuffle.info = info
        return info

    def describe_job(self, result: Stage) -> tuple[tuple[StageInfo, ...], tuple[int, ...]]:
        """The stages of a job that has just been linked, and the ids of those that it skips."""
        needed: dict[int, StageInfo] = {}
        inputs: list[ShuffleDependency] = []
        for stage in _reachable(result, upwards=True):
            nodes, _ = self.nodes_of(stage.node, stage.trusts_cache)
            needed[stage.id] = self.describe(stage, nodes)
            inputs += (dependency for dependency, _ in shuffle_inputs(nodes))
        skipped: dict[int, StageInfo] = {}
        for dependency in inputs:
            shuffle = self._outputs.shuffles[dependency.shuffle_id]
            if shuffle.stage_id not in needed:
                skipped[shuffle.stage_id] = shuffle.info or self._describe(
                    shuffle.stage_id, shuffle.name, self.nodes_of(dependency.parent)[0], shuffle, 0
                )
        stages = needed | skipped
        return tuple(stages[stage_id] for stage_id in sorted(stages)), tuple(sorted(skipped))

    def _describe(
        self, stage_id: int, name: str, nodes: list[Node], shuffle: ShuffleStatus | None, num_results: int
    ) -> StageInfo:
        parents = (self._outputs.shuffles[d.shuffle_id].stage_id for d, _ in shuffle_inputs(nodes))
        return StageInfo(
            stage_id,
            name,
            num_results if shuffle is None else len(shuffle.outputs),
            tuple(dict.fromkeys(parents)),
            tuple(map(describe_node, nodes)),
            None if shuffle is None else shuffle.id,
            any(node.is_barrier for node in nodes),
        )

    def _register_shuffles(self, nodes: list[Node]) -> None:
        """Give a stage id to each new shuffle behind the nodes, parents first."""
        known = self._outputs.shuffles
        stack = [(dependency, reader, False) for dependency, reader in reversed(shuffle_inputs(nodes))]
        while stack:
            dependency, reader, has_parents = stack.pop()
            if dependency.shuffle_id in known:
                continue
            if has_parents:
                known[dependency.shuffle_id] = ShuffleStatus(
                    dependency.shuffle_id,
                    next(self._stage_ids),
                    stage_name(reader.name, reader.call_site),
                    dependency.parent.num_partitions,
                )
                self._turn.commands.append(Watch(dependency))
            else:
                stack.append((dependency, reader, True))
                behind, _ = trimmed_nodes(dependency.parent, self._blocks.is_fully_cached)
                stack += ((d, n, False) for d, n in reversed(shuffle_inputs(behind)))


def _reachable(start: Stage, upwards: bool) -> Iterator[Stage]:
    seen = {start}
    stack = [start]
    while stack:
        stage = stack.pop()
        yield stage
        for other in stage.parents if upwards else stage.children:
            if other not in seen:
                seen.add(other)
                stack.append(other)
