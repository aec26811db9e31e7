"""RDD methods that keep computed rows, and let them go."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeVar

from colspark.api.submission.checkpoints import Mark
from colspark.api.submission.recipes import Ready
from colspark.core.storage_level import StorageLevel
from colspark.plan.lineage import Node, ShuffleDependency

if TYPE_CHECKING:
    from colspark.api.rdd.rdd import RDD

T = TypeVar("T")


def cache(self: RDD[T]) -> RDD[T]:
    """Keep each partition in memory once it has been computed: `persist(StorageLevel.MEMORY_ONLY)`.

    >>> calls = sc.accumulator(0)
    >>> rows = sc.range(5).map(lambda x: calls.add(1)).cache()
    >>> rows.count(), rows.count(), calls.value
    (5, 5, 5)
    """
    return self.persist(StorageLevel.MEMORY_ONLY)


def persist(self: RDD[T], storageLevel: StorageLevel = StorageLevel.MEMORY_ONLY) -> RDD[T]:
    """Keep each partition at this level once it has been computed. A lost one is computed again.

    Call it before deriving other RDDs from this one. To change the level, `unpersist` first.

    >>> from colspark import StorageLevel
    >>> sc.range(5).persist(StorageLevel.DISK_ONLY).is_cached
    True
    """
    if not isinstance(storageLevel, StorageLevel):
        raise TypeError(f"storageLevel must be a StorageLevel, not {type(storageLevel).__name__}.")
    node = self._recipe.freeze()
    if self.isLocallyCheckpointed():
        node.storage_level = replace(storageLevel, useDisk=True)
    elif node.storage_level not in (None, storageLevel):
        raise ValueError(
            f"Cannot change storage level of an RDD after it was already assigned a level "
            f"({node.storage_level}). Call unpersist first."
        )
    elif storageLevel != StorageLevel.NONE:
        node.storage_level = storageLevel
    return self


def unpersist(self: RDD[T], blocking: bool = False) -> RDD[T]:
    """Drop the kept partitions, and keep no more. With `blocking`, wait until they are gone.

    >>> sc.range(5).cache().unpersist().is_cached
    False
    """
    node = self._recipe.node
    if node is not None and node.storage_level is not None:
        node.storage_level = None
        self.ctx._jobs.driver.unpersist(node.id, blocking)
    return self


def getStorageLevel(self: RDD[Any]) -> StorageLevel:
    """The level that the RDD is persisted at, or `StorageLevel.NONE`.

    >>> print(sc.range(5).cache().getStorageLevel())
    Memory Serialized 1x Replicated
    """
    node = self._recipe.node
    return StorageLevel.NONE if node is None or node.storage_level is None else node.storage_level


def checkpoint(self: RDD[Any]) -> None:
    """After the next action, write the rows to the checkpoint directory and forget their lineage.

    Writing computes the RDD again, unless it is persisted.

    >>> sc.setCheckpointDir(folder)
    >>> squares = sc.range(5).map(lambda x: x * x)
    >>> squares.checkpoint()
    >>> squares.isCheckpointed(), squares.sum(), squares.isCheckpointed()
    (False, 30, True)
    """
    _mark(self, local=False)


def localCheckpoint(self: RDD[Any]) -> None:
    """Like `checkpoint`, but executors keep the rows. If one is lost, or on `unpersist`, so are they.

    >>> squares = sc.range(5).map(lambda x: x * x)
    >>> squares.localCheckpoint()
    >>> squares.sum(), squares.isCheckpointed(), squares.getCheckpointFile()
    (30, True, None)
    """
    node = _mark(self, local=True)
    if self.isLocallyCheckpointed():
        # With its lineage gone, a block must go to disk rather than be dropped.
        node.storage_level = replace(node.storage_level or StorageLevel.MEMORY_AND_DISK, useDisk=True)


def _mark(rdd: RDD[Any], local: bool) -> Node:
    node = rdd._recipe.freeze()
    rdd.ctx._jobs.checkpoints.mark(node, local)
    # Later steps now start from the node, and the recipe no longer keeps the old lineage alive.
    rdd._recipe = Ready(node)
    return node


def mark_of(rdd: RDD[Any]) -> Mark | None:
    return rdd.ctx._jobs.checkpoints.mark_of(rdd._recipe.node)


def isCheckpointed(self: RDD[Any]) -> bool:
    """Whether a checkpoint of either kind has been written.

    >>> sc.range(5).isCheckpointed()
    False
    """
    mark = mark_of(self)
    return mark is not None and mark.is_written


def isLocallyCheckpointed(self: RDD[Any]) -> bool:
    """Whether `localCheckpoint` has been called.

    >>> rows = sc.range(5)
    >>> rows.localCheckpoint()
    >>> rows.isLocallyCheckpointed()
    True
    """
    mark = mark_of(self)
    return mark is not None and mark.folder is None


def getCheckpointFile(self: RDD[Any]) -> str | None:
    """The folder that `checkpoint` has written, or None.

    >>> sc.setCheckpointDir(folder)
    >>> rows = sc.range(5)
    >>> rows.checkpoint()
    >>> rows.count(), rows.getCheckpointFile().endswith(f"/rdd-{rows.id()}")
    (5, True)
    """
    mark = mark_of(self)
    return mark.folder.uri if mark is not None and mark.is_written and mark.folder else None


def cleanShuffleDependencies(self: RDD[Any], blocking: bool = False) -> None:
    """Remove the files of the shuffles behind this RDD, as far back as any persisted one.

    A job that needs them writes them again.

    >>> trees = sc.parallelize(["oak", "ash", "oak"]).distinct()
    >>> trees.count()
    2
    >>> trees.cleanShuffleDependencies()
    >>> trees.count()
    2
    """
    root, _ = self._recipe.outline()
    pending, seen = [root], {root}
    while pending:
        for dependency in pending.pop().dependencies:
            if isinstance(dependency, ShuffleDependency):
                self.ctx._jobs.driver.remove_shuffle(dependency.shuffle_id, blocking)
            if dependency.parent not in seen and dependency.parent.storage_level is None:
                seen.add(dependency.parent)
                pending.append(dependency.parent)
