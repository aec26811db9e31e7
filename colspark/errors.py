"""The exceptions that programs may want to catch."""

import importlib
from typing import Any

from colspark.api.unsupported import NotOffered
from colspark.core.errors import (
    ColsparkError,
    DamagedFile,
    DiskFull,
    JobFailed,
    NotCompiled,
    PythonException,
    WorkerDied,
)

# PySpark raises subclasses of the built-in types where colspark raises those types themselves.
PySparkException = ColsparkError
PySparkRuntimeError = RuntimeError
PySparkTypeError = TypeError
PySparkValueError = ValueError

__all__ = [
    "ColsparkError",
    "DamagedFile",
    "DiskFull",
    "JobFailed",
    "NotCompiled",
    "NotOffered",
    "PySparkException",
    "PySparkRuntimeError",
    "PySparkTypeError",
    "PySparkValueError",
    "PythonException",
    "WorkerDied",
]


def __getattr__(name: str) -> Any:
    """With the `sql` extra, the exceptions of DataFrames too, such as `AnalysisException`."""
    if name.endswith("Exception"):
        errors = importlib.import_module("colspark.sql._client").module("pyspark.errors", name)
        return getattr(errors, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
