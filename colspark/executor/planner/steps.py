"""Divides a run of steps between kernels and the Python worker."""

from __future__ import annotations

import threading
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Any

from colspark.columns.blanks import blank
from colspark.columns.encode import encode
from colspark.columns.ranges import Judge
from colspark.columns.shapes import Shape
from colspark.columns.types.parsed_json import holds_json
from colspark.compiler.model.json_sample import offering
from colspark.compiler.model.notes import CHANGES_ROWS, LOOPS
from colspark.core.errors import NotCompiled
from colspark.executor.lines import Line, line_of_steps
from colspark.executor.operators.aggregate import PythonAggregate
from colspark.executor.operators.flow import DeferredFlow, Flow
from colspark.executor.operators.interface import Operator
from colspark.executor.operators.kernel import Fused
from colspark.executor.operators.python import HandOver, PythonFilter, PythonSteps, SampledFlow
from colspark.executor.operators.scan import ScanFlow
from colspark.executor.planner.functions import loaded, planned
from colspark.executor.planner.kernels import ON_CHUNKS, Native, Refused, fusible, leading_operator
from colspark.executor.planner.sharing import Sharing
from colspark.executor.planner.skipping import judge_by_filters
from colspark.executor.state import TaskState
from colspark.plan.steps import ROW_WISE, BoundStep, Kind
from colspark.runtime import interpreter
from colspark.runtime.projection import Projector

# Each operator nests in the task's stack. The steps beyond this many are interpreted.
MAX_OPERATORS = 32
# Each place where kernels might resume costs a task a trip to its worker, so in a longer run none is tried.
MAX_RESUMED_STEPS = 64
# The first rows that come from Python show the shape of the rest.
SAMPLED_ROWS = 256
# A stage's tasks start together, and one can plan for all. But it may be reading rows that wait for another.
PLAN_WAIT_SECONDS = 0.01

NEVER = "colspark.compile is never"
FOLLOWS = "it follows a step that is interpreted"
_NO_ROWS = "the partition is empty"
_TOO_MANY = "it follows too many steps"
_KEEP_EMPTY = (*ROW_WISE, Kind.INDEX, Kind.REDUCE, Kind.MAP_BATCHES, Kind.TAKE, Kind.COMBINE)
_SUMMARISE_EMPTY = (Kind.SUM, Kind.FOLD, Kind.TOP)


def check_required(line: Line) -> None:
    """Raises unless the line keeps to `colspark.compile=require`."""
    if any(step.has_user_code and reason not in (None, _NO_ROWS) for step, _, reason in line.steps):
        raise NotCompiled(f"colspark.compile is require, but a step would be interpreted. {line.text}")


