"""Output folders on this machine's file systems, which can rename."""

from __future__ import annotations

import contextlib
import os
import shutil
from collections.abc import Sequence

import pyarrow as pa

from colspark.io.output.folder import SUCCESS, OutputFolder, Part
from colspark.io.paths import Location


class LocalFolder(OutputFolder):
    """Each attempt writes files of its own under `_temporary`, and the commit renames the winners.

    An overwrite builds a hidden folder beside the old one, and then swaps the two.
    """

    def claim(self) -> None:
        # This lets only one of two programs that race for the folder have it.
        try:
            os.makedirs(self._new.path)
        except FileExistsError:
            raise self._exists_error() from None
        os.makedirs(self._temporary.path)

    def write(self, part: Part) -> pa.NativeFile:
        return self.written(part).create()

    def written(self, part: Part) -> Location:
        return self._temporary / f"part-{part.partition}-{part.serial}-attempt-{part.attempt_id}"

    def commit(self, parts: Sequence[Part]) -> None:
        moved = []
        try:
            for part in parts:
                target = self._new / self._name(part)
                os.makedirs(target.parent.path, exist_ok=True)
                os.rename(self.written(part).path, target.path)
                moved.append(self._new / self._name(part).partition("/")[0])
            self._remove_temporary()
            (self._new / SUCCESS).create().close()
        except BaseException:
            for entry in moved:
                _remove(entry)
            raise
        if self.overwrites:
            self._swap()

    def abort(self) -> None:
        if self.overwrites:
            _remove(self._new)
        else:
            # The folder may by now hold the output of another save, which overwrote it.
            self._remove_temporary()
            _remove_if_empty(self.place)

    @property
    def _new(self) -> Location:
        return self._beside("new") if self.overwrites else self.place

    @property
    def _temporary(self) -> Location:
        return self._new / "_temporary" / self.save_id

    def _beside(self, word: str) -> Location:
        return self.place.parent / f".colspark-{word}-{self.save_id}"

    def _remove_temporary(self) -> None:
        _remove(self._temporary)
        _remove_if_empty(self._temporary.parent)

    def _swap(self) -> None:
        old = self._beside("old")
        try:
            with contextlib.suppress(FileNotFoundError):
                os.rename(self.place.path, old.path)
            os.rename(self._new.path, self.place.path)
        finally:
            if self.place.exists():
                _remove(old)
            elif old.exists():
                os.rename(old.path, self.place.path)


def _remove(entry: Location) -> None:
    with contextlib.suppress(OSError):
        os.remove(entry.path)
    # A stopped attempt may add its file during the first try, but not once the folder has gone.
    for _ in range(2):
        shutil.rmtree(entry.path, ignore_errors=True)


def _remove_if_empty(folder: Location) -> None:
    with contextlib.suppress(OSError):
        os.rmdir(folder.path)
