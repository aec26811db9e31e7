"""Output folders, in which files appear only once the whole job has succeeded."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Sequence
from dataclasses import dataclass

import pyarrow as pa
from pyarrow import fs

from colspark.io.paths import Location, Path, locate


@dataclass(frozen=True)
class OutputFolder:
    """Each attempt of a task writes a file of its own under `_temporary`, and the driver moves the winners.

    So retries and speculative copies count once, and no reader ever sees half a part.
    """

    place: Location

    @classmethod
    def create(cls, path: Path) -> OutputFolder:
        place = locate(path)
        taken = FileExistsError(
            f"Output directory {place} already exists. Remove it, or choose another path."
        )
        if place.system.get_file_info(place.path).type != fs.FileType.NotFound:
            raise taken
        if place.is_local:
            # Unlike Arrow's call, this lets only one of two programs that race for the folder have it.
            try:
                os.makedirs(place.path)
            except FileExistsError:
                raise taken from None
        folder = cls(place)
        place.system.create_dir(folder.temporary.path)
        return folder

    @property
    def temporary(self) -> Location:
        return self.place / "_temporary"

    def write(self, name: str, codec: str | None = None) -> pa.NativeFile:
        """Start a temporary file."""
        return self.place.system.open_output_stream((self.temporary / name).path, compression=codec)

    def commit(self, names: Sequence[str], suffix: str) -> None:
        """Make these temporary files the parts, in order."""
        system = self.place.system
        # All parts get as many digits as the last, so that their names sort in order.
        digits = max(5, len(str(len(names) - 1)))
        for partition, name in enumerate(names):
            system.move(
                (self.temporary / name).path, (self.place / f"part-{partition:0{digits}d}{suffix}").path
            )
        self._remove(self.temporary)
        system.open_output_stream((self.place / "_SUCCESS").path).close()

    def abort(self) -> None:
        """Remove the folder, so that the job can be run again."""
        self._remove(self.place)

    @staticmethod
    def _remove(folder: Location) -> None:
        # A stopped attempt may add its file during the first try, but not once the folder has gone.
        for _ in range(2):
            with contextlib.suppress(OSError):
                folder.system.delete_dir(folder.path)
                return


def attempt_name(partition: int, attempt_id: int) -> str:
    return f"part-{partition}-attempt-{attempt_id}"
