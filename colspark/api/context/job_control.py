"""Context methods that start, label, watch and cancel jobs.

Groups, tags, descriptions and pools are local properties: they hold for the jobs of one thread.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, TypeVar

from colspark.api.status import StatusTracker
from colspark.api.steps.row_functions import identity
from colspark.core.events import Event

if TYPE_CHECKING:
    from colspark.api.context.context import SparkContext
    from colspark.api.rdd.rdd import RDD
    from colspark.api.submission.jobs import JobHandle

T = TypeVar("T")
U = TypeVar("U")

_TAGS = "spark.job.tags"


def runJob(
    self: SparkContext,
    rdd: RDD[T],
    partitionFunc: Callable[[Iterator[T]], Iterable[U]],
    partitions: Iterable[int] | None = None,
    allowLocal: bool = False,
) -> list[U]:
    """Apply `partitionFunc` to some partitions, or all, and collect the results. `allowLocal` is ignored.

    >>> sc.runJob(sc.range(9, numSlices=3), lambda rows: [sum(rows)], [2, 0])
    [21, 3]
    """
    self._require_own([rdd])
    return self._jobs.collect(rdd.mapPartitions(partitionFunc)._recipe.freeze(), partitions)


def submitJob(
    self: SparkContext,
    rdd: RDD[T],
    partitionFunc: Callable[[Iterator[T]], Iterable[U]],
    partitions: Iterable[int] | None = None,
) -> JobHandle[list[U]]:
    """Start `runJob` and return at once, with a `concurrent.futures.Future` whose `cancel` stops the job.

    >>> job = sc.submitJob(sc.range(9, numSlices=3), lambda rows: [sum(rows)])
    >>> job.result()
    [3, 12, 21]
    """
    self._require_own([rdd])
    return self._jobs.start(rdd.mapPartitions(partitionFunc)._recipe.freeze(), partitions, identity)


def setLocalProperty(self: SparkContext, key: str, value: str | None) -> None:
    """Set a property for this thread's jobs, or with None remove it. `spark.scheduler.pool` picks a pool.

    >>> from colspark import TaskContext
    >>> sc.setLocalProperty("plot", "north")
    >>> sc.range(1).map(lambda _: TaskContext.get().getLocalProperty("plot")).collect()
    ['north']
    """
    thread = self._jobs.thread
    others = {name: text for name, text in thread.properties.items() if name != key}
    thread.properties = others if value is None else others | {key: str(value)}


def getLocalProperty(self: SparkContext, key: str) -> str | None:
    """This thread's value of a property, or None.

    >>> print(sc.getLocalProperty("surveyor"))
    None
    """
    return self._jobs.thread.properties.get(key)


def setJobGroup(self: SparkContext, groupId: str, description: str, interruptOnCancel: bool = False) -> None:
    """Put this thread's jobs in a group, so that they can be found and cancelled together.

    >>> sc.setJobGroup("survey", "count the trees")
    >>> sc.range(5).count()
    5
    >>> len(sc.statusTracker().getJobIdsForGroup("survey"))
    1
    """
    self.setLocalProperty("spark.jobGroup.id", groupId)
    self.setJobDescription(description)
    self.setInterruptOnCancel(interruptOnCancel)


def setJobDescription(self: SparkContext, value: str | None) -> None:
    """Describe this thread's jobs, for the web page.

    >>> sc.setJobDescription("count the trees")
    >>> sc.getLocalProperty("spark.job.description")
    'count the trees'
    """
    self.setLocalProperty("spark.job.description", value)


def setInterruptOnCancel(self: SparkContext, interruptOnCancel: bool) -> None:
    """Set Spark's property of this name. Whatever it says, cancelling a job stops its running tasks.

    >>> sc.setInterruptOnCancel(True)
    >>> sc.getLocalProperty("spark.job.interruptOnCancel")
    'true'
    """
    self.setLocalProperty("spark.job.interruptOnCancel", "true" if interruptOnCancel else "false")


def addJobTag(self: SparkContext, tag: str) -> None:
    """Tag this thread's jobs. A tag cannot be empty or hold a comma.

    >>> sc.addJobTag("nightly")
    >>> "nightly" in sc.getJobTags()
    True
    """
    self.setLocalProperty(_TAGS, ",".join(sorted(self.getJobTags() | {_checked(tag)})))


def removeJobTag(self: SparkContext, tag: str) -> None:
    """Stop giving this thread's jobs a tag.

    >>> sc.addJobTag("nightly")
    >>> sc.removeJobTag("nightly")
    >>> "nightly" in sc.getJobTags()
    False
    """
    self.setLocalProperty(_TAGS, ",".join(sorted(self.getJobTags() - {_checked(tag)})) or None)


def getJobTags(self: SparkContext) -> set[str]:
    """The tags that this thread's jobs get.

    >>> sc.addJobTag("nightly")
    >>> sc.getJobTags()
    {'nightly'}
    """
    return set(filter(None, (self.getLocalProperty(_TAGS) or "").split(",")))


def clearJobTags(self: SparkContext) -> None:
    """Stop giving this thread's jobs any tag.

    >>> sc.addJobTag("nightly")
    >>> sc.clearJobTags()
    >>> sc.getJobTags()
    set()
    """
    self.setLocalProperty(_TAGS, None)


def _checked(tag: str) -> str:
    if not tag or "," in tag:
        raise ValueError(f"A job tag cannot be empty or hold a comma, but it is {tag!r}.")
    return tag


def cancelJobGroup(self: SparkContext, groupId: str) -> None:
    """Make the running jobs of a group fail. Later ones still run.

    >>> sc.setJobGroup("census", "count the trees")
    >>> job = sc.range(10**15).filter(lambda x: x % 7 == 0).countAsync()
    >>> sc.cancelJobGroup("census")
    >>> print(job.exception())
    [SPARK_JOB_CANCELLED] ...
    """
    self._jobs.driver.cancel_group(str(groupId))


def cancelJobsWithTag(self: SparkContext, tag: str) -> None:
    """Make the running jobs that have this tag fail.

    >>> sc.addJobTag("nightly")
    >>> job = sc.range(10**15).filter(lambda x: x % 7 == 0).countAsync()
    >>> sc.cancelJobsWithTag("nightly")
    >>> print(job.exception())
    [SPARK_JOB_CANCELLED] ...
    """
    self._jobs.driver.cancel_tag(_checked(tag))


def cancelAllJobs(self: SparkContext) -> None:
    """Make all the running and waiting jobs fail.

    >>> job = sc.range(10**15).filter(lambda x: x % 7 == 0).countAsync()
    >>> sc.cancelAllJobs()
    >>> print(job.exception())
    [SPARK_JOB_CANCELLED] ...
    """
    self._jobs.driver.cancel_all()


def statusTracker(self: SparkContext) -> StatusTracker:
    """A view of the running and recent jobs, their stages and the executors.

    >>> job = sc.range(5).countAsync()
    >>> job.result(), sc.statusTracker().getJobInfo(job.jobId).status
    (5, 'SUCCEEDED')
    """
    return StatusTracker(self._jobs.driver)


def addSparkListener(self: SparkContext, listener: Callable[[Event], None]) -> None:
    """Call `listener` with each event from now on. The events are the classes of `colspark.events`.

    They come in order, on a thread of their own, so a slow or failing listener harms no job.

    >>> from colspark.events import TaskEnded
    >>> heard = []
    >>> sc.addSparkListener(heard.append)
    >>> sc.range(9, numSlices=3).count()
    9
    >>> sc.removeSparkListener(heard.append)
    >>> [event.outcome for event in heard if isinstance(event, TaskEnded)]
    ['succeeded', 'succeeded', 'succeeded']
    """
    self._require_running()
    if not callable(listener):
        raise TypeError(f"A listener is a function of one event, not {type(listener).__name__}.")
    self._jobs.driver.bus.add(listener)


def removeSparkListener(self: SparkContext, listener: Callable[[Event], None]) -> None:
    """Stop calling `listener`. When this returns, it has heard all the events that came before.

    >>> heard = []
    >>> sc.addSparkListener(heard.append)
    >>> sc.removeSparkListener(heard.append)
    >>> heard.clear()
    >>> sc.range(3).count(), heard
    (3, [])
    """
    driver = self._jobs.driver
    # This waits its turn on the scheduler's thread, which has by then posted the events of ended jobs.
    driver.status(lambda status: None)
    driver.bus.remove(listener)
    driver.bus.flush()
