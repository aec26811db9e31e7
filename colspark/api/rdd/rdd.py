"""The RDD: its state, and the list of its methods by topic."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Generic, NoReturn, TypeVar

from colspark.api import unsupported
from colspark.api.rdd import (
    actions,
    approximate,
    inspection,
    joins,
    keyed,
    narrow,
    persistence,
    reshaping,
    sampling,
    saving,
    sorting,
    statistics,
)
from colspark.api.submission.call_site import call_site
from colspark.api.submission.recipes import Recipe
from colspark.plan.partitioners import Partitioner
from colspark.plan.steps import Kind, Step

if TYPE_CHECKING:
    from colspark.api.context.context import SparkContext

T_co = TypeVar("T_co", covariant=True)
U = TypeVar("U")


class RDD(Generic[T_co]):
    """A sequence of rows in partitions, which are computed in parallel when an action asks for them.

    A `SparkContext` makes the first ones, and their methods make the rest.

    >>> lines = sc.parallelize(["oak and ash", "ash and thorn"])
    >>> counts = lines.flatMap(str.split).map(lambda word: (word, 1)).reduceByKey(lambda a, b: a + b)
    >>> counts.takeOrdered(2, key=lambda pair: (-pair[1], pair[0]))
    [('and', 2), ('ash', 2)]
    """

    def __init__(self, ctx: SparkContext, recipe: Recipe) -> None:
        self.ctx = ctx
        self._recipe = recipe

    @property
    def context(self) -> SparkContext:
        """The context that the RDD belongs to.

        >>> sc.range(3).context is sc
        True
        """
        return self.ctx

    @property
    def partitioner(self) -> Partitioner | None:
        """What placed the keys in their partitions, if that is known.

        >>> sc.parallelize([("oak", 31)]).partitionBy(3).partitioner.numPartitions
        3
        """
        return self._recipe.partitioner

    @property
    def is_cached(self) -> bool:
        """Whether the RDD is persisted.

        >>> sc.range(3).cache().is_cached
        True
        """
        return self._recipe.is_persisted

    @property
    def is_checkpointed(self) -> bool:
        """Whether `checkpoint` has been called, even if nothing has been written yet.

        >>> sc.range(3).is_checkpointed
        False
        """
        mark = persistence.mark_of(self)
        return mark is not None and mark.folder is not None

    def __add__(self, other: RDD[U]) -> RDD[T_co | U]:
        return reshaping.union(self, other) if isinstance(other, RDD) else NotImplemented

    def __reduce__(self) -> NoReturn:
        raise RuntimeError(
            "[RDD_TRANSFORM_ONLY_VALID_ON_DRIVER] A function that runs in tasks refers to an RDD, but only "
            "the driver can use one. Collect or broadcast its rows first, or use a join."
        )

    def _then(
        self,
        kind: Kind,
        *arguments: Any,
        keeps_keys: bool = False,
        built_in: bool = False,
        barrier: bool = False,
    ) -> RDD[Any]:
        """This RDD followed by one more step. `built_in` says that it runs no function of the user's."""
        site = call_site()
        step = Step(kind, site.method, not built_in, site.place)
        partitioner = self.partitioner if keeps_keys else None
        return RDD(self.ctx, self._recipe.then(step, arguments, site, partitioner, barrier))

    def _summaries(self, kind: Kind, *arguments: Any, built_in: bool = False) -> list[Any]:
        """Run a job that ends in a summarising step, and return what it made of each partition."""
        return actions.collect(self._then(kind, *arguments, built_in=built_in))

    # Within each partition
    map = narrow.map
    filter = narrow.filter
    flatMap = narrow.flatMap
    mapPartitions = narrow.mapPartitions
    mapPartitionsWithIndex = narrow.mapPartitionsWithIndex
    mapPartitionsWithSplit = narrow.mapPartitionsWithSplit
    mapBatches = narrow.mapBatches
    keys = narrow.keys
    values = narrow.values
    keyBy = narrow.keyBy
    mapValues = narrow.mapValues
    flatMapValues = narrow.flatMapValues
    glom = narrow.glom
    zipWithIndex = narrow.zipWithIndex
    zipWithUniqueId = narrow.zipWithUniqueId
    pipe = narrow.pipe
    barrier = narrow.barrier

    # Sampling
    sample = sampling.sample
    sampleByKey = sampling.sampleByKey
    randomSplit = sampling.randomSplit
    takeSample = sampling.takeSample

    # Whole partitions
    union = reshaping.union
    coalesce = reshaping.coalesce
    repartition = reshaping.repartition
    zip = reshaping.zip
    cartesian = reshaping.cartesian

    # By key
    partitionBy = keyed.partitionBy
    reduceByKey = keyed.reduceByKey
    combineByKey = keyed.combineByKey
    aggregateByKey = keyed.aggregateByKey
    foldByKey = keyed.foldByKey
    groupByKey = keyed.groupByKey
    groupBy = keyed.groupBy
    distinct = keyed.distinct
    lookup = keyed.lookup

    # Joins and set operations
    join = joins.join
    leftOuterJoin = joins.leftOuterJoin
    rightOuterJoin = joins.rightOuterJoin
    fullOuterJoin = joins.fullOuterJoin
    cogroup = joins.cogroup
    groupWith = joins.groupWith
    subtractByKey = joins.subtractByKey
    subtract = joins.subtract
    intersection = joins.intersection

    # Sorting
    sortBy = sorting.sortBy
    sortByKey = sorting.sortByKey
    repartitionAndSortWithinPartitions = sorting.repartitionAndSortWithinPartitions

    # Actions
    collect = actions.collect
    collectAsync = actions.collectAsync
    collectAsMap = actions.collectAsMap
    collectWithJobGroup = actions.collectWithJobGroup
    toLocalIterator = actions.toLocalIterator
    take = actions.take
    first = actions.first
    isEmpty = actions.isEmpty
    top = actions.top
    takeOrdered = actions.takeOrdered
    count = actions.count
    countAsync = actions.countAsync
    countByValue = actions.countByValue
    countByKey = actions.countByKey
    reduceByKeyLocally = actions.reduceByKeyLocally
    reduce = actions.reduce
    fold = actions.fold
    aggregate = actions.aggregate
    treeReduce = actions.treeReduce
    treeAggregate = actions.treeAggregate
    foreach = actions.foreach
    foreachPartition = actions.foreachPartition

    # Statistics
    sum = statistics.sum
    max = statistics.max
    min = statistics.min
    stats = statistics.stats
    mean = statistics.mean
    variance = statistics.variance
    sampleVariance = statistics.sampleVariance
    stdev = statistics.stdev
    sampleStdev = statistics.sampleStdev
    histogram = statistics.histogram
    countApprox = approximate.countApprox
    sumApprox = approximate.sumApprox
    meanApprox = approximate.meanApprox
    countApproxDistinct = approximate.countApproxDistinct

    # Files and other libraries
    saveAsTextFile = saving.saveAsTextFile
    saveAsPickleFile = saving.saveAsPickleFile
    saveAsParquetFile = saving.saveAsParquetFile
    saveAsCsvFile = saving.saveAsCsvFile
    saveAsJsonFile = saving.saveAsJsonFile
    toArrow = saving.toArrow
    toPandas = saving.toPandas
    toNumpy = saving.toNumpy
    toDF = saving.toDF
    __arrow_c_stream__ = saving.__arrow_c_stream__

    # Caches and checkpoints
    cache = persistence.cache
    persist = persistence.persist
    unpersist = persistence.unpersist
    getStorageLevel = persistence.getStorageLevel
    checkpoint = persistence.checkpoint
    localCheckpoint = persistence.localCheckpoint
    isCheckpointed = persistence.isCheckpointed
    isLocallyCheckpointed = persistence.isLocallyCheckpointed
    getCheckpointFile = persistence.getCheckpointFile
    cleanShuffleDependencies = persistence.cleanShuffleDependencies

    # Looking at an RDD
    getNumPartitions = inspection.getNumPartitions
    id = inspection.id
    name = inspection.name
    setName = inspection.setName
    toDebugString = inspection.toDebugString
    explain = inspection.explain
    __repr__ = inspection.__repr__
    _repr_html_ = inspection._repr_html_
    getResourceProfile = inspection.getResourceProfile

    # Not offered
    saveAsHadoopDataset = unsupported.hadoop_writer("saveAsHadoopDataset")
    saveAsHadoopFile = unsupported.hadoop_writer("saveAsHadoopFile")
    saveAsNewAPIHadoopDataset = unsupported.hadoop_writer("saveAsNewAPIHadoopDataset")
    saveAsNewAPIHadoopFile = unsupported.hadoop_writer("saveAsNewAPIHadoopFile")
    saveAsSequenceFile = unsupported.hadoop_writer("saveAsSequenceFile")
    withResources = unsupported.not_offered(
        "withResources", "a cluster manager's resource profiles", "Set spark.task.cpus for the context."
    )
    _jrdd = unsupported.jvm_handle("_jrdd")
