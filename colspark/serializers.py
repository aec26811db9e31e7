"""The names that programs pass as `SparkContext(serializer=...)`. colspark picks its own formats."""

__all__ = ["CPickleSerializer", "MarshalSerializer", "PickleSerializer"]


class CPickleSerializer:
    """Accepted by `SparkContext`, and has no effect."""


class MarshalSerializer:
    """Accepted by `SparkContext`, and has no effect."""


PickleSerializer = CPickleSerializer
