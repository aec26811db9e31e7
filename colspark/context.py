"""The context."""

from colspark.api.conf import SparkConf
from colspark.api.context import SparkContext

__all__ = ["SparkConf", "SparkContext"]
