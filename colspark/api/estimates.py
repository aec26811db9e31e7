"""What `sumApprox` and `meanApprox` return."""

from __future__ import annotations

from typing import Any


class BoundedFloat(float):
    """An estimate, with bounds `low` and `high` that hold at some `confidence`."""

    confidence: float
    low: float
    high: float

    def __new__(cls, mean: float, confidence: float, low: float, high: float) -> BoundedFloat:
        estimate = super().__new__(cls, mean)
        estimate.confidence, estimate.low, estimate.high = confidence, low, high
        return estimate

    def __getnewargs__(self) -> Any:
        return float(self), self.confidence, self.low, self.high
