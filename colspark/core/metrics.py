"""What a task counts about its own work."""

from __future__ import annotations

from dataclasses import dataclass, field, fields


@dataclass(slots=True)
class StepMetrics:
    """How one step ran. The counts are of the rows that entered the fused run of steps that it is in."""

    name: str
    rows_compiled: int = 0
    rows_stepped_aside: int = 0
    rows_interpreted: int = 0
    # The user's function and where it is, such as "<lambda> (job.py:12)".
    function: str | None = None
    # Why it did not compile.
    reason: str | None = None


@dataclass(slots=True)
class TaskMetrics:
    rows_compiled: int = 0
    rows_stepped_aside: int = 0
    rows_interpreted: int = 0
    # The whole task, and the parts of it spent compiling, in the Python worker and waiting for peers.
    run_seconds: float = 0.0
    compile_seconds: float = 0.0
    worker_seconds: float = 0.0
    fetch_wait_seconds: float = 0.0
    input_rows: int = 0
    input_bytes: int = 0
    shuffle_read_rows: int = 0
    shuffle_read_bytes: int = 0
    shuffle_write_rows: int = 0
    shuffle_write_bytes: int = 0
    spill_rows: int = 0
    spill_bytes: int = 0
    cache_read_rows: int = 0
    cache_read_bytes: int = 0
    cache_write_rows: int = 0
    cache_write_bytes: int = 0
    # By node id and the step's index in its node.
    steps: dict[tuple[int, int], StepMetrics] = field(default_factory=dict)

    def step(self, node_id: int, index: int, name: str) -> StepMetrics:
        """The entry for a step, made on first use."""
        entry = self.steps.get((node_id, index))
        if entry is None:
            entry = self.steps[node_id, index] = StepMetrics(name)
        return entry

    def add(self, other: TaskMetrics) -> None:
        for name in COUNTERS:
            setattr(self, name, getattr(self, name) + getattr(other, name))
        for (node_id, index), theirs in other.steps.items():
            ours = self.step(node_id, index, theirs.name)
            ours.rows_compiled += theirs.rows_compiled
            ours.rows_stepped_aside += theirs.rows_stepped_aside
            ours.rows_interpreted += theirs.rows_interpreted
            ours.function = ours.function or theirs.function
            ours.reason = ours.reason or theirs.reason


COUNTERS = tuple(entry.name for entry in fields(TaskMetrics) if entry.name != "steps")
