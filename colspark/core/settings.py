"""Every setting's name, type, default and meaning, and the typed view of a user's choices."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple


class SettingType(NamedTuple):
    """What a setting holds."""

    # Completes the sentence "It must be ...".
    expects: str
    # Raises ValueError or KeyError for bad text.
    parse: Callable[[str], Any]


class Setting(NamedTuple):
    name: str
    type: SettingType
    # As a user would write it. With None, the value is None unless it is set.
    default: str | None
    meaning: str


_BYTE_UNITS = {"": 1, "k": 2**10, "m": 2**20, "g": 2**30, "t": 2**40, "p": 2**50}
_TIME_UNITS = {"us": 1e-6, "ms": 1e-3, "s": 1.0, "m": 60.0, "min": 60.0, "h": 3600.0, "d": 86400.0}


def _bounded(convert: Callable[[str], float], low: float, high: float = math.inf) -> Callable[[str], Any]:
    def parse(text: str) -> float:
        value = convert(text)
        if not low <= value <= high:
            raise ValueError(text)
        return value

    return parse


def _amount_and_unit(text: str) -> tuple[float, str]:
    match = re.fullmatch(r"(\d+(?:\.\d+)?) *([a-z]*)", text.lower())
    if match is None:
        raise ValueError(text)
    return float(match[1]), match[2]


def _bytes(text: str) -> int:
    amount, unit = _amount_and_unit(text)
    return int(amount * _BYTE_UNITS[re.sub(r"(?<=.)ib$|b$", "", unit)])


def _duration(bare_unit: str) -> SettingType:
    """Seconds. Spark reads a bare number as seconds for some settings and as milliseconds for others."""

    def parse(text: str) -> float:
        amount, unit = _amount_and_unit(text)
        return amount * _TIME_UNITS[unit or bare_unit]

    return SettingType("a time such as 100ms, 3s or 2min", parse)


def one_of(*words: str) -> SettingType:
    by_lower_case = {word.lower(): word for word in words}
    return SettingType(f"one of {', '.join(words)}", lambda text: by_lower_case[text.lower()])


TEXT = SettingType("text", str)
LIST = SettingType("a list with commas", lambda text: tuple(filter(None, map(str.strip, text.split(",")))))
FLAG = SettingType("true or false", lambda text: {"true": True, "false": False}[text.lower()])
COUNT = SettingType("a whole number, 0 or more", _bounded(int, 0))
POSITIVE = SettingType("a whole number, 1 or more", _bounded(int, 1))
PORT = SettingType("a port from 0 to 65535", _bounded(int, 0, 65535))
FACTOR = SettingType("a number, 0 or more", _bounded(float, 0))
FRACTION = SettingType("a number from 0 to 1", _bounded(float, 0, 1))
SIZE = SettingType("a size such as 512m or 4g", _bounded(_bytes, 1))
SECONDS = _duration("s")
MILLISECONDS = _duration("ms")

_DYNAMIC = "spark.dynamicAllocation."

# fmt: off
SECTIONS: dict[str, tuple[Setting, ...]] = {
    "Application": (
        Setting("spark.master", TEXT, "local[*]", "Where tasks run."),
        Setting("spark.app.name", TEXT, "colspark", "The name on the web page and in the event log."),
        Setting("spark.default.parallelism", POSITIVE, None,
                "Partitions of an input or shuffle that names none. Unset: the cores, or the parent's."),
        Setting("spark.submit.pyFiles", LIST, "", "Modules and archives that tasks can import."),
        Setting("spark.files", LIST, "", "Files that tasks find through `SparkFiles.get`."),
        Setting("spark.files.overwrite", FLAG, "false", "Let an added file replace another of its name."),
        Setting("spark.archives", LIST, "", "Archives that are unpacked where `SparkFiles.get` finds them."),
    ),
    "Execution": (
        Setting("colspark.compile", one_of("auto", "always", "never", "require"), "auto",
                "`auto` compiles where the input is large enough to pay; `require` is `always`, but raises "
                "when a function of yours does not compile."),
        Setting("colspark.memory", SIZE, None,
                "Each executor's budget for cached blocks and operators. Unset: a share of its memory."),
        Setting("spark.local.dir", TEXT, None,
                "The folder for shuffle, spill and cache files. Unset: the system's temporary folder."),
    ),
    "Progress and logs": (
        Setting("spark.ui.enabled", FLAG, "false", "Serve the web page from the start."),
        Setting("spark.ui.port", PORT, "4040", "The first port tried for the web page; 0 picks a free one."),
        Setting("spark.ui.showConsoleProgress", FLAG, "true",
                "Draw progress bars for long jobs on a terminal or in a notebook."),
        Setting("spark.ui.retainedJobs", POSITIVE, "1000",
                "Finished jobs that the web page and `statusTracker` remember."),
        Setting("spark.eventLog.enabled", FLAG, "false", "Write an event log for `colspark report`."),
        Setting("spark.eventLog.dir", TEXT, None, "The folder for event logs. Unset: `colspark-events`."),
    ),
    "Scheduling": (
        Setting("spark.task.cpus", POSITIVE, "1", "The cores that each task takes."),
        Setting("spark.task.maxFailures", POSITIVE, "4",
                "Failures of one task that fail its job. It is 1 under `local[N]` and F under `local[N,F]`."),
        Setting("spark.stage.maxConsecutiveAttempts", POSITIVE, "4",
                "Attempts at a stage that keeps losing its shuffle input."),
        Setting("spark.scheduler.mode", one_of("FIFO", "FAIR"), "FIFO", "How concurrent jobs share cores."),
        Setting("spark.scheduler.allocation.file", TEXT, None, "An XML file that defines FAIR pools."),
        Setting("spark.locality.wait", MILLISECONDS, "3s",
                "How long a stage holds out for executors near its data, at each level."),
        Setting("spark.locality.wait.process", MILLISECONDS, None,
                "The wait for the very executor. Unset: `spark.locality.wait`."),
        Setting("spark.locality.wait.node", MILLISECONDS, None,
                "The wait for the same host. Unset: `spark.locality.wait`."),
        Setting("spark.shuffle.reduceLocality.enabled", FLAG, "true",
                "Prefer hosts that hold a fifth or more of a reduce task's input."),
        Setting("spark.scheduler.barrier.maxConcurrentTasksCheck.interval", SECONDS, "15s",
                "The time between checks that a cluster has a slot for each task of a barrier stage."),
        Setting("spark.scheduler.barrier.maxConcurrentTasksCheck.maxFailures", POSITIVE, "40",
                "Failures of that check that fail the job."),
        Setting("spark.barrier.sync.timeout", SECONDS, "365d",
                "How long `barrier()` and `allGather()` wait for the other tasks."),
    ),
    "Speculation": (
        Setting("spark.speculation", FLAG, "false", "Run a second copy of a slow task, on a cluster."),
        Setting("spark.speculation.interval", MILLISECONDS, "100ms", "How often to look for slow tasks."),
        Setting("spark.speculation.quantile", FRACTION, "0.9", "The share of a stage that must be done."),
        Setting("spark.speculation.multiplier", FACTOR, "3", "A slow task takes this many times the median."),
        Setting("spark.speculation.minTaskRuntime", MILLISECONDS, "100ms", "No shorter task is copied."),
    ),
    "Clusters": (
        Setting("spark.executor.instances", COUNT, None,
                "The most workers to take as executors. Unset or 0: all of them."),
        Setting("spark.executor.cores", POSITIVE, None,
                "The cores that each executor offers. Unset: its worker's threads."),
        Setting("spark.network.timeout", SECONDS, "60s",
                "A worker that does not answer for this long is given up, and its work is redone. 0: never."),
        Setting("spark.scheduler.minRegisteredResourcesRatio", FRACTION, "0",
                "The share of the expected executors that must register before any task starts."),
        Setting("spark.scheduler.maxRegisteredResourcesWaitingTime", MILLISECONDS, "30s",
                "Tasks start after this long, even if that share has not registered."),
        Setting(_DYNAMIC + "enabled", FLAG, "false", "Take executors as tasks queue; give idle ones back."),
        Setting(_DYNAMIC + "minExecutors", COUNT, "0", "The fewest executors to keep."),
        Setting(_DYNAMIC + "maxExecutors", POSITIVE, None, "The most executors to take. Unset: no limit."),
        Setting(_DYNAMIC + "initialExecutors", COUNT, None, "Executors at the start. Unset: the fewest."),
        Setting(_DYNAMIC + "executorAllocationRatio", FRACTION, "1", "The share of tasks to find slots for."),
        Setting(_DYNAMIC + "schedulerBacklogTimeout", SECONDS, "1s",
                "How long tasks queue before more executors are taken."),
        Setting(_DYNAMIC + "sustainedSchedulerBacklogTimeout", SECONDS, None,
                "The time between further requests. Unset: the same."),
        Setting(_DYNAMIC + "executorIdleTimeout", SECONDS, "60s", "How long an idle executor is kept."),
        Setting(_DYNAMIC + "cachedExecutorIdleTimeout", SECONDS, None,
                "The same for one that holds cached blocks. Unset: for ever."),
        Setting(_DYNAMIC + "shuffleTracking.enabled", FLAG, "true",
                "Keep executors that hold shuffle files which an RDD still refers to."),
        Setting(_DYNAMIC + "shuffleTracking.timeout", MILLISECONDS, None,
                "How long such an executor is kept once idle. Unset: for ever."),
    ),
}
# fmt: on

TABLE: dict[str, Setting] = {setting.name: setting for section in SECTIONS.values() for setting in section}

_ENVIRONMENT_PREFIX = "spark.executorEnv."


class Settings:
    """The typed values of all settings. It never changes, and it pickles.

    Names that the table lacks are kept as text, since Spark's many other settings turn up in real
    scripts. Only an unknown name that starts with `colspark.` is an error.
    """

    def __init__(self, given: Mapping[str, Any] | Iterable[tuple[str, Any]] = ()) -> None:
        # What the user set, as text.
        self.given: dict[str, str] = {name: str(value) for name, value in dict(given).items()}
        for name in self.given:
            if name.startswith("colspark.") and name not in TABLE:
                ours = ", ".join(known for known in TABLE if known.startswith("colspark."))
                raise ValueError(f"There is no setting {name!r}. colspark's own settings are {ours}.")
        self._values = {name: _parse(s, self.given.get(name, s.default)) for name, s in TABLE.items()}

    def __reduce__(self) -> tuple[Any, ...]:
        return Settings, (self.given,)

    def __getitem__(self, name: str) -> Any:
        """The typed value: sizes in bytes, times in seconds, lists as tuples, None if it is unset."""
        return self._values[name]

    def __repr__(self) -> str:
        return f"Settings({self.given!r})"

    def get(self, name: str, fallback: Any) -> Any:
        """The typed value, or `fallback` if it is unset."""
        value = self._values[name]
        return fallback if value is None else value

    def updated(self, changes: Mapping[str, Any]) -> Settings:
        """A copy with some values replaced."""
        return Settings({**self.given, **changes})

    @property
    def executor_environment(self) -> dict[str, str]:
        """The variables that `spark.executorEnv.NAME` sets for Python workers."""
        return {
            name.removeprefix(_ENVIRONMENT_PREFIX): value
            for name, value in self.given.items()
            if name.startswith(_ENVIRONMENT_PREFIX)
        }


def _parse(setting: Setting, text: str | None) -> Any:
    if text is None:
        return None
    try:
        return setting.type.parse(text.strip())
    except (ValueError, KeyError):
        raise ValueError(
            f"The setting {setting.name} is {text!r}, but it must be {setting.type.expects}."
        ) from None
