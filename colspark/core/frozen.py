"""Values fixed at one moment by pickling them: closures, above all."""

from __future__ import annotations

import hashlib
import pickle
from functools import cached_property
from typing import Any

from colspark.core import pickling
from colspark.core.shared import Shared, recording


class Frozen:
    """A value as it was when this was made. Later changes to the original do not show."""

    def __init__(self, value: Any) -> None:
        with recording() as met:
            try:
                self.data = pickling.dumps(value)
            except Exception as error:
                raise pickle.PicklingError(
                    f"Could not serialize object: {type(error).__name__}: {error}"
                ) from error
        # The pickle holds only their ids, so they must be kept alive from here.
        self.needs: tuple[Shared, ...] = tuple(met.values())

    @cached_property
    def digest(self) -> str:
        return hashlib.blake2b(self.data, digest_size=16).hexdigest()

    def load(self) -> Any:
        """A fresh copy of the value."""
        return pickling.loads(self.data)
