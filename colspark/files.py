"""Finding the files that were added to the context."""

from colspark.core.files import SparkFiles

__all__ = ["SparkFiles"]
