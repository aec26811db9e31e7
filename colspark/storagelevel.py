"""Where persisted partitions may be kept."""

from colspark.core.storage_level import StorageLevel

__all__ = ["StorageLevel"]
