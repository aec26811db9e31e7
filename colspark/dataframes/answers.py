"""What a function gave for some rows: most of it in a column, and the rest as CPython's own objects."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from colspark.columns.column import Column
from colspark.columns.decode import decode
from colspark.columns.encode import encode_whole
from colspark.columns.gather import take
from colspark.columns.reshape import concat, unify


@dataclass(slots=True)
class Answers:
    # A row for each that the kernel finished.
    compiled: Column
    # The numbers of the rows that it stepped aside from, in order, and what CPython then gave for them.
    odd_rows: np.ndarray
    odd_values: Sequence[Any] = ()

    def as_column(self) -> Column | None:
        """All the answers, if one shape holds them."""
        if not len(self.odd_rows):
            return self.compiled
        odd = encode_whole(self.odd_values)
        if odd is None or unify(self.compiled.shape, odd.shape) is None:
            return None
        return take(concat([self.compiled, odd]), self._order())

    def as_list(self) -> list[Any]:
        values = decode(self.compiled)
        if not len(self.odd_rows):
            return values
        values += self.odd_values
        return list(map(values.__getitem__, self._order().tolist()))

    def _order(self) -> np.ndarray:
        """Where each row's answer is, among the compiled ones followed by the odd ones."""
        is_compiled = np.ones(self.compiled.length + len(self.odd_rows), bool)
        is_compiled[self.odd_rows] = False
        order = np.cumsum(is_compiled) - 1
        order[self.odd_rows] = np.arange(self.compiled.length, len(order))
        return order
