"""What the savers see of their output folder, wherever it is."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass

import pyarrow as pa

from colspark.io.paths import Location

SUCCESS = "_SUCCESS"
# The attempt id of a part that the driver writes.
DRIVER = -1


@dataclass(frozen=True)
class Part:
    """A file that one attempt of a task writes."""

    partition: int
    attempt_id: int
    # Such as "year=2024/month=3".
    subfolder: str = ""
    # Counts the files of an attempt that writes several.
    serial: int = 0


@dataclass(frozen=True)
class OutputFolder(ABC):
    """Tasks write parts, and the driver commits those of one attempt of each task, or aborts.

    So retries and speculative copies count once, and no reader sees half a part.
    """

    place: Location
    overwrites: bool
    partitions: int
    # How the names of the parts end, such as ".csv.gz".
    suffix: str
    # Tells this save's files from those of any other. Later saves have greater ones.
    save_id: str

    @abstractmethod
    def claim(self) -> None:
        """Take the place for this save, or raise FileExistsError having changed nothing."""

    @abstractmethod
    def write(self, part: Part) -> AbstractContextManager[pa.NativeFile]:
        """A stream for the part's bytes."""

    @abstractmethod
    def written(self, part: Part) -> Location:
        """Where the part can be read back before the commit."""

    @abstractmethod
    def commit(self, parts: Sequence[Part]) -> None:
        """Make these parts the folder's contents, and write `_SUCCESS` last."""

    @abstractmethod
    def abort(self) -> None:
        """Remove what this save wrote, and nothing else."""

    def _name(self, part: Part, tag: str = "") -> str:
        # All parts get as many digits as the last, so that their names sort in order.
        digits = max(5, len(str(self.partitions - 1)))
        serial = f"_{part.serial:05d}" if part.serial else ""
        return f"{part.subfolder}/part-{part.partition:0{digits}d}{tag}{serial}{self.suffix}".lstrip("/")

    def _exists_error(self) -> FileExistsError:
        return FileExistsError(
            f"Output directory {self.place} already exists. "
            'Choose another path, or pass mode="overwrite" to replace it.'
        )
