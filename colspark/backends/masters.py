"""From a master string to a backend."""

from __future__ import annotations

import importlib.util
import re

from colspark.backends.backend import Backend
from colspark.backends.local import LocalBackend
from colspark.core.cores import usable_cores
from colspark.core.settings import Settings

_LOCAL = re.compile(r"local(?:\[\s*(\*|[1-9]\d*)\s*(?:,\s*([1-9]\d*)\s*)?\])?")
_LOCAL_CLUSTER = re.compile(r"local-cluster\[\s*([1-9]\d*)\s*,\s*([1-9]\d*)\s*,\s*([1-9]\d*)\s*\]")
_DASK = re.compile(r"dask(?:://(.+))?")


def is_offered(master: str) -> bool:
    return any(pattern.fullmatch(master) for pattern in (_LOCAL, _LOCAL_CLUSTER, _DASK))


def is_local(master: str) -> bool:
    """Whether tasks run in the driver's own process."""
    return bool(_LOCAL.fullmatch(master))


def open_backend(settings: Settings) -> tuple[Backend, Settings]:
    """The backend that `spark.master` names, and the settings as that master amends them."""
    master = settings["spark.master"]
    if match := _LOCAL.fullmatch(master):
        cores = usable_cores() if match[1] == "*" else int(match[1] or 1)
        # As in Spark, only the master string allows a local task more than one failure.
        settings = settings.updated({"spark.task.maxFailures": match[2] or 1})
        return LocalBackend(settings, cores), settings
    sized, borrowed = _LOCAL_CLUSTER.fullmatch(master), _DASK.fullmatch(master)
    if not sized and not borrowed:
        raise ValueError(
            f"Could not parse the master {master!r}. Use local, local[N], local[*], local[N,F], "
            "local-cluster[N,cores,MB], dask or dask://host:port, with numbers of 1 or more. "
            "Clusters are Dask's: Spark's own, YARN and Kubernetes masters are not offered. "
            "To run a script that names one of those, use: colspark run --master 'local[*]' SCRIPT"
        )
    if importlib.util.find_spec("distributed") is None:
        raise ImportError(
            f"The master {master!r} needs Dask. Install it with: pip install 'colspark[cluster]'"
        )
    # Importing Dask takes longer than a whole small job.
    from colspark.backends.dask import clusters
    from colspark.backends.dask.backend import DaskBackend

    cluster: clusters.Cluster
    if sized:
        cluster = clusters.OwnCluster(settings, *map(int, sized.groups()))
    else:
        cluster = clusters.borrow(borrowed[1] if borrowed else None)
    return DaskBackend(settings, cluster), settings
