"""The context: its life cycle, and the list of its methods by topic."""

from __future__ import annotations

import atexit
import getpass
import logging
import os
import threading
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from typing import Any, ClassVar, NoReturn, Self
from weakref import WeakKeyDictionary

from colspark import backends
from colspark.api import unsupported
from colspark.api.conf import SparkConf, system_properties
from colspark.api.context import job_control, reading, sharing
from colspark.api.rdd.rdd import RDD
from colspark.api.submission.call_site import call_site
from colspark.api.submission.jobs import Jobs
from colspark.api.submission.recipes import Ready, Recipe
from colspark.backends import masters
from colspark.core import task_warnings
from colspark.core.errors import ColsparkError
from colspark.core.events import ListenerBus
from colspark.core.pyspark_alias import SPARK_VERSION
from colspark.core.settings import Settings
from colspark.core.task_context import TaskContext
from colspark.plan.lineage import Dependency, Node
from colspark.plan.operations import Operation
from colspark.plan.partitioners import Partitioner
from colspark.ui.monitor import Monitor

log = logging.getLogger(__name__)

_LOG_LEVELS = {
    "ALL": 1,
    "TRACE": 1,
    "DEBUG": logging.DEBUG,
    "INFO": logging.INFO,
    "WARN": logging.WARNING,
    "ERROR": logging.ERROR,
    "FATAL": logging.CRITICAL,
    "OFF": logging.CRITICAL + 1,
}
_DRIVER_ONLY = (
    "[CONTEXT_ONLY_VALID_ON_DRIVER] A function that runs in tasks refers to the SparkContext, but only the "
    "driver can use it. If the function is a method, copy what it needs of `self` into local variables."
)


