"""The groups that `groupByKey` and `cogroup` make."""

from colspark.core.result_iterable import ResultIterable

__all__ = ["ResultIterable"]
