"""RDD methods that describe it. None of them runs a job."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, TypeVar

from colspark.api.rdd import lineage_text

if TYPE_CHECKING:
    from colspark.api.rdd.rdd import RDD

T = TypeVar("T")


def getNumPartitions(self: RDD[Any]) -> int:
    """The number of partitions, and so of tasks in a job over the whole RDD.

    >>> sc.range(100, numSlices=7).map(str).getNumPartitions()
    7
    """
    return self._recipe.num_partitions


def id(self: RDD[Any]) -> int:
    """A number that no other RDD of this process has.

    >>> trees = sc.parallelize(["oak"])
    >>> trees.id() == trees.id() != trees.map(len).id()
    True
    """
    return self._recipe.freeze().id


def name(self: RDD[Any]) -> str | None:
    """The name that `setName` gave, or None.

    >>> print(sc.range(3).name())
    None
    """
    node = self._recipe.node
    return None if node is None else self.ctx._names.get(node)


def setName(self: RDD[T], name: str) -> RDD[T]:
    """Give the RDD a name, which its `repr`, `toDebugString` and the web page show.

    >>> sc.range(3).setName("plots").name()
    'plots'
    """
    node = self._recipe.freeze()
    self.ctx._names[node] = name
    self.ctx._monitor.node_named(node.id, str(name or ""))
    return self


def toDebugString(self: RDD[Any]) -> bytes:
    """The lineage in Spark's layout, as UTF-8: newest first, and indented at each shuffle.

    >>> print(sc.range(9, numSlices=3).map(str).repartition(2).toDebugString().decode())
    (2) ShuffledRDD[...] at repartition at ... []
     +-(3) PythonRDD[...] at map at ... []
        |  ParallelCollectionRDD[...] at range at ... []
    """
    return lineage_text.debug_string(self._recipe.freeze(), self.ctx._names).encode()


def explain(self: RDD[Any]) -> str:
    """The stages that compute the RDD, which of their steps fuse into kernels, and why any does not.

    To learn the type of the rows, it reads the first batch of each input.

    >>> print(sc.range(9, numSlices=3).map(lambda x: x / 2).filter(lambda x: x > 1).explain())
    Stage 1, 3 tasks
      range at ... -> int
      compiled and fused: map, filter -> float
    A stage of under 10,000 rows is interpreted, as compiling it would not pay.
    """
    from colspark.api.rdd.explaining import explanation

    return explanation(self._recipe.snapshot(), self.ctx._settings, self.ctx._monitor)


def getResourceProfile(self: RDD[Any]) -> None:
    """None, since colspark has no resource profiles.

    >>> print(sc.range(3).getResourceProfile())
    None
    """


def __repr__(self: RDD[Any]) -> str:
    if self._recipe.node is None:
        # It gets its id only once its closures are frozen, which looking at it must not bring about.
        return f"RDD at {self._recipe.site}"
    return lineage_text.title(self._recipe.node, self.ctx._names)


def _repr_html_(self: RDD[Any]) -> str | None:
    from colspark.ui.lineage import lineage_html

    try:
        node, pending = self._recipe.outline()
    except OSError:
        # The input may not exist yet. The notebook then shows the plain repr.
        return None
    return lineage_html(node, pending=pending)
