"""Whether steps could tell that they no longer take turns row by row, or that a row is a copy."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from colspark.columns.shapes import OPAQUE, Shape
from colspark.compiler.python.footprint import Footprint
from colspark.compiler.python.survey import footprint_of
from colspark.executor.planner.functions import functions_of
from colspark.plan.steps import BoundStep

# These change the worker for the steps around their own: its random numbers, or how it rounds and raises.
_SET_DRAWS = frozenset({"seed", "setstate", "set_state"})
_SET_ARITHMETIC = frozenset({"getcontext", "setcontext", "localcontext", "errstate", "seterr"})


class Sharing:
    """Of a run of steps, which are given by their positions in it."""

    def __init__(self, steps: Sequence[BoundStep]) -> None:
        self._steps = steps
        self._footprints: dict[range, Footprint] = {}

    def is_pure(self, steps: range) -> bool:
        return self._footprint(steps).is_pure

    def may_change_rows(self, steps: range, shape: Shape | None) -> bool:
        """Whether they may change, in place, rows of this shape, or of any if it is None."""
        if shape is not None and not shape.is_mutable:
            return False
        found = self._footprint(steps)
        return found.may_mutate or (found.may_write_array and (shape is None or _may_hold_arrays(shape)))

    def may_run_apart(self, compiled: range, interpreted: range) -> bool:
        """False if the interpreted steps may change something that the compiled ones read."""
        if not compiled or self.is_pure(interpreted):
            return True
        ours, theirs = self._footprint(compiled), self._footprint(interpreted)
        names = theirs.attributes | theirs.variables
        # Drawing random numbers is all that compiled steps do which is not proven harmless.
        seeds_draws = ours.unproven is not None and not names.isdisjoint(_SET_DRAWS)
        return not (seeds_draws or names & _SET_ARITHMETIC or theirs.may_change(ours))

    def may_overtake(self, earlier: range, later: range) -> bool:
        """Whether interpreted steps may run many rows ahead of later ones."""
        is_either_pure = self.is_pure(earlier) or self.is_pure(later)
        return is_either_pure and self.may_run_apart(later, earlier) and self.may_run_apart(earlier, later)

    def _footprint(self, steps: range) -> Footprint:
        if steps not in self._footprints:
            functions = tuple(function for i in steps for function in functions_of(self._steps[i]))
            self._footprints[steps] = footprint_of(functions, opens_broadcasts=False)
        return self._footprints[steps]


def _may_hold_arrays(shape: Shape) -> bool:
    return shape == OPAQUE or shape.python_class is np.ndarray or any(map(_may_hold_arrays, shape.children))
