"""Steps that run in one kernel, and what is known about them. Any number of threads may share this."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from functools import cached_property
from typing import Any

from colspark.compiler.model.json_sample import JsonSample
from colspark.compiler.refusals import Refusal
from colspark.compiler.stage import programs
from colspark.compiler.stage.programs import Program
from colspark.compiler.stage.sinks import Sink
from colspark.native import bounds
from colspark.plan.steps import Kind
from colspark.runtime.interpreter import LoadedStep
from colspark.runtime.projection import Projector


class FusedSteps:
    """Row-wise steps, after at most one function of a whole partition and the filters before that."""

    def __init__(self, steps: Sequence[LoadedStep], conversions: dict[Hashable, Any] | None = None) -> None:
        """`conversions` keeps the columns that are made of captured containers, for others to use too."""
        self.steps = steps
        self.kinds = tuple(kind for kind, _ in steps)
        self._functions = [given if kind is Kind.MAP_PARTITIONS else given[0] for kind, given in steps]
        self._conversions = {} if conversions is None else conversions
        self.sample = JsonSample()
        self._programs: dict[Hashable, tuple[Program | Refusal, Sequence[Any]]] = {}

    @cached_property
    def none(self) -> FusedSteps:
        """No steps, for the kernels that a sink runs by itself."""
        steps = FusedSteps((), self._conversions)
        steps.sample = self.sample
        return steps

    @cached_property
    def projector(self) -> Projector:
        return Projector(self.steps)

    def program(self, source: Any, sink: Sink, sink_functions: Sequence[Any] = ()) -> Program | Refusal:
        """The kernel that takes the rows of `source`, which is most often a shape, into the sink."""
        spec = programs.KernelSpec(source, self.kinds, sink, bounds.enabled())
        key = spec, self.sample.version, *map(id, sink_functions)
        if (known := self._programs.get(key)) is None:
            outcome = programs.find(spec, [*self._functions, *sink_functions], self._conversions, self.sample)
            # The functions are kept so that their ids stay theirs.
            known = self._programs[key] = outcome, sink_functions
        return known[0]
