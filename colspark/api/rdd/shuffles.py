"""Building the nodes that bring rows with equal keys together."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from colspark.api.submission.call_site import call_site
from colspark.core.frozen import Frozen
from colspark.keys.hashing import portable_hash
from colspark.plan.lineage import Dependency, NarrowDependency, ShuffleDependency
from colspark.plan.operations import Aggregator, Combine, Group, Join, Operation
from colspark.plan.partitioners import Partitioner, by_function

if TYPE_CHECKING:
    from colspark.api.rdd.rdd import RDD

Function = Callable[..., Any]

# The hashes of a small side's keys pass through the driver, at 8 bytes each.
SMALL_SIDE_ROWS = 500_000
# With fewer rows than this on the other side, running both at once saves more.
LARGE_SIDE_ROWS = 100_000


def aggregator(
    create: Function | None, merge_value: Function, merge_combiners: Function, built_in: bool = False
) -> Aggregator:
    site = call_site()
    return Aggregator(Frozen((create, merge_value, merge_combiners)), site.method, not built_in, site.place)


def share_partitioner(rdds: Sequence[RDD[Any]]) -> bool:
    first = rdds[0].partitioner
    return first is not None and all(rdd.partitioner == first for rdd in rdds)


def partition_count(inputs: Sequence[RDD[Any]], requested: int | None) -> int:
    """How many partitions a shuffle makes. It is zero only if the inputs have none."""
    inputs[0].ctx._require_own(inputs)
    counts = [rdd.getNumPartitions() for rdd in inputs]
    if requested is None:
        natural = counts[0] if share_partitioner(inputs) else sum(counts)
        return inputs[0].ctx._settings.get("spark.default.parallelism", natural)
    if operator.index(requested) < (1 if any(counts) else 0):
        raise ValueError(f"Number of partitions must be positive, but it is {requested}.")
    return operator.index(requested)


def by_key(
    operation: Operation, inputs: Sequence[RDD[Any]], requested: int | None, place: Function = portable_hash
) -> RDD[Any]:
    """`operation` over the inputs, with each key in the partition that `place` gives it."""
    return partitioned(operation, inputs, by_function(partition_count(inputs, requested), place))


def partitioned(operation: Operation, inputs: Sequence[RDD[Any]], partitioner: Partitioner) -> RDD[Any]:
    """Inputs that `partitioner` has already placed are read where they are; the rest are shuffled."""
    context = inputs[0].ctx
    combining = operation.aggregator if isinstance(operation, Combine) else None
    # A cogroup reads its rows as a join does: the first two fields, of however many.
    reader = Join("full") if len(inputs) > 1 and isinstance(operation, Group) else operation
    dependencies: list[Dependency] = []
    for rdd in inputs:
        parent = rdd._recipe.snapshot()
        if rdd.partitioner == partitioner or not partitioner.num_partitions:
            dependencies.append(NarrowDependency(parent))
        else:
            dependencies.append(ShuffleDependency(parent, partitioner, combining, reader))
    if isinstance(operation, Join):
        dependencies = _small_side_first(operation, dependencies)
    return context._derived(operation, dependencies, partitioner.num_partitions, partitioner)


def _small_side_first(join: Join, sides: list[Dependency]) -> list[Dependency]:
    """Once a join's small side is written, the other need not write the rows that match none of it."""
    shuffles = [side for side in sides if isinstance(side, ShuffleDependency)]
    if len(shuffles) < 2:
        return sides
    small, large = sorted(shuffles, key=lambda side: (side.parent.estimate.rows, side.parent.estimate))
    if (
        small.parent.estimate.rows > 2 * SMALL_SIDE_ROWS
        or large.parent.estimate.source_rows < LARGE_SIDE_ROWS
    ):
        return sides
    is_left = large is shuffles[0]
    # Some map tasks have more than their share.
    small = replace(small, reported_keys=2 * SMALL_SIDE_ROWS // max(small.parent.num_partitions, 2))
    large = replace(large, small_side=small, drops_unmatched=not join.keeps_unmatched[0 if is_left else 1])
    return [large, small] if is_left else [small, large]


def within_partitions(operation: Operation, rdd: RDD[Any], partitioner: Partitioner | None) -> RDD[Any]:
    """`operation` over each partition by itself."""
    parent = rdd._recipe.snapshot()
    return rdd.ctx._derived(operation, [NarrowDependency(parent)], parent.num_partitions, partitioner)
