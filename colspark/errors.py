"""The exceptions that programs may want to catch."""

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
