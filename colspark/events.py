"""The events that listeners hear."""

from colspark.core.events import (
    ApplicationEnded,
    ApplicationStarted,
    BlockUpdated,
    Event,
    ExecutorAdded,
    ExecutorRemoved,
    JobEnded,
    JobStarted,
    NodeInfo,
    NodeUnpersisted,
    ShuffleRemoved,
    StageEnded,
    StageInfo,
    StageSubmitted,
    TaskEnded,
    TaskStarted,
)

__all__ = [
    "ApplicationEnded",
    "ApplicationStarted",
    "BlockUpdated",
    "Event",
    "ExecutorAdded",
    "ExecutorRemoved",
    "JobEnded",
    "JobStarted",
    "NodeInfo",
    "NodeUnpersisted",
    "ShuffleRemoved",
    "StageEnded",
    "StageInfo",
    "StageSubmitted",
    "TaskEnded",
    "TaskStarted",
]
