"""RDD methods that run a job and bring rows, or one value made from them, to the driver."""

from __future__ import annotations

import functools
import heapq
import math
import operator
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, TypeVar

from colspark.api.rdd.shuffles import aggregator, within_partitions
from colspark.api.steps import row_functions
from colspark.api.submission.jobs import JobHandle
from colspark.columns.decode import decode
from colspark.plan.operations import Combine
from colspark.plan.steps import Kind

if TYPE_CHECKING:
    from colspark.api.rdd.rdd import RDD

T = TypeVar("T")
U = TypeVar("U")
K = TypeVar("K")
V = TypeVar("V")

# Each round of `take` reads at most this many times the partitions that it has read so far.
_TAKE_GROWTH = 4


def collect(self: RDD[T]) -> list[T]:
    """All the rows, in order.

    >>> sc.range(2, 20, 5).collect()
    [2, 7, 12, 17]
    """
    return self.ctx._jobs.collect(self._recipe.freeze())


def collectAsync(self: RDD[T]) -> JobHandle[list[T]]:
    """Start `collect` and return at once, with a future of its answer.

    >>> job = sc.range(3).collectAsync()
    >>> job.result()
    [0, 1, 2]
    """
    return self.ctx._jobs.start(self._recipe.freeze(), None, row_functions.identity)


def collectAsMap(self: RDD[tuple[K, V]]) -> dict[K, V]:
    """The pairs as a dict. Of a repeated key, the last value stays.

    >>> sc.parallelize([("oak", 31), ("ash", 24), ("oak", 12)]).collectAsMap()
    {'oak': 12, 'ash': 24}
    """
    return dict(self.collect())


def collectWithJobGroup(
    self: RDD[T], groupId: str, description: str, interruptOnCancel: bool = False
) -> list[T]:
    """`setJobGroup`, then `collect`. Deprecated: make the two calls.

    >>> import warnings
    >>> with warnings.catch_warnings(action="ignore"):
    ...     sc.range(2).collectWithJobGroup("survey", "the first plots")
    [0, 1]
    """
    warnings.warn("Call setJobGroup and collect in place of collectWithJobGroup.", FutureWarning, 2)
    self.ctx.setJobGroup(groupId, description, interruptOnCancel)
    return self.collect()


def toLocalIterator(self: RDD[T], prefetchPartitions: bool = False) -> Iterator[T]:
    """The rows, in order, with one job per partition, so that the driver holds one at a time.

    With `prefetchPartitions`, the next partition is computed while this one is read.

    >>> rows = sc.range(10, 100, numSlices=3).toLocalIterator()
    >>> next(rows), next(rows)
    (10, 11)
    """
    partitions = self.ctx._jobs.one_by_one(self._recipe.freeze(), prefetchPartitions)
    return (row for chunks in partitions for chunk in chunks for row in decode(chunk))


def take(self: RDD[T], num: int) -> list[T]:
    """The first `num` rows. It computes only as many partitions and rows as it has to.

    >>> sc.range(10**12).map(lambda x: x * x).take(4)
    [0, 1, 4, 9]
    """
    num = operator.index(num)
    rows: list[T] = []
    scanned, total = 0, self.getNumPartitions()
    while len(rows) < num and scanned < total:
        # Aim half as far again as the rows found so far suggest.
        wanted = int(1.5 * num * scanned / len(rows)) - scanned if rows else total
        stop = min(total, scanned + max(1, min(wanted, _TAKE_GROWTH * scanned)))
        firsts = self._then(Kind.TAKE, num - len(rows), built_in=True)
        rows += self.ctx._jobs.collect(firsts._recipe.freeze(), range(scanned, stop))
        scanned = stop
    return rows[:num]


def first(self: RDD[T]) -> T:
    """The first row. Raises ValueError if there is none.

    >>> sc.parallelize(["oak", "ash"]).first()
    'oak'
    """
    for row in self.take(1):
        return row
    raise ValueError("RDD is empty")


def isEmpty(self: RDD[Any]) -> bool:
    """Whether there are no rows. It stops at the first that it finds.

    >>> sc.range(5).filter(lambda x: x > 9).isEmpty()
    True
    """
    return not self.take(1)


