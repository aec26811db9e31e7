"""PySpark's RDD API without the JVM, at the speed of a columnar engine.

What is public is `__all__` here, in the modules that stand directly in this package, and in those of `sql`.
Names are imported on first use, since every worker process imports this package and needs few of them.
"""

import importlib
import os
from typing import TYPE_CHECKING, Any

from colspark.core import pyspark_alias
from colspark.core.world import seeding

if TYPE_CHECKING:
    from colspark.accumulators import Accumulator, AccumulatorParam
    from colspark.broadcast import Broadcast
    from colspark.conf import SparkConf
    from colspark.context import SparkContext
    from colspark.dataframes.udf import udf
    from colspark.errors import JobFailed, PythonException
    from colspark.files import SparkFiles
    from colspark.rdd import RDD, RDDBarrier
    from colspark.serializers import CPickleSerializer, MarshalSerializer
    from colspark.sql.types import Row
    from colspark.status import SparkExecutorInfo, SparkJobInfo, SparkStageInfo, StatusTracker
    from colspark.storagelevel import StorageLevel
    from colspark.taskcontext import BarrierTaskContext, BarrierTaskInfo, TaskContext
    from colspark.util import InheritableThread, inheritable_thread_target

__version__ = "0.1.0"

__all__ = [
    "RDD",
    "Accumulator",
    "AccumulatorParam",
    "BarrierTaskContext",
    "BarrierTaskInfo",
    "Broadcast",
    "CPickleSerializer",
    "InheritableThread",
    "JobFailed",
    "MarshalSerializer",
    "PythonException",
    "RDDBarrier",
    "Row",
    "SparkConf",
    "SparkContext",
    "SparkExecutorInfo",
    "SparkFiles",
    "SparkJobInfo",
    "SparkStageInfo",
    "StatusTracker",
    "StorageLevel",
    "TaskContext",
    "inheritable_thread_target",
    "udf",
]

# Each public module, with the names that this package takes from it.
_MODULES = {
    "accumulators": ("Accumulator", "AccumulatorParam"),
    "broadcast": ("Broadcast",),
    "conf": ("SparkConf",),
    "context": ("SparkContext",),
    "errors": ("JobFailed", "PythonException"),
    "events": (),
    "files": ("SparkFiles",),
    "rdd": ("RDD", "RDDBarrier"),
    "resultiterable": (),
    "serializers": ("CPickleSerializer", "MarshalSerializer"),
    "sql": ("Row", "HiveContext", "SQLContext"),
    "statcounter": (),
    "status": ("SparkExecutorInfo", "SparkJobInfo", "SparkStageInfo", "StatusTracker"),
    "storagelevel": ("StorageLevel",),
    "taskcontext": ("BarrierTaskContext", "BarrierTaskInfo", "TaskContext"),
    "util": ("InheritableThread", "inheritable_thread_target"),
}


def _load(name: str) -> Any:
    if name in _MODULES:
        return importlib.import_module(f"colspark.{name}")
    if name == "udf":
        return importlib.import_module("colspark.dataframes.udf").udf
    if name == "__pandas_udf__":
        # What pandas looks for in the `engine` of `apply` and `map`.
        return importlib.import_module("colspark.dataframes.pandas_engine").PandasEngine
    for module, names in _MODULES.items():
        if name in names:
            return globals().setdefault(name, getattr(_load(module), name))
    raise AttributeError(f"module 'colspark' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, *_MODULES, "__version__"]


# Hidden from type checkers, which would otherwise accept any name at all.
if not TYPE_CHECKING:
    __getattr__ = _load

seeding.watch()

if os.environ.get(pyspark_alias.VARIABLE):
    pyspark_alias.install()
