"""The client's session, reader and DataFrame, with the methods that they lack for want of RDDs."""

from __future__ import annotations

import copy
import operator
import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pyspark.sql.connect.dataframe import DataFrame
from pyspark.sql.connect.readwriter import DataFrameReader
from pyspark.sql.connect.session import SparkSession as ClientSession
from pyspark.sql.types import ArrayType, StructField, StructType

from colspark.api.rdd.rdd import RDD
from colspark.sql._bridge import udfs
from colspark.sql._bridge.to_dataframe import to_dataframe
from colspark.sql._bridge.to_rdd import to_rdd
from colspark.sql._text_reader import TextReader

if TYPE_CHECKING:
    from colspark.sql.session import SparkSession


class Connection(ClientSession):
    """What `SparkSession` passes its calls on to."""

    def __init__(self, channel: Any, owner: SparkSession, new_folder: Callable[[], Path]) -> None:
        super().__init__(channel)
        self.owner, self.sparkContext, self.new_folder = owner, owner.sparkContext, new_folder
        udfs.run_as_kernels(self.client)

    def createDataFrame(
        self, data: Any, schema: Any = None, samplingRatio: float | None = None, verifySchema: bool = True
    ) -> DataFrame:
        if isinstance(data, RDD):
            return to_dataframe(self, data, schema, samplingRatio, verifySchema)
        return super().createDataFrame(data, schema)

    @property
    def read(self) -> Reader:
        return Reader(self)

    def stop(self) -> None:
        self.owner.stop()

    def close(self) -> None:
        super().stop()


class Reader(DataFrameReader):
    def load(self, path: Any = None, format: Any = None, schema: Any = None, **options: Any) -> DataFrame:
        frame = super().load(path, format, schema, **options)
        paths = [path] if isinstance(path, str) else path or []
        # Columns that are folders, such as `year=2024`, come last and in their own order.
        if self._format != "json" or self._schema or any(any(Path(own).glob("*=*")) for own in paths):
            return frame
        by_name = _sorted_by_name(frame.schema)
        return frame if by_name == frame.schema else copy.copy(self).load(path, schema=by_name)

    def json(self, path: Any, *args: Any, **options: Any) -> DataFrame:
        return super().json(self._as_path(path), *args, **options)

    def csv(self, path: Any, *args: Any, **options: Any) -> DataFrame:
        return super().csv(self._as_path(path), *args, **options)

    def text(self, paths: Any, *args: Any, **options: Any) -> DataFrame:
        paths = [os.fspath(path) for path in ([paths] if isinstance(paths, str | os.PathLike) else paths)]
        is_plain = not (args or options or self._options or self._schema)
        frame = super().text(paths, *args, **options)
        if is_plain:
            # So that the tasks of a cluster read the files, as they do without the extra.
            vars(frame)["_make_rdd"] = lambda: TextReader(self._client.sparkContext).text(paths).rdd
        return frame

    def _as_path(self, source: Any) -> Any:
        """An RDD of lines becomes a file."""
        if not isinstance(source, RDD):
            return source
        path = self._client.new_folder() / "lines"
        with path.open("wb") as file:
            for line in source.toLocalIterator():
                file.write((line if isinstance(line, bytes) else str(line).encode()) + b"\n")
        return str(path)


def _sorted_by_name(kind: Any) -> Any:
    """Spark sorts the fields that it finds in JSON, and Sail does not. Scripts read them by position."""
    if isinstance(kind, ArrayType):
        return ArrayType(_sorted_by_name(kind.elementType))
    if not isinstance(kind, StructType):
        return kind
    return StructType(
        [StructField(name, _sorted_by_name(kind[name].dataType)) for name in sorted(kind.names)]
    )


def _extend(name: str, wrap: Callable[[Any], Any] = lambda method: method) -> Callable[..., None]:
    """Replace a method or property of DataFrames, for those of our sessions alone."""

    def replace(ours: Callable[..., Any]) -> None:
        theirs = vars(DataFrame).get(name) or (lambda frame: frame.__getattr__(name))

        def either(frame: DataFrame, /, *args: Any, **kwargs: Any) -> Any:
            # Some of the client's methods give a frame the `owner` for its session, which passes this on.
            is_ours = hasattr(frame._session, "owner")
            return (ours if is_ours else getattr(theirs, "fget", theirs))(frame, *args, **kwargs)

        # Jobs are named after the outermost function of ours on the stack.
        either.__code__ = either.__code__.replace(co_name=name)
        setattr(DataFrame, name, wrap(either))

    return replace


@_extend("rdd", property)
def _rdd(frame: DataFrame) -> RDD[Any]:
    own = vars(frame)
    if "_rdd" not in own:
        try:
            own["_rdd"] = own["_make_rdd"]() if "_make_rdd" in own else to_rdd(frame._session, frame)
        except AttributeError as error:
            # From a property, it would be replaced by the client's claim that there is no `rdd`.
            raise RuntimeError(f"The DataFrame could not be made an RDD: {error}") from error
    return own["_rdd"]


@_extend("sparkSession", property)
def _session(frame: DataFrame) -> SparkSession:
    return frame._session.owner


@_extend("foreach")
def _foreach(frame: DataFrame, f: Callable[[Any], None]) -> None:
    frame.rdd.foreach(f)


@_extend("foreachPartition")
def _foreach_partition(frame: DataFrame, f: Callable[[Any], None]) -> None:
    frame.rdd.foreachPartition(f)


_json_frame = DataFrame.toJSON


@_extend("toJSON")
def _to_json(frame: DataFrame, use_unicode: bool = True) -> RDD[Any]:
    lines = _json_frame(frame).rdd.map(operator.itemgetter(0))
    return lines if use_unicode else lines.map(str.encode)