def top(self: RDD[T], num: int, key: Callable[[T], Any] | None = None) -> list[T]:
    """The `num` largest rows, largest first. Of equal ones, the earlier comes first.

    >>> sc.parallelize(["oak", "willow", "ash", "birch"]).top(3, key=len)
    ['willow', 'birch', 'oak']
    """
    return _extremes(self, num, key, largest=True)


def takeOrdered(self: RDD[T], num: int, key: Callable[[T], Any] | None = None) -> list[T]:
    """The `num` smallest rows, smallest first.

    >>> sc.parallelize(["oak", "willow", "ash", "birch"]).takeOrdered(2)
    ['ash', 'birch']
    """
    if num < 0:
        raise ValueError("top N cannot be negative.")
    return _extremes(self, num, key, largest=False)


def _extremes(rdd: RDD[Any], num: int, key: Callable[[Any], Any] | None, largest: bool) -> list[Any]:
    if (num := operator.index(num)) <= 0:
        return []
    choose: Any = heapq.nlargest if largest else heapq.nsmallest
    partials = rdd._summaries(Kind.TOP, key, num, largest, built_in=key is None)
    return functools.reduce(lambda a, b: choose(num, a + b, key=key), partials) if partials else []


def count(self: RDD[Any]) -> int:
    """The number of rows.

    >>> sc.range(100).filter(lambda x: x % 7 == 0).count()
    15
    """
    return sum(self._summaries(Kind.COUNT, built_in=True))


def countAsync(self: RDD[Any]) -> JobHandle[int]:
    """Start `count` and return at once, with a future of its answer.

    >>> jobs = [sc.range(n).countAsync() for n in (10, 20)]
    >>> [job.result() for job in jobs]
    [10, 20]
    """
    return self.ctx._jobs.start(self._then(Kind.COUNT, built_in=True)._recipe.freeze(), None, sum)


def countByValue(self: RDD[K]) -> defaultdict[K, int]:
    """How often each row occurs, in order of first appearance. An absent row counts 0.

    >>> counts = sc.parallelize(["oak", "ash", "oak"], 2).countByValue()
    >>> dict(counts), counts["elm"]
    ({'oak': 2, 'ash': 1}, 0)
    """
    return _tally(self._then(Kind.MAP, row_functions.with_one, built_in=True))


def countByKey(self: RDD[tuple[K, V]]) -> defaultdict[K, int]:
    """How many pairs have each key, in order of first appearance.

    >>> dict(sc.parallelize([("oak", 31), ("ash", 24), ("oak", 12)]).countByKey())
    {'oak': 2, 'ash': 1}
    """
    return _tally(self._then(Kind.MAP, row_functions.key_with_one, built_in=True))


def _tally(ones: RDD[tuple[K, int]]) -> defaultdict[K, int]:
    adding = aggregator(None, operator.add, operator.add, built_in=True)
    counts: defaultdict[K, int] = defaultdict(int)
    for key, partial in within_partitions(Combine(adding), ones, None).collect():
        counts[key] += partial
    return counts


def reduceByKeyLocally(self: RDD[tuple[K, V]], func: Callable[[V, V], V]) -> dict[K, V]:
    """`reduceByKey` without a shuffle: the driver merges the partitions' results into a dict.

    >>> sc.parallelize([("oak", 31), ("ash", 24), ("oak", 12)], 2).reduceByKeyLocally(min)
    {'oak': 12, 'ash': 24}
    """
    merged: dict[K, V] = {}
    for key, value in within_partitions(Combine(aggregator(None, func, func)), self, None).collect():
        merged[key] = func(merged[key], value) if key in merged else value
    return merged


def reduce(self: RDD[T], f: Callable[[T, T], T]) -> T:
    """Combine the rows with `f`, within each partition and then across them, in order.

    Raises ValueError if there are no rows.

    >>> sc.range(1, 6).reduce(lambda a, b: a * b)
    120
    """
    return reduce_with(self, f, built_in=False)


