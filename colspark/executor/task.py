"""What passes between the scheduler and an executor. Tasks and results pickle."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Protocol

from colspark.core.failure import Failure
from colspark.core.metrics import TaskMetrics
from colspark.plan.stage import StagePlan
from colspark.storage.block import BlockId, BlockStatus

if TYPE_CHECKING:
    from colspark.shuffle import FetchRequest, MapOutput


@dataclass(slots=True)
class Task:
    """One attempt at one partition of a stage."""

    # Unique in the application.
    attempt_id: int
    stage_id: int
    stage_attempt: int
    partition: int
    # How many attempts at this partition came before.
    attempt_number: int
    plan: StagePlan
    # By shuffle id, in map order. Shuffles that lie behind cached blocks may be left out.
    map_outputs: Mapping[int, Sequence[MapOutput]] = field(default_factory=dict)
    # The executor that holds each cached block which the task may read.
    block_locations: Mapping[BlockId, str] = field(default_factory=dict)
    # The local properties of the job.
    properties: Mapping[str, str] = field(default_factory=dict)
    # For a barrier stage, the address of each of its tasks.
    barrier_addresses: Sequence[str] | None = None


@dataclass(slots=True)
class TaskResult:
    # What `consume` returned, or a map task's `MapOutput`. None after a failure.
    value: Any = None
    failure: Failure | None = None
    # For `core.accumulators.merge`. Empty after a failure.
    accumulator_updates: Sequence[bytes] = ()
    metrics: TaskMetrics = field(default_factory=TaskMetrics)
    # The blocks that were stored, moved, dropped or found missing meanwhile, in order; also after a failure.
    block_updates: Sequence[BlockStatus] = ()


class Peers(Protocol):
    """How a task reaches beyond its executor. A fetch raises if the peer is out of reach."""

    def fetch_shuffle(self, executor: str, request: FetchRequest) -> Any:
        """What `Executor.serve_shuffle(request)` returns there."""

    def fetch_block(self, executor: str, block: BlockId) -> Any:
        """What `Executor.serve_block(block)` returns there."""

    def all_gather(self, task: Task, message: str) -> list[str]:
        """Wait for every task of the barrier stage to call this, and return their messages in order."""
