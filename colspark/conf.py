"""Settings for a context."""

from colspark.api.conf import SparkConf

__all__ = ["SparkConf"]