def reduce_with(rdd: RDD[T], f: Callable[[T, T], T], built_in: bool) -> T:
    partials = rdd._summaries(Kind.REDUCE, f, built_in=built_in)
    if not partials:
        raise ValueError("Can not reduce() empty RDD")
    return functools.reduce(f, partials)


def fold(self: RDD[T], zeroValue: T, op: Callable[[T, T], T]) -> T:
    """Like `reduce`, but each partition starts from `zeroValue`, and so does the merge of their results.

    >>> sc.parallelize([{"oak"}, {"ash"}, {"oak"}], 2).fold(set(), set.union) == {"oak", "ash"}
    True
    """
    return self.aggregate(zeroValue, op, op)


def aggregate(self: RDD[T], zeroValue: U, seqOp: Callable[[U, T], U], combOp: Callable[[U, U], U]) -> U:
    """Fold each partition into a copy of `zeroValue` with `seqOp`, then fold the results with `combOp`.

    Both functions may change their first argument and return it.

    >>> sc.parallelize(["oak", "willow", "ash"], 2).aggregate(0, lambda n, tree: max(n, len(tree)), max)
    6
    """
    return functools.reduce(combOp, self._summaries(Kind.FOLD, seqOp, zeroValue), zeroValue)


def treeReduce(self: RDD[T], f: Callable[[T, T], T], depth: int = 2) -> T:
    """Like `reduce`, but executors merge the results of many partitions, in about `depth` rounds.

    >>> sc.range(1, 101, numSlices=9).treeReduce(lambda a, b: a + b)
    5050
    """
    partials = _merged_in_rounds(self._then(Kind.REDUCE, f), f, depth)
    if not partials:
        raise ValueError("Cannot reduce empty RDD.")
    return functools.reduce(f, partials)


def treeAggregate(
    self: RDD[T], zeroValue: U, seqOp: Callable[[U, T], U], combOp: Callable[[U, U], U], depth: int = 2
) -> U:
    """Like `aggregate`, but executors merge the results of many partitions, in about `depth` rounds.

    >>> sc.range(1000, numSlices=9).treeAggregate(0, lambda n, x: n + len(str(x)), lambda a, b: a + b)
    2890
    """
    partials = _merged_in_rounds(self._then(Kind.FOLD, seqOp, zeroValue), combOp, depth)
    return functools.reduce(combOp, partials) if partials else zeroValue


def _merged_in_rounds(partials: RDD[U], merge: Callable[[U, U], U], depth: int) -> list[U]:
    """Merge partitions' results by shuffles, for as long as a round saves the driver more than it costs."""
    if depth < 1:
        raise ValueError(f"Depth cannot be smaller than 1 but got {depth}.")
    width: float = partials.getNumPartitions()
    fan_in = max(2, math.ceil(width ** (1 / depth)))
    while width > fan_in + width / fan_in:
        width /= fan_in
        targets = [partition % int(width) for partition in range(partials.getNumPartitions())]
        # A partition has one row at most, so its index is its target.
        addressed = partials._then(Kind.INDEX, targets, 1, built_in=True)
        keyed = addressed._then(Kind.MAP, row_functions.swapped, built_in=True)
        partials = keyed.reduceByKey(merge, int(width))._then(Kind.MAP, row_functions.value_of, built_in=True)
    return partials.collect()


def foreach(self: RDD[T], f: Callable[[T], object]) -> None:
    """Call `f` on each row, in the tasks, for its effects. A task that runs twice has them twice.

    >>> letters = sc.accumulator(0)
    >>> sc.parallelize(["oak", "willow"]).foreach(lambda tree: letters.add(len(tree)))
    >>> letters.value
    9
    """
    self.map(row_functions.for_effect(f)).count()


def foreachPartition(self: RDD[T], f: Callable[[Iterator[T]], object]) -> None:
    """Call `f` on an iterator over each partition's rows, in the tasks, for its effects.

    >>> visits = sc.accumulator(0)
    >>> sc.range(50, numSlices=3).foreachPartition(lambda rows: visits.add(1))
    >>> visits.value
    3
    """
    self.mapPartitions(row_functions.for_effect_on_partition(f)).count()
