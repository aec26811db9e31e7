"""What a task counts about its own work."""

from __future__ import annotations

from dataclasses import dataclass, field, fields


@dataclass(slots=True)
class RowCounts:
    rows_compiled: int = 0
    rows_stepped_aside: int = 0
    rows_interpreted: int = 0


@dataclass(slots=True)
class OperatorMetrics(RowCounts):
    """One line of the plan that ran, with the rows that entered it."""

    # As `explain` prints it.
    text: str = ""
    # Its node's id and its first step's index, which put a stage's lines in order.
    position: tuple[int, int] = (0, 0)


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
    # The kernels and routines that had to be compiled, as no cache had them. Loading counts as compiling.
    code_built: int = 0
    # The most rows that any one operator gave, such as a join.
    produced_rows: int = 0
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
    # Tasks of one stage may run different plans, as their rows differ. A sum of tasks has the lines of all.
    plan: list[OperatorMetrics] = field(default_factory=list)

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
            add_counts(ours, theirs)
            ours.function = ours.function or theirs.function
            ours.reason = ours.reason or theirs.reason
        lines = {(line.position, line.text): line for line in self.plan}
        for line in other.plan:
            if (key := (line.position, line.text)) not in lines:
                lines[key] = OperatorMetrics(text=line.text, position=line.position)
            add_counts(lines[key], line)
        self.plan = sorted(lines.values(), key=lambda line: line.position)


def add_counts(total: RowCounts | StepMetrics | TaskMetrics, more: RowCounts | StepMetrics) -> None:
    total.rows_compiled += more.rows_compiled
    total.rows_stepped_aside += more.rows_stepped_aside
    total.rows_interpreted += more.rows_interpreted


COUNTERS = tuple(entry.name for entry in fields(TaskMetrics) if entry.name not in ("steps", "plan"))
