"""The context."""

from colspark.api.conf import SparkConf
from colspark.api.context.context import SparkContext

__all__ = ["SparkConf", "SparkContext"]
