"""Whether a fold whose state is too large for a few words compiles on gathered values instead."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from colspark.columns.column import Column
from colspark.columns.encode import encode
from colspark.columns.shapes import NONE, Shape, Struct
from colspark.compiler.refusals import Refusal
from colspark.compiler.stage.programs import Program
from colspark.core.trees import is_tree
from colspark.executor.lines import Line
from colspark.executor.operators.gathered import GroupKernels
from colspark.executor.operators.growing import GatheredAggregate, GatheredFold, without_key
from colspark.executor.operators.interface import Operator
from colspark.executor.planner.functions import arguments_of, thaw
from colspark.plan.steps import BoundStep, Kind

FOLDS = (Kind.COMBINE, Kind.REDUCE, Kind.FOLD)
HOW = "compiled, on each key's gathered values"


class Growing(NamedTuple):
    program: Program
    operator: Callable[[Line], Operator]


def kernels_for(step: BoundStep) -> GroupKernels:
    arguments = arguments_of(step)
    # A partition's rows are all one run, so no two states are merged.
    create = None if step.kind is Kind.REDUCE else False
    functions = arguments if step.kind is Kind.COMBINE else (create, arguments[0], _first)
    return GroupKernels(functions, thaw(step.arguments).conversions)


def _first(state: object, _: object) -> object:
    return state


def growing(step: BoundStep, shape: Shape, is_final: bool, refusal: Refusal) -> Growing | Refusal:
    """For a step whose usual kernel has met with `refusal`."""
    kernels = kernels_for(step)
    make: Callable[[Line], Operator]
    if step.kind is Kind.COMBINE:
        program, make = (
            kernels.program(None, shape),
            partial(GatheredAggregate, kernels=kernels, is_final=is_final),
        )
    else:
        zeros, zero = list(arguments_of(step)[1:]), None
        for chunk in encode(zeros):
            if not (isinstance(chunk, Column) and is_tree(zeros)):
                return refusal
            zero = without_key(chunk)
        program = kernels.program(None if zero is None else zero.shape, Struct((NONE, shape)))
        make = partial(GatheredFold, kernels=kernels, zero=zero)
    outcome = checked(program, refusal)
    return outcome if isinstance(outcome, Refusal) else Growing(outcome, make)


def checked(program: Program | Refusal, refusal: Refusal) -> Program | Refusal:
    """The kernel for gathered values, if any key can finish in it; or else the more telling refusal."""
    if isinstance(program, Program):
        return program if program.kernel.sink_plan.output else refusal
    return program if is_of_container(refusal) else refusal


def is_of_container(refusal: Refusal) -> bool:
    """Whether it only says that a state is a container, which is no reason where values are gathered."""
    return "that is kept from row to row" in refusal.construct or "a fold that starts" in refusal.construct