class SparkContext:
    """The way in: it makes RDDs and runs their jobs. A process can have one running at a time.

    `master` says where tasks run: "local[4]" for four cores, "local[*]" (the default) for all of them,
    or a cluster such as "dask://host:port". `pyFiles` are given to `addPyFile`, and `environment` holds
    variables for Python workers. `batchSize` and `serializer` are accepted and have no effect.

    >>> sc.parallelize(["oak", "willow", "ash"]).map(len).sum()
    12
    """

    _active_spark_context: ClassVar[SparkContext | None] = None
    _lock: ClassVar[threading.RLock] = threading.RLock()

    def __init__(
        self,
        master: str | None = None,
        appName: str | None = None,
        sparkHome: str | None = None,
        pyFiles: Iterable[str] | None = None,
        environment: Mapping[str, Any] | None = None,
        batchSize: int = 0,
        serializer: object = None,
        conf: SparkConf | None = None,
    ) -> None:
        if TaskContext.get() is not None:
            raise RuntimeError(_DRIVER_ONLY)
        if isinstance(master, SparkConf):
            raise TypeError("The first argument is the master. Write SparkContext(conf=conf).")
        self._conf = SparkConf().setAll(conf.getAll() if conf else ())
        named = {"spark.master": master, "spark.app.name": appName, "spark.home": sparkHome}
        self._conf.setAll((key, value) for key, value in named.items() if value)
        self._conf.setExecutorEnv(pairs=(environment or {}).items())
        self._replace_foreign_master()
        self._settings = Settings(self._conf.getAll())
        self.master: str = self._settings["spark.master"]
        self.appName: str = self._settings["spark.app.name"]
        self.sparkHome = self._conf.get("spark.home")
        self.environment = self._settings.executor_environment
        self._site = call_site()
        self._names: WeakKeyDictionary[Node, str] = WeakKeyDictionary()
        self._added = sharing.AddedUris()
        self._is_stopped = False
        # The session that makes DataFrames of this context's RDDs, and what must stop with the context.
        self._session: Any = None
        self._dependants = ExitStack()
        with SparkContext._lock:
            self._start()
        try:
            sharing.add_configured_files(self, pyFiles or ())
        except BaseException:
            self.stop()
            raise

    def _replace_foreign_master(self) -> None:
        """A script that names Spark's own cluster can run unchanged, where the command line says."""
        written, given = self._conf.get("spark.master"), system_properties.get("spark.master")
        if written and given and not masters.is_offered(written) and masters.is_offered(given):
            log.warning("The master %r is not offered, so tasks run on %r, as --master says.", written, given)
            self._conf.setMaster(given)

    def _start(self) -> None:
        if (other := SparkContext._active_spark_context) is not None:
            raise ValueError(
                f"Cannot run multiple SparkContexts at once; existing SparkContext(app={other.appName}, "
                f"master={other.master}) created at {other._site.place}. Stop it, or call getOrCreate."
            )
        task_warnings.start_afresh()
        bus = ListenerBus()
        self._monitor = Monitor(self._settings, bus)
        try:
            self._jobs = Jobs(backends.start(self._settings, bus), self._monitor)
        except BaseException:
            bus.stop()
            self._monitor.stop()
            raise
        self._conf.setMaster(self.master).setAppName(self.appName).set("spark.app.id", self.applicationId)
        SparkContext._active_spark_context = self
        atexit.register(self.stop)

    @classmethod
    def getOrCreate(cls, conf: SparkConf | None = None) -> SparkContext:
        """The running context, or else a new one with the settings of `conf`.

        >>> SparkContext.getOrCreate() is sc
        True
        """
        with SparkContext._lock:
            return SparkContext._active_spark_context or cls(conf=conf)

    def stop(self) -> None:
        """Cancel running jobs, end the workers and remove temporary files. Calling it again does nothing.

        It is called at the end of a `with` block, and when the program exits.

        >>> sc.stop()
        >>> with SparkContext("local[1]") as another:
        ...     another.range(4).sum()
        6
        """
        with SparkContext._lock:
            # In a forked child, this may be the parent's context, which is not the child's to stop.
            if self._is_stopped or SparkContext._active_spark_context is not self:
                return
            self._is_stopped = True
        atexit.unregister(self.stop)
        try:
            with self._dependants:
                self._jobs.driver.stop()
        finally:
            SparkContext._active_spark_context = None
            self._monitor.stop()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()

    def __repr__(self) -> str:
        return f"<SparkContext master={self.master} appName={self.appName}>"

    def __reduce__(self) -> NoReturn:
        raise RuntimeError(_DRIVER_ONLY)

    @property
    def version(self) -> str:
        """The release of Spark whose API this follows. colspark's own is `colspark.__version__`.

        >>> int(sc.version.split(".")[0]) >= 4
        True
        """
        return SPARK_VERSION

    @property
    def applicationId(self) -> str:
        """A name for this run, which its event log also has.

        >>> sc.applicationId
        'local-...'
        """
        return self._jobs.driver.app_id

    @property
    def startTime(self) -> int:
        """When the context started, in milliseconds since 1970.

        >>> import time
        >>> sc.startTime <= time.time() * 1000
        True
        """
        return int(self._jobs.driver.start_time * 1000)

    @property
    def uiWebUrl(self) -> str | None:
        """The address of the page that shows the jobs. Reading this starts serving it, on loopback.

        >>> sc.uiWebUrl
        'http://...'
        """
        return self._monitor.web_url()

    @property
    def defaultParallelism(self) -> int:
        """The partitions that `parallelize` makes: `spark.default.parallelism`, or else the cores.

        >>> sc.range(100).getNumPartitions() == sc.defaultParallelism
        True
        """
        self._require_running()
        return self._jobs.driver.default_parallelism

    @property
    def defaultMinPartitions(self) -> int:
        """The partitions that `textFile` makes at least: two, unless there is only one core.

        >>> sc.defaultMinPartitions
        2
        """
        return min(self.defaultParallelism, 2)

    @property
    def resources(self) -> dict[str, Any]:
        """An empty dict, since colspark schedules only cores.

        >>> sc.resources
        {}
        """
        return {}

    def getConf(self) -> SparkConf:
        """A copy of the settings that the context started with.

        >>> sc.getConf().get("spark.master") == sc.master
        True
        """
        return SparkConf(loadDefaults=False).setAll(self._conf.getAll())

    def sparkUser(self) -> str:
        """The environment's `SPARK_USER`, or else the name of the user who runs the driver.

        >>> isinstance(sc.sparkUser(), str)
        True
        """
        return os.environ.get("SPARK_USER") or getpass.getuser()

    def setLogLevel(self, logLevel: str) -> None:
        """Set the level of the logger "colspark": ALL, TRACE, DEBUG, INFO, WARN, ERROR, FATAL or OFF.

        >>> sc.setLogLevel("WARN")
        """
        if logLevel.upper() not in _LOG_LEVELS:
            raise ValueError(
                f"The log level is {logLevel!r}, but it must be one of {', '.join(_LOG_LEVELS)}."
            )
        logging.getLogger("colspark").setLevel(_LOG_LEVELS[logLevel.upper()])

    @classmethod
    def setSystemProperty(cls, key: str, value: str) -> None:
        """Give a setting a default for every context that this process starts from now on.

        >>> SparkContext.setSystemProperty("survey.year", "2024")
        """
        system_properties[key] = str(value)

    @classmethod
    def getSystemProperty(cls, key: str) -> str | None:
        """What `setSystemProperty` or `colspark run` has set `key` to, or None.

        >>> print(SparkContext.getSystemProperty("survey.owner"))
        None
        """
        return system_properties.get(key)

    def _require_running(self) -> None:
        if self._is_stopped:
            raise ColsparkError("The SparkContext has been stopped. Start a new one.")

    def _require_own(self, rdds: Iterable[object]) -> None:
        for rdd in rdds:
            if not isinstance(rdd, RDD):
                raise TypeError(f"Expected an RDD, not {type(rdd).__name__}. Make one with sc.parallelize.")
            if rdd.ctx is not self:
                raise ValueError("These RDDs belong to different SparkContexts, so they cannot be combined.")

    def _rdd(self, recipe: Recipe) -> RDD[Any]:
        self._require_running()
        return RDD(self, recipe)

    def _derived(
        self,
        operation: Operation,
        dependencies: Sequence[Dependency],
        num_partitions: int,
        partitioner: Partitioner | None = None,
    ) -> RDD[Any]:
        """An RDD over a new node."""
        method, place = call_site()
        return self._rdd(
            Ready(Node(operation, tuple(dependencies), num_partitions, method, place, partitioner))
        )

    # Making RDDs
    parallelize = reading.parallelize
    range = reading.range
    emptyRDD = reading.emptyRDD
    union = reading.union
    fromArrow = reading.fromArrow
    textFile = reading.textFile
    wholeTextFiles = reading.wholeTextFiles
    binaryFiles = reading.binaryFiles
    binaryRecords = reading.binaryRecords
    pickleFile = reading.pickleFile
    parquetFile = reading.parquetFile
    csvFile = reading.csvFile
    jsonFile = reading.jsonFile

    # Sharing with tasks
    broadcast = sharing.broadcast
    accumulator = sharing.accumulator
    addFile = sharing.addFile
    addPyFile = sharing.addPyFile
    addArchive = sharing.addArchive
    setCheckpointDir = sharing.setCheckpointDir
    getCheckpointDir = sharing.getCheckpointDir
    listFiles = property(sharing.listFiles)
    listArchives = property(sharing.listArchives)

    # Jobs
    runJob = job_control.runJob
    submitJob = job_control.submitJob
    setLocalProperty = job_control.setLocalProperty
    getLocalProperty = job_control.getLocalProperty
    setJobGroup = job_control.setJobGroup
    setJobDescription = job_control.setJobDescription
    setInterruptOnCancel = job_control.setInterruptOnCancel
    addJobTag = job_control.addJobTag
    removeJobTag = job_control.removeJobTag
    getJobTags = job_control.getJobTags
    clearJobTags = job_control.clearJobTags
    cancelJobGroup = job_control.cancelJobGroup
    cancelJobsWithTag = job_control.cancelJobsWithTag
    cancelAllJobs = job_control.cancelAllJobs
    statusTracker = job_control.statusTracker
    addSparkListener = job_control.addSparkListener
    removeSparkListener = job_control.removeSparkListener

    # Not offered
    hadoopFile = unsupported.hadoop_reader("hadoopFile")
    hadoopRDD = unsupported.hadoop_reader("hadoopRDD")
    newAPIHadoopFile = unsupported.hadoop_reader("newAPIHadoopFile")
    newAPIHadoopRDD = unsupported.hadoop_reader("newAPIHadoopRDD")
    sequenceFile = unsupported.hadoop_reader("sequenceFile")
    dump_profiles = unsupported.profiler("dump_profiles")
    show_profiles = unsupported.profiler("show_profiles")
    _jvm = unsupported.jvm_handle("_jvm")
    _jsc = unsupported.jvm_handle("_jsc")


def _forget_parents_context() -> None:
    """A forked child has none of its parent's threads, so it needs a context of its own."""
    SparkContext._active_spark_context, SparkContext._lock = None, threading.RLock()


os.register_at_fork(after_in_child=_forget_parents_context)
