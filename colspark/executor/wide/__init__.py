"""Wide operations: the map side of a shuffle, and the combines, groups, joins and sorts that read one.

Each runs natively on units of rows that fit the cache, or interpreted; both spill past the task's memory.
"""

from colspark.executor.wide.operators import evaluate
from colspark.executor.wide.write import write_shuffle

__all__ = ["evaluate", "write_shuffle"]
