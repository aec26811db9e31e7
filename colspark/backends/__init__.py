"""Where tasks run: on this process's threads, or on the workers of a Dask cluster.

The driver feeds the schedulers, with real threads and a real clock, and carries out their commands
through a backend. May import `scheduler` and the layers below it.
"""

from colspark.backends.driver import Driver, start
from colspark.backends.future import JobFuture

__all__ = ["Driver", "JobFuture", "start"]
