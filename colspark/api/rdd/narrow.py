"""RDD methods that work on each partition by itself."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from itertools import accumulate
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from colspark.api.steps import row_functions
from colspark.plan.steps import Kind

if TYPE_CHECKING:
    from pyarrow import RecordBatch

    from colspark.api.rdd.rdd import RDD

T = TypeVar("T")
U = TypeVar("U")
K = TypeVar("K")
V = TypeVar("V")


def map(self: RDD[T], f: Callable[[T], U], preservesPartitioning: bool = False) -> RDD[U]:
    """Replace each row with `f(row)`. `preservesPartitioning` promises that `f` changes no key.

    >>> sc.parallelize(["oak", "willow", "ash"]).map(len).collect()
    [3, 6, 3]
    """
    return self._then(Kind.MAP, f, keeps_keys=preservesPartitioning)


def filter(self: RDD[T], f: Callable[[T], object]) -> RDD[T]:
    """Keep the rows for which `f` is true, in their order and partitions.

    >>> sc.parallelize(["oak", "willow", "ash"]).filter(lambda tree: len(tree) == 3).collect()
    ['oak', 'ash']
    """
    return self._then(Kind.FILTER, f, keeps_keys=True)


def flatMap(self: RDD[T], f: Callable[[T], Iterable[U]], preservesPartitioning: bool = False) -> RDD[U]:
    """Replace each row with all the items of `f(row)`.

    >>> sc.parallelize(["silver birch", "", "yew"]).flatMap(str.split).collect()
    ['silver', 'birch', 'yew']
    """
    return self._then(Kind.FLAT_MAP, f, keeps_keys=preservesPartitioning)


def mapPartitions(
    self: RDD[T], f: Callable[[Iterator[T]], Iterable[U]], preservesPartitioning: bool = False
) -> RDD[U]:
    """Replace each partition with what `f` makes of an iterator over its rows.

    >>> from itertools import accumulate
    >>> sc.parallelize([5, 1, 2, 7], 2).mapPartitions(accumulate).collect()
    [5, 6, 2, 9]
    """
    return self._then(Kind.MAP_PARTITIONS, f, False, keeps_keys=preservesPartitioning)


def mapPartitionsWithIndex(
    self: RDD[T], f: Callable[[int, Iterator[T]], Iterable[U]], preservesPartitioning: bool = False
) -> RDD[U]:
    """Like `mapPartitions`, but `f` gets the partition's number first.

    >>> sc.parallelize("wxyz", 2).mapPartitionsWithIndex(lambda i, rows: [(i, "".join(rows))]).collect()
    [(0, 'wx'), (1, 'yz')]
    """
    return self._then(Kind.MAP_PARTITIONS, f, True, keeps_keys=preservesPartitioning)


def mapPartitionsWithSplit(
    self: RDD[T], f: Callable[[int, Iterator[T]], Iterable[U]], preservesPartitioning: bool = False
) -> RDD[U]:
    """The deprecated name of `mapPartitionsWithIndex`.

    >>> import warnings
    >>> with warnings.catch_warnings(action="ignore"):
    ...     sc.range(9, numSlices=3).mapPartitionsWithSplit(lambda i, rows: [i]).collect()
    [0, 1, 2]
    """
    warnings.warn("Call mapPartitionsWithIndex in place of mapPartitionsWithSplit.", FutureWarning, 2)
    return self.mapPartitionsWithIndex(f, preservesPartitioning)


def mapBatches(self: RDD[Any], f: Callable[[RecordBatch], RecordBatch]) -> RDD[Any]:
    """Pass the rows through `f` as Arrow record batches, and get back the `Row`s of its batches.

    >>> import pyarrow as pa
    >>> trees = sc.fromArrow(pa.table({"name": ["oak", "ash"], "metres": [31, 24]}))
    >>> trees.mapBatches(lambda batch: batch.select(["metres"])).collect()
    [Row(metres=31), Row(metres=24)]
    """
    return self._then(Kind.MAP_BATCHES, f)


def keys(self: RDD[tuple[K, V]]) -> RDD[K]:
    """The first item of each pair.

    >>> sc.parallelize([("oak", 31), ("ash", 24)]).keys().collect()
    ['oak', 'ash']
    """
    return self._then(Kind.MAP, row_functions.key_of, built_in=True)


def values(self: RDD[tuple[K, V]]) -> RDD[V]:
    """The second item of each pair.

    >>> sc.parallelize([("oak", 31), ("ash", 24)]).values().collect()
    [31, 24]
    """
    return self._then(Kind.MAP, row_functions.value_of, built_in=True)


def keyBy(self: RDD[T], f: Callable[[T], K]) -> RDD[tuple[K, T]]:
    """Make each row the value of a pair whose key is `f(row)`.

    >>> sc.parallelize(["oak", "willow"]).keyBy(len).collect()
    [(3, 'oak'), (6, 'willow')]
    """
    return self._then(Kind.MAP, row_functions.keyed_by(f))


def mapValues(self: RDD[tuple[K, V]], f: Callable[[V], U]) -> RDD[tuple[K, U]]:
    """Replace each pair's value with `f(value)`, and keep the partitioner.

    >>> sc.parallelize([("oak", 31), ("ash", 24)]).mapValues(lambda metres: metres * 100).collect()
    [('oak', 3100), ('ash', 2400)]
    """
    return self._then(Kind.MAP, row_functions.on_value(f), keeps_keys=True)


def flatMapValues(self: RDD[tuple[K, V]], f: Callable[[V], Iterable[U]]) -> RDD[tuple[K, U]]:
    """Pair each key with every item of `f(value)`, and keep the partitioner.

    >>> sc.parallelize([("hill", "oak ash"), ("moor", "")]).flatMapValues(str.split).collect()
    [('hill', 'oak'), ('hill', 'ash')]
    """
    return self._then(Kind.FLAT_MAP, row_functions.on_value_flattened(f), keeps_keys=True)


def glom(self: RDD[T]) -> RDD[list[T]]:
    """Turn each partition into one row: the list of its rows.

    >>> sc.range(5, numSlices=2).glom().collect()
    [[0, 1], [2, 3, 4]]
    """
    return self._then(Kind.MAP_PARTITIONS, row_functions.as_one_list, False, built_in=True)


def zipWithIndex(self: RDD[T]) -> RDD[tuple[T, int]]:
    """Pair each row with its position. With several partitions, this runs a job to count them.

    >>> sc.parallelize(["oak", "elm", "ash"], 2).zipWithIndex().collect()
    [('oak', 0), ('elm', 1), ('ash', 2)]
    """
    counts = self._summaries(Kind.COUNT, built_in=True) if self.getNumPartitions() > 1 else []
    return self._then(Kind.INDEX, list(accumulate(counts[:-1], initial=0)), 1, built_in=True)


def zipWithUniqueId(self: RDD[T]) -> RDD[tuple[T, int]]:
    """Pair each row with a number of its own, without a job: partition p of n gets p, p + n, p + 2n...

    >>> sc.parallelize(["oak", "elm", "ash", "yew"], 2).zipWithUniqueId().collect()
    [('oak', 0), ('elm', 2), ('ash', 1), ('yew', 3)]
    """
    count = self.getNumPartitions()
    return self._then(Kind.INDEX, list(range(count)), count, built_in=True)


def pipe(
    self: RDD[Any], command: str, env: Mapping[str, str] | None = None, checkCode: bool = False
) -> RDD[str]:
    """Run `command` on each partition: a line of input per row, and a row per line of output.

    No shell reads the command, and `env` is its whole environment. With `checkCode`, an exit status
    other than zero fails the task.

    >>> sc.parallelize(["oak", "ash"]).pipe("tr a-z A-Z").collect()
    ['OAK', 'ASH']
    """
    from colspark.api.steps.piping import through_command

    return self.mapPartitions(partial(through_command, command, env or {}, checkCode))


def barrier(self: RDD[T]) -> RDDBarrier[T]:
    """Begin a stage whose tasks all start together, and can wait for each other.

    >>> from colspark import BarrierTaskContext
    >>> def exchange(rows):
    ...     yield BarrierTaskContext.get().allGather("".join(rows))
    >>> sc.parallelize("wxyz", 2).barrier().mapPartitions(exchange).collect()
    [['wx', 'yz'], ['wx', 'yz']]
    """
    return RDDBarrier(self)


class RDDBarrier(Generic[T]):
    """What `RDD.barrier` returns. The stage needs a free slot for each of its partitions."""

    def __init__(self, rdd: RDD[T]) -> None:
        self.rdd = rdd

    def mapPartitions(
        self, f: Callable[[Iterator[T]], Iterable[U]], preservesPartitioning: bool = False
    ) -> RDD[U]:
        """`RDD.mapPartitions`, in a barrier stage.

        >>> sc.range(6, numSlices=2).barrier().mapPartitions(lambda rows: [max(rows)]).collect()
        [2, 5]
        """
        return self.rdd._then(Kind.MAP_PARTITIONS, f, False, keeps_keys=preservesPartitioning, barrier=True)

    def mapPartitionsWithIndex(
        self, f: Callable[[int, Iterator[T]], Iterable[U]], preservesPartitioning: bool = False
    ) -> RDD[U]:
        """`RDD.mapPartitionsWithIndex`, in a barrier stage.

        >>> sc.range(6, numSlices=2).barrier().mapPartitionsWithIndex(lambda i, rows: [-i]).collect()
        [0, -1]
        """
        return self.rdd._then(Kind.MAP_PARTITIONS, f, True, keeps_keys=preservesPartitioning, barrier=True)
