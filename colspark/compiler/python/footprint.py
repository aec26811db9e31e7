"""What running some code in CPython could read and change."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import NamedTuple

from colspark.compiler.refusals import Place

# In `assigned`: any name at all.
ANY_NAME = "*"


class Doubt(NamedTuple):
    what: str
    place: Place | None
    remedy: str = "code that changes nothing outside its own row does"


@dataclass
class Footprint:
    # The first thing that keeps the code out of the executor's process.
    unproven: Doubt | None = None
    # The names of the attributes that it reads, of whatever object, and a mark for each size of call.
    attributes: set[str] = field(default_factory=set)
    # The captured containers that it reaches, by identity and, if a module holds them, by name.
    containers: set[Hashable] = field(default_factory=set)
    reaches_array: bool = False
    reaches_set: bool = False
    # Whether it may iterate over a set that it makes or names.
    shows_set_order: bool = False
    # The names of the captured variables and attributes that it reads, and of those that it may assign.
    variables: set[str] = field(default_factory=set)
    assigned: set[str] = field(default_factory=set)
    # Whether it may change a container that it did not make, and whether it may change an array alone.
    may_mutate: bool = False
    may_write_array: bool = False
    # Printing is harmless, but shows the order in which code has run.
    prints: bool = False

    @property
    def is_pure(self) -> bool:
        """Whether it leaves nothing behind but its result, and what it adds to accumulators."""
        return not (self.unproven or self.prints or self.may_change(self))

    def may_change(self, other: Footprint) -> bool:
        """Whether the other code could tell that this has run."""
        if self.assigned & other.variables or (ANY_NAME in self.assigned and other.variables):
            return True
        writes = self.may_mutate or (self.may_write_array and self.reaches_array and other.reaches_array)
        return writes and not self.containers.isdisjoint(other.containers)
