"""Making `import pyspark` give colspark, in the processes of `colspark run` and in no others.

With the `sql` extra, PySpark's client shows through: its modules load where colspark has none, and a module
that both have gives the client's *original* for the names that colspark lacks.
"""

from __future__ import annotations

import importlib
import importlib.util
import sys
import threading
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType
from typing import Any

from colspark.core import sql_extra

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
    "pyspark.version": "colspark",
    "pyspark.sql.session": "colspark.sql",
    "pyspark.sql.context": "colspark.sql",
    "pyspark.cloudpickle": "cloudpickle",
    "pyspark.cloudpickle.cloudpickle": "cloudpickle.cloudpickle",
    "pyspark.cloudpickle.cloudpickle_fast": "cloudpickle.cloudpickle_fast",
    **{f"pyspark.{name}": f"colspark.{name}" for name in _SAME_NAME},
    **{
        f"pyspark.core.{name}": f"colspark.{name}"
        for name in ["broadcast", "context", "files", "rdd", "status"]
    },
}
# With the extra, MLlib's vectors load from the client. Its algorithms, and these packages' own code, do not.
_MLLIB_PARENTS = ("pyspark.ml", "pyspark.mllib", "pyspark.mllib.regression")
_MLLIB_VECTORS = ("pyspark.ml.linalg", "pyspark.mllib.linalg")
_NEED_A_JVM = ("ml", "mllib", "streaming", "pandas", "core", "java_gateway", "shell")
# Where a name is in both, the client's own code needs the client's.
_ORIGINAL_FOR_CLIENT = (
    *("pyspark.errors", "pyspark.serializers"),
    *("pyspark.sql", "pyspark.sql.session", "pyspark.sql.context"),
)

_originals: dict[str, ModuleType] = {}
_loading = threading.RLock()


class _Alias(ModuleType):
    """Stands for a module of colspark's. Being a separate object, it can have submodules of its own."""

    def __getattr__(self, name: str) -> Any:
        own = self.__name__
        if own in _ORIGINAL_FOR_CLIENT and _is_for_client(own) and (found := original(own)):
            return getattr(found, name)
        try:
            return getattr(self._target(), name)
        except AttributeError:
            if own == "pyspark.sql" and not name.startswith("__") and _client_spec(f"{own}.{name}"):
                return importlib.import_module(f"{own}.{name}")
            # Importing a submodule first asks for it as an attribute.
            if name.startswith("__") or _client_spec(f"{own}.{name}") or not (found := original(own)):
                raise
        return getattr(found, name)

    def __dir__(self) -> list[str]:
        return dir(self._target())

    def __reduce__(self) -> tuple[Any, ...]:
        return importlib.import_module, (_TARGETS[self.__name__],)

    def _target(self) -> ModuleType:
        return importlib.import_module(_TARGETS[self.__name__])


def _is_for_client(module: str) -> bool:
    """Whether the code that is asking for an attribute of this module is the client's, or Sail's."""
    if module == "pyspark.serializers" and "pysail" in sys.modules:
        # Sail asks from native code. Our own serializers are only names, so no program can miss them.
        return True
    return str(sys._getframe(2).f_globals.get("__name__")).partition(".")[0] == "pyspark"


class _MllibParent(ModuleType):
    def __getattr__(self, name: str) -> Any:
        if (self.__name__, name) == ("pyspark.mllib.regression", "LabeledPoint"):
            return importlib.import_module("colspark.sql._labeled_point").LabeledPoint
        if name.startswith("_") or name.islower():
            raise AttributeError(name)
        raise ImportError(_needs_a_jvm(f"{self.__name__}.{name}"))


class _ClientLoader(SourceFileLoader):
    """The client's modules import each other in circles, so its `__init__` must run before any of them."""

    def create_module(self, spec: ModuleSpec) -> ModuleType | None:
        if spec.name in _TARGETS:
            return None
        original("pyspark")
        # That may have imported this very module.
        return sys.modules.get(spec.name)

    def exec_module(self, module: ModuleType) -> None:
        if "__builtins__" in vars(module):
            return
        super().exec_module(module)
        importlib.import_module("colspark.sql._client").adapt(module)


def _client_spec(name: str) -> ModuleSpec | None:
    if (folder := sql_extra.client_folder()) is None:
        return None
    spec = PathFinder.find_spec(name, [str(folder.parent.joinpath(*name.split(".")[:-1]))])
    if spec is None or spec.origin is None:
        return None
    spec.loader = _ClientLoader(name, spec.origin)
    return spec


def original(name: str) -> ModuleType | None:
    """The client's module that an alias hides, if there is one. It is in no `sys.modules`."""
    if name not in _originals and (name.startswith("pyspark.cloudpickle") or not _client_spec(name)):
        return None
    with _loading:
        if name != "pyspark":
            original("pyspark")
        if name not in _originals:
            spec: Any = _client_spec(name)
            _originals[name] = importlib.util.module_from_spec(spec)
            try:
                spec.loader.exec_module(_originals[name])
            except BaseException:
                del _originals[name]
                raise
        return _originals[name]


def _needs_a_jvm(name: str) -> str:
    return (
        f"colspark does not offer {name}. Of PySpark it has RDDs, and after `pip install 'colspark[sql]'`, "
        "DataFrames and MLlib's vectors."
    )


class _Finder:
    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        has_client = name.startswith("pyspark.") and name not in _TARGETS and sql_extra.client_folder()
        if name in _TARGETS or (has_client and name in _MLLIB_PARENTS):
            return ModuleSpec(name, self, is_package=True)  # type: ignore[arg-type]
        if not name.startswith("pyspark."):
            return None
        if has_client and (name in _MLLIB_VECTORS or name.split(".")[1] not in _NEED_A_JVM):
            return _client_spec(name)
        is_of_sql = name.startswith(("pyspark.sql.", "pyspark.errors."))
        # No `name` on the error: with one, `from pyspark import ml` would hide this message.
        raise ModuleNotFoundError(sql_extra.not_offered(name) if is_of_sql else _needs_a_jvm(name))

    def get_resource_reader(self, name: str) -> Any:
        """The client keeps the texts of its errors in a file of `pyspark.errors`."""
        spec: Any = _client_spec(name)
        return spec and spec.loader.get_resource_reader(name)

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return _Alias(spec.name) if spec.name in _TARGETS else _MllibParent(spec.name)

    def exec_module(self, module: ModuleType) -> None:
        if module.__name__ in ("pyspark", "pyspark.version"):
            vars(module)["__version__"] = SPARK_VERSION
        if module.__name__ == "pyspark":
            # `from pyspark import *` must not replace the `udf` of `pyspark.sql.functions`.
            vars(module)["__all__"] = [name for name in module.__all__ if name != "udf"]


_finder = _Finder()


def is_installed() -> bool:
    return _finder in sys.meta_path


def install() -> None:
    """From now on `pyspark` and its submodules are colspark's, whether or not PySpark is installed."""
    if not is_installed():
        sys.meta_path.insert(0, _finder)


def uninstall() -> None:
    if is_installed():
        sys.meta_path.remove(_finder)
    for name, module in sys.modules.copy().items():
        is_clients = name.startswith("pyspark.") and isinstance(module.__loader__, _ClientLoader)
        if is_clients or isinstance(module, _Alias | _MllibParent):
            del sys.modules[name]
    _originals.clear()
