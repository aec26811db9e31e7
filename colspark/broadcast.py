"""Values that reach each executor once."""

from colspark.core.broadcast import Broadcast

__all__ = ["Broadcast"]
