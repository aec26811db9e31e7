"""Output folders in object stores, which cannot rename.

Arrow's `move` there is one request to copy the object, which S3 refuses past 5 GiB, and Arrow cannot ask for
a write that fails if the object exists. What stores do promise is that an object appears whole, and is in
every listing from then on.
"""

from __future__ import annotations

import contextlib
import posixpath
import shutil
import tempfile
import time
from collections.abc import Iterable, Iterator, Sequence
from pathlib import PurePosixPath

import pyarrow as pa
from pyarrow import fs

from colspark.io.output.folder import SUCCESS, OutputFolder, Part
from colspark.io.output.markers import SAVE_ID, State, marker_name, markers_in
from colspark.io.paths import Location

# How long the earlier of two saves that claim a new folder at once waits for the later to withdraw.
CLAIM_SECONDS = 10
CLAIM_POLL_SECONDS = 0.05
UPLOAD_BYTES = 8 << 20


class StoreFolder(OutputFolder):
    """An attempt finishes a part on its own disk, then uploads it under a name that all attempts share."""

    # Whether the old data may be gone. The marker that says so is deleted before the commit returns.
    _has_replaced = False

    def claim(self) -> None:
        if not self.overwrites and self.place.exists():
            raise self._exists_error()
        self._mark("claiming")
        try:
            if self.overwrites:
                self._displace_earlier_saves()
            else:
                self._wait_until_alone()
            self._mark("adding" if self.overwrites else "creating")
        except BaseException:
            self._delete([self._marker("claiming").path])
            raise

    def _wait_until_alone(self) -> None:
        """Of two saves that each mark and then list, at least one sees the other."""
        deadline = time.monotonic() + CLAIM_SECONDS
        while others := self._files() - {self._marker("claiming").path}:
            later = [m for m in markers_in(others) if m.state == "claiming" and m.save_id > self.save_id]
            if len(later) < len(others) or time.monotonic() > deadline:
                raise self._exists_error()
            time.sleep(CLAIM_POLL_SECONDS)

    def _displace_earlier_saves(self) -> None:
        """They may have been killed. One that still runs will find its claim gone, and fail."""
        self._delete(
            self._marker("claiming", marker.save_id).path
            for marker in markers_in(self._files())
            if marker.state == "claiming" and marker.save_id < self.save_id
        )

    @contextlib.contextmanager
    def write(self, part: Part) -> Iterator[pa.NativeFile]:
        # An upload cannot be called off: Arrow would publish what a failed attempt had written so far.
        with tempfile.NamedTemporaryFile(prefix="colspark-part-") as draft:
            with pa.OSFile(draft.name, "w") as out:
                yield out
            if not self._marker("claiming").exists():
                raise self._displaced_error()
            with self.written(part).create() as upload:
                shutil.copyfileobj(draft, upload, UPLOAD_BYTES)

    def written(self, part: Part) -> Location:
        return self.place / self._name(part, f"-{self.save_id}" if self.overwrites else "")

    def commit(self, parts: Sequence[Part]) -> None:
        # Listed before the claim is checked, so none of these is the file of a save that displaces this one.
        files, kept = self._files(), {self.written(part).path for part in parts}
        is_displaced = any(m.state == "adding" and m.save_id > self.save_id for m in markers_in(files))
        if is_displaced or not kept <= files or not self._marker("claiming").exists():
            raise self._displaced_error()
        markers = {marker.path for marker in markers_in(files)}
        own = set(filter(self._is_own, files))
        self._delete(own - kept - markers)
        if self.overwrites:
            # From here on the new parts are the folder's contents, whatever else happens.
            self._mark("replacing")
            object.__setattr__(self, "_has_replaced", True)
            self._delete(files - own - markers)
            self._delete_empty_folders()
        (self.place / SUCCESS).create().close()
        self._delete([*markers, self._marker("replacing").path] if self.overwrites else markers & own)

    def abort(self) -> None:
        with contextlib.suppress(OSError):
            # With the claim gone first, late attempts upload nothing more.
            self._delete([self._marker("claiming").path])
            own = set(filter(self._is_own, self._files()))
            markers = {marker.state: marker.path for marker in markers_in(own)}
            has_replaced = self._has_replaced or "replacing" in markers
            # Without its marker, a new folder has been committed, by this save or by one that overwrote it.
            if not has_replaced and (self.overwrites or "creating" in markers):
                self._delete([*own.difference(markers.values()), *markers.values()])
                self._delete_empty_folders()

    def _is_own(self, path: str) -> bool:
        found = SAVE_ID.search(posixpath.basename(path))
        return found[0] == self.save_id if found else not self.overwrites

    def _listing(self) -> list[fs.FileInfo]:
        selector = fs.FileSelector(self.place.path, allow_not_found=True, recursive=True)
        return list(self.place.system.get_file_info(selector))

    def _files(self) -> set[str]:
        return {info.path for info in self._listing() if info.is_file}

    def _delete_empty_folders(self) -> None:
        """When Arrow deletes the last object of a folder, it leaves an empty one to stand for the folder."""
        listing = self._listing()
        used = {str(up) for info in listing if info.is_file for up in PurePosixPath(info.path).parents}
        folders = {self.place.path, *(info.path for info in listing if not info.is_file)}
        for folder in sorted(folders - used, reverse=True):
            with contextlib.suppress(FileNotFoundError):
                self.place.system.delete_dir(folder)

    def _marker(self, state: State, save_id: str | None = None) -> Location:
        return self.place / marker_name(state, save_id or self.save_id)

    def _mark(self, state: State) -> None:
        self._marker(state).create().close()

    def _delete(self, paths: Iterable[str]) -> None:
        for path in paths:
            with contextlib.suppress(FileNotFoundError):
                self.place.system.delete_file(path)

    def _displaced_error(self) -> FileExistsError:
        return FileExistsError(f"Another save has begun to overwrite {self.place}, so this one stops.")
