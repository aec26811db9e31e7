"""`pyspark.mllib.regression.LabeledPoint`. The client's own is in a module that needs a JVM."""

from typing import Any

from pyspark.mllib.linalg import _convert_to_vector


class LabeledPoint:
    """A float `label`, and `features` as one of MLlib's vectors."""

    def __init__(self, label: float, features: Any) -> None:
        self.label, self.features = float(label), _convert_to_vector(features)

    def __repr__(self) -> str:
        return f"LabeledPoint({self.label}, {self.features})"

    def __str__(self) -> str:
        return f"({self.label},{self.features})"