class StepPlanner:
    def __init__(self, steps: Sequence[BoundStep], mode: str, is_final: bool = False) -> None:
        """`is_final` says that no shuffle follows the aggregator that may end the steps."""
        self.steps, self._mode, self._is_final = steps, mode, is_final
        self._known: dict[Hashable, Any] = {}
        self._lock = threading.RLock()
        self._sharing = Sharing(steps)
        # No step from here on may stop reading early.
        self._drains_from = max([i + 1 for i, step in enumerate(steps) if _may_stop_early(step)], default=0)

    def flow(self, flow: Flow, partition: int) -> Flow:
        """The rows after the steps."""
        flow = flow.skipping(self.judge) if isinstance(flow, ScanFlow) else flow
        return DeferredFlow(flow.task, partial(self._chain, flow.task, flow, partition))

    def judge(self) -> Judge | None:
        """What a scan needs to skip what the first filters make needless."""
        return None if self._mode == "never" else self._once(self._judge_by_filters)

    def _judge_by_filters(self) -> Judge | None:
        return judge_by_filters(self.steps)

    def after_columns(self, start: int, shape: Shape | None) -> list[Operator]:
        """The operators from a step on, as far as the shapes of their rows are known beforehand."""
        return self._once(self._after_columns, start, shape, MAX_OPERATORS)

    def sampling(self, start: int) -> tuple[int, bool] | None:
        """If kernels may resume at a step: the rows to look at, and whether to stop at a mutable one."""
        return self._once(self._sampling, start)

    def after_python(self, start: int, shape: Shape | None, is_large: bool = True) -> list[Operator]:
        """The next operators for live rows. `shape` is that of their sample, if there is one."""
        return self._once(self._after_python, start, shape, is_large)

    def python(self, start: int, blamed: int, reason: str, is_last: bool = False) -> Operator:
        """Interprets the steps up to the one to blame, and on to where kernels might resume."""
        steps = self.steps
        if steps[start].kind is Kind.COMBINE:
            return PythonAggregate(line_of_steps([planned(steps[start], reason)], None), self._is_final)
        stop = blamed + 1 if steps[blamed].kind is not Kind.COMBINE else blamed
        while stop < len(steps) and steps[stop].kind is not Kind.COMBINE:
            if not is_last and (steps[stop].kind is Kind.MAP_BATCHES or self.sampling(stop)):
                break
            stop += 1
        reasons = [f"{steps[blamed].name} needs its very objects"] * (blamed - start) + [reason]
        reasons += [reason if reason in (NEVER, _TOO_MANY) else FOLLOWS] * (stop - blamed - 1)
        line = line_of_steps(list(map(planned, steps[start:stop], reasons)), None)
        return PythonSteps(line, Projector(list(map(loaded, steps[start:]))))

    def _once(self, choose: Callable[..., Any], *arguments: Hashable) -> Any:
        key = choose.__name__, *arguments
        if key not in self._known:
            has_lock = self._lock.acquire(timeout=PLAN_WAIT_SECONDS)
            try:
                if key not in self._known:
                    self._known.setdefault(key, choose(*arguments))
            finally:
                if has_lock:
                    self._lock.release()
        return self._known[key]

    def _chain(self, task: TaskState, flow: Flow, partition: int) -> Flow:
        position = count = 0
        while position < len(self.steps):
            step = self.steps[position]
            if count >= MAX_OPERATORS and step.kind is not Kind.COMBINE:
                operators = [self._once(self.python, position, position, _TOO_MANY, True)]
            elif flow.is_live and not (self._mode == "require" and self._has_user_code(position)):
                if sampling := self.sampling(position):
                    flow = SampledFlow(flow, *sampling)
                shape = flow.sampled if sampling and isinstance(flow, SampledFlow) else None
                operators = self.after_python(position, shape, task.is_worth_compiling(0))
            elif step.kind in ON_CHUNKS and (position + 1 == len(self.steps) or flow.length is not None):
                operators = self.after_columns(position, None)
            elif not flow.is_empty():
                with offering(partial(flow.first_chunks, SAMPLED_ROWS)):
                    operators = self.after_columns(position, flow.shape())
            elif step.kind in _KEEP_EMPTY or step.kind in _SUMMARISE_EMPTY:
                if step.kind in _SUMMARISE_EMPTY:
                    rows = interpreter.composed([(step.kind, step.arguments_in(step.arguments.load()))], 0)(
                        ()
                    )
                    flow = Flow(task, partial(encode, list(rows)))
                position += 1
                continue
            elif step.kind in ON_CHUNKS:
                operators = self.after_columns(position, None)
            else:
                operators = [self._once(self.python, position, position, _NO_ROWS, True)]
            for operator in operators:
                if self._mode == "require":
                    check_required(operator.line)
                flow = operator.run(task, [flow], partition)
                position, count = position + len(operator.line.steps), count + 1
        return flow

    def _from(self, start: int) -> range:
        return range(start, len(self.steps))

    def _has_user_code(self, start: int) -> bool:
        return any(step.has_user_code for step in self.steps[start:])

    def _after_columns(self, start: int, shape: Shape | None, room: int) -> list[Operator]:
        steps = self.steps
        if self._mode == "never" and steps[start].kind not in ON_CHUNKS:
            return [self.python(start, start, NEVER, is_last=True)]
        natives, refused = self._natives(
            start, start + 1 if self._mode == "never" else len(steps), shape, room
        )
        if refused is None:
            return [native.operator for native in natives]
        # The longest run whose rows can be handed to CPython, which would notice if one list became two.
        for stop in range(refused.step, start - 1, -1):
            natives, again = self._natives(start, stop, shape, room)
            may_alias = any(native.may_alias for native in natives)
            if not (again or may_alias) and self._sharing.may_run_apart(range(start, stop), self._from(stop)):
                break
        operators = [native.operator for native in natives]
        if sum(len(operator.line.steps) for operator in operators) < stop - start:
            return operators
        shape = operators[-1].line.shape if operators else shape
        masked = (
            self._masked(stop, shape, refused.reason, room - len(operators)) if stop == refused.step else None
        )
        operators += masked or [self.python(stop, refused.step, refused.reason, refused.reason == _TOO_MANY)]
        if steps[refused.step].kind is Kind.COMBINE and stop < refused.step:
            operators.append(self.python(refused.step, refused.step, refused.reason))
        return operators

    def _natives(
        self, start: int, stop: int, shape: Shape | None, room: int
    ) -> tuple[list[Native], Refused | None]:
        """The operators of these steps on this thread, until one is refused or a shape is unknown."""
        natives: list[Native] = []
        while start < stop and (shape is not None or not natives):
            if len(natives) >= room:
                return natives, Refused(start, _TOO_MANY)
            outcome = self._leading(start, stop, shape)
            if isinstance(outcome, Refused):
                return natives, Refused(start + outcome.step, outcome.reason)
            if any(native.may_spoil(outcome) for native in natives):
                return natives, Refused(start, "a container that several rows may share is changed")
            natives.append(outcome)
            start, shape = start + len(outcome.operator.line.steps), outcome.operator.line.shape
            # The types within JSON are guessed from the rows, so what follows is planned once there are some.
            shape = None if shape and holds_json(shape) else shape
        return natives, None

    def _leading(self, start: int, stop: int, shape: Shape | None) -> Native | Refused:
        steps = self.steps[start:stop]
        if steps[0].kind is Kind.MAP_BATCHES:
            line = line_of_steps([planned(steps[0])], None, how="in Python, on record batches")
            return Native(PythonSteps(line, Projector([])))
        # A function of a whole partition may stop reading its input, but that is no matter to its own kernel.
        return leading_operator(steps, shape, start + 1 >= self._drains_from, self._is_final)

    def _masked(self, at: int, shape: Shape | None, reason: str, room: int) -> list[Operator] | None:
        """A filter whose rows need not go to Python and back, and the operators after it."""
        step, later = self.steps[at], self.steps[at + 1 :]
        if step.kind is not Kind.FILTER or shape is None or at < self._drains_from or room < 2:
            return None
        projector = Projector([loaded(step)])
        fields: Any = projector.project(blank(shape, 0), are_outputs_read=False)
        # A dict may only stand in for a record of which fields are read.
        parts = [fields.shape] if fields.shape == shape else fields.shape.items
        rest = self._once(self._after_columns, at + 1, shape, room - 1) if later else []
        is_all_native = not any(p.reason for operator in rest for p in operator.line.steps)
        if any(part.is_mutable for part in parts) or (
            rest and isinstance(rest[0], PythonSteps | PythonAggregate)
        ):
            return None
        own, after, sharing = range(at, at + 1), self._from(at + 1), self._sharing
        if not (sharing.may_run_apart(after, own) if is_all_native else sharing.may_overtake(own, after)):
            return None
        return [PythonFilter(line_of_steps([planned(step, reason)], shape), projector, fields.shape), *rest]

    def _sampling(self, start: int) -> tuple[int, bool] | None:
        steps = self.steps
        if self._mode == "never" or len(steps) > MAX_RESUMED_STEPS or start < self._drains_from:
            return None
        row_steps, sink = fusible(steps[start:])
        taken = [*row_steps, sink] if sink else row_steps
        if steps[start].kind is Kind.MAP_PARTITIONS or not any(step.has_user_code for step in taken):
            return None
        earlier, sharing = range(start), self._sharing
        if not sharing.may_run_apart(range(start, start + len(taken)), earlier):
            return None
        return SAMPLED_ROWS if sharing.may_overtake(earlier, self._from(start)) else 1, not self._keeps_rows(
            start
        )

    def _keeps_rows(self, stop: int) -> bool:
        """Only a generator, or a function with effects, can change a row that it has given."""
        are_calls = all(step.kind in (Kind.MAP, Kind.FILTER) for step in self.steps[:stop])
        return are_calls and self._sharing.is_pure(range(stop))

    def _after_python(self, start: int, shape: Shape | None, is_large: bool) -> list[Operator]:
        steps = self.steps
        if steps[start].kind is Kind.MAP_BATCHES:
            return self.after_columns(start, None)
        if not self.sampling(start):
            return [
                self.python(start, start, NEVER if self._mode == "never" else FOLLOWS, self._mode == "never")
            ]
        outcome = self._leading(start, len(steps), shape)
        if isinstance(outcome, Refused) and outcome.step:
            outcome = self._leading(start, start + outcome.step, shape)
        if isinstance(outcome, Refused):
            return [self.python(start, start, FOLLOWS if outcome.step else outcome.reason)]
        assert shape is not None
        if reason := self._stays_in_python(start, shape, outcome, is_large):
            return [self.python(start, start, reason)]
        line = Line((steps[start].node_id, steps[start].index), "back to columns", shape)
        return [HandOver(line, shape.is_mutable, self._keeps_rows(start)), outcome.operator]

    def _stays_in_python(self, start: int, shape: Shape, native: Native, is_large: bool) -> str | None:
        """Why steps that compile are left with the interpreted ones before them, if they are."""
        assert native.program is not None
        notes, plan = native.program.kernel.notes, native.program.kernel.sink_plan
        own, sharing = range(start, start + len(native.operator.line.steps)), self._sharing
        if not plan.is_reached or not (is_large or "long loops" in notes):
            return FOLLOWS
        kept = [plan.output and plan.output.shape, plan.state, plan.table and plan.table.state]
        holds_rows = any(part.is_mutable for part in kept if part)
        if shape.is_mutable and (holds_rows or CHANGES_ROWS in notes or sharing.may_change_rows(own, shape)):
            return "it could tell the lists, dicts or arrays of an interpreted step from copies"
        if type(native.operator) is not Fused or not (later := self._from(own.stop)):
            return None
        # Without a loop, a function takes less time than the way to columns and back.
        pays = LOOPS in notes and not native.may_alias
        is_safe = pays and sharing.may_overtake(range(start), later) and sharing.may_run_apart(own, later)
        return None if is_safe else "it stands between interpreted steps"


def _may_stop_early(step: BoundStep) -> bool:
    return step.kind is Kind.TAKE or (step.kind is Kind.MAP_PARTITIONS and step.has_user_code)
