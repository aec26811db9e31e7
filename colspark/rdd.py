"""The RDD, and the types that its methods take and return."""

from colspark.api.rdd.approximate import BoundedFloat
from colspark.api.rdd.narrow import RDDBarrier
from colspark.api.rdd.rdd import RDD
from colspark.api.submission.jobs import JobHandle
from colspark.keys.hashing import portable_hash
from colspark.plan.partitioners import Partitioner

# PySpark's class for the result of a narrow transformation, which programs name in annotations.
PipelinedRDD = RDD

__all__ = ["BoundedFloat", "JobHandle", "Partitioner", "PipelinedRDD", "RDD", "RDDBarrier", "portable_hash"]
