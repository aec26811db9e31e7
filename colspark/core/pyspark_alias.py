"""Making `import pyspark` give colspark, in the processes of `colspark run` and in no others."""

from __future__ import annotations

import importlib
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

# The release of Spark whose API and behaviour colspark follows.
SPARK_VERSION = "4.3.0"
# A worker that has this in its environment installs the alias as it imports colspark.
VARIABLE = "COLSPARK_AS_PYSPARK"

_SAME_NAME = [
    "accumulators",
    "broadcast",
    "conf",
    "context",
    "errors",
    "files",
    "rdd",
    "resultiterable",
    "serializers",
    "statcounter",
    "status",
    "storagelevel",
    "taskcontext",
    "util",
    "sql",
    "sql.types",
]
_TARGETS = {
    "pyspark": "colspark",
    "pyspark.core": "colspark",
    "pyspark.sql.session": "colspark.sql",
    **{f"pyspark.{name}": f"colspark.{name}" for name in _SAME_NAME},
    **{
        f"pyspark.core.{name}": f"colspark.{name}"
        for name in ["broadcast", "context", "files", "rdd", "status"]
    },
}


class _Alias(ModuleType):
    """Stands for a module of colspark's. Being a separate object, it can have submodules of its own."""

    def __getattr__(self, name: str) -> Any:
        return getattr(self._target(), name)

    def __dir__(self) -> list[str]:
        return dir(self._target())

    def __reduce__(self) -> tuple[Any, ...]:
        return importlib.import_module, (_TARGETS[self.__name__],)

    def _target(self) -> ModuleType:
        return importlib.import_module(_TARGETS[self.__name__])


class _Finder:
    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name in _TARGETS:
            return ModuleSpec(name, self, is_package=True)  # type: ignore[arg-type]
        if name.startswith("pyspark."):
            # No `name` on the error: with one, `from pyspark import ml` would hide this message.
            raise ModuleNotFoundError(
                f"colspark does not offer {name}: it has PySpark's RDD API and no more."
            )
        return None

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return _Alias(spec.name)

    def exec_module(self, module: ModuleType) -> None:
        if module.__name__ == "pyspark":
            vars(module)["__version__"] = SPARK_VERSION


_finder = _Finder()


def install() -> None:
    """From now on `pyspark` and its submodules are colspark's, whether or not PySpark is installed."""
    if _finder not in sys.meta_path:
        sys.meta_path.insert(0, _finder)


def uninstall() -> None:
    if _finder in sys.meta_path:
        sys.meta_path.remove(_finder)
    for name in _TARGETS:
        if isinstance(sys.modules.get(name), _Alias):
            del sys.modules[name]
