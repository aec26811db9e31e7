"""Jobs, and the stages that their lineage is cut into."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from colspark.core.events import NodeInfo
from colspark.plan.lineage import Node, ShuffleDependency
from colspark.plan.needs import Needs
from colspark.plan.operations import Narrow
from colspark.plan.stage import StagePlan

if TYPE_CHECKING:
    from colspark.scheduler.map_outputs import ShuffleStatus
    from colspark.scheduler.task_set import TaskSet

DEFAULT_POOL = "default"
# Up to this many nodes behind fully cached ones go with a stage, so that a task can recompute an evicted
# block by itself. A longer lineage is left out, or a loop that caches in every round would get ever slower.
SPARE_NODES = 32


@dataclass(frozen=True, slots=True)
class Job:
    """Who asked for a stage. It outlives its job in a stage that other jobs have come to need."""

    id: int
    # The local properties of the thread that submitted it.
    properties: Mapping[str, str]

    @property
    def group(self) -> str | None:
        return self.properties.get("spark.jobGroup.id")

    @property
    def description(self) -> str | None:
        return self.properties.get("spark.job.description")

    @property
    def tags(self) -> tuple[str, ...]:
        return tuple(filter(None, (self.properties.get("spark.job.tags") or "").split(",")))

    @property
    def pool(self) -> str:
        return self.properties.get("spark.scheduler.pool") or DEFAULT_POOL


@dataclass(eq=False, slots=True)
class Stage:
    """A stage that a running job needs. A map stage is needed for as long as it has children."""

    id: int
    name: str
    # The last node. Running tasks keep it alive, so its files and blocks are not removed under them.
    node: Node
    job: Job
    # A map stage has these two.
    dependency: ShuffleDependency | None = None
    shuffle: ShuffleStatus | None = None
    # A result stage has these three: its job's partitions that have no result yet, in the order asked.
    wanted: dict[int, None] = field(default_factory=dict)
    consume: Any = None
    attempts: int = 0

    # The unfinished stages that it waits for, and those that wait for it. Each link is on both sides.
    parents: dict[Stage, None] = field(default_factory=dict)
    children: dict[Stage, None] = field(default_factory=dict)
    # The attempt that may launch tasks. A stage that has one has no parents.
    task_set: TaskSet | None = None
    # Its attempts with tasks that still run or may yet, the current one included.
    live_sets: dict[TaskSet, None] = field(default_factory=dict)
    # False once it has finished, failed or is needed no more.
    is_active: bool = True
    is_barrier: bool = False
    # False once a task has missed a cached block whose input was lost too.
    trusts_cache: bool = True
    # The ids of the cached nodes whose lineage its latest attempt leaves out.
    cut_at: frozenset[int] = frozenset()
    # By id, the nodes whose rows may lack fields in that attempt, with what is needed of them.
    needs: dict[int, Needs] = field(default_factory=dict)
    # Failed attempts, and the text and cause of the first.
    failures: int = 0
    first_failure: tuple[str, BaseException | None] | None = None
    # How often a barrier stage has found too few slots.
    slot_checks: int = 0

    def plan(self) -> StagePlan:
        """What its tasks are to run, as the lineage stands now."""
        if self.dependency is None:
            return StagePlan.for_result(self.node, self.consume, self.cut_at, self.needs)
        return StagePlan.for_shuffle(self.dependency, self.cut_at, self.needs)

    def awaited(self, nodes: Iterable[Node]) -> list[ShuffleDependency]:
        """The shuffles that these nodes of its own read, and the small side of a join that it writes for."""
        small_side = self.dependency and self.dependency.small_side
        return [dependency for dependency, _ in shuffle_inputs(nodes)] + ([small_side] if small_side else [])

    def missing(self) -> list[int]:
        return list(self.wanted) if self.shuffle is None else self.shuffle.missing()

    @property
    def is_done(self) -> bool:
        return not self.wanted if self.shuffle is None else self.shuffle.is_complete

    def next_attempt(self) -> int:
        # A map stage's attempts are numbered across all the jobs that ever needed it.
        counter = self if self.shuffle is None else self.shuffle
        counter.attempts += 1
        return counter.attempts - 1


def stage_nodes(last: Node, stop_at: Callable[[Node], bool] | None = None) -> list[Node]:
    """The nodes that `last` reaches without a shuffle, parents first, but for those to stop at."""
    found: dict[int, Node] = {}
    stack = [last]
    while stack:
        node = stack.pop()
        if node.id not in found and not (stop_at and stop_at(node)):
            found[node.id] = node
            stack.extend(d.parent for d in node.dependencies if not isinstance(d, ShuffleDependency))
    # A node is made after its parents.
    return [found[node_id] for node_id in sorted(found)]


def trimmed_nodes(last: Node, is_cached: Callable[[Node], bool]) -> tuple[list[Node], frozenset[int]]:
    """`stage_nodes` without a long lineage behind cached nodes, and the ids of the nodes where it is cut."""
    cached: dict[int, Node] = {}

    def stop_at_cached(node: Node) -> bool:
        if is_cached(node):
            cached[node.id] = node
        return node.id in cached

    nodes = stage_nodes(last, stop_at_cached)
    if not cached:
        return nodes, frozenset()
    most, found = len(nodes) + len(cached) + SPARE_NODES, itertools.count()
    whole = stage_nodes(last, lambda _: next(found) > most)
    if len(whole) <= most:
        return whole, frozenset()
    return sorted([*nodes, *cached.values()], key=lambda node: node.id), frozenset(cached)


def shuffle_inputs(nodes: Iterable[Node]) -> list[tuple[ShuffleDependency, Node]]:
    """Each shuffle that the nodes read, with its reader."""
    return [(d, node) for node in nodes for d in node.dependencies if isinstance(d, ShuffleDependency)]


def stage_name(name: str, call_site: str) -> str:
    return f"{name} at {call_site}" if call_site else name


def describe_node(node: Node) -> NodeInfo:
    operation = node.operation
    return NodeInfo(
        node.id,
        node.name,
        node.call_site,
        type(operation).__name__,
        tuple(step.name for step in operation.steps) if isinstance(operation, Narrow) else (),
        node.num_partitions,
        tuple(dependency.parent.id for dependency in node.dependencies),
        None if node.storage_level is None else str(node.storage_level),
        tuple(step.id for step in operation.steps) if isinstance(operation, Narrow) else (),
    )
