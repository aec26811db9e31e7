"""What `RDD.stats` returns."""

from colspark.api.stat_counter import StatCounter

__all__ = ["StatCounter"]
