"""The private folder that holds all of one executor's temporary files."""

from __future__ import annotations

import contextlib
import errno
import fcntl
import os
import shutil
import tempfile
import weakref
from collections.abc import Iterator
from pathlib import Path

from colspark.core.errors import ColsparkError, DiskFull

_PREFIX = "colspark-scratch-"
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class Scratch:
    """The folder is locked for as long as its owner lives, so an unlocked one was left by a killed run."""

    def __init__(self, local_dir: str | None) -> None:
        # Spark takes a list of folders, to spread files over disks. The first serves here.
        chosen = (local_dir or "").split(",")[0].strip()
        self.parent = Path(os.path.abspath(chosen or tempfile.gettempdir()))
        try:
            self.parent.mkdir(parents=True, exist_ok=True)
            _sweep(self.parent)
            self.path, self._lock = _create(self.parent)
        except OSError as error:
            raise ColsparkError(
                f"Temporary files cannot be kept in {self.parent} ({error.strerror}). "
                "Set spark.local.dir to a folder that you can write to."
            ) from error
        self._remove = weakref.finalize(self, _remove, self.path, self._lock, os.getpid())
        self._folders: dict[str, Path] = {}

    def folder(self, name: str) -> Path:
        """The subfolder with this name, made if need be."""
        folder = self._folders[name] = self.path / name
        folder.mkdir(exist_ok=True)
        return folder

    def restore(self) -> None:
        """Make the folders again, in case a cleaner of temporary files has removed them."""
        if not self._remove.alive:
            return
        # A copy, as another thread may add a folder while this one waits for the disk.
        if all(map(os.path.isdir, [*self._folders.values()])) and self._is_still_ours():
            return
        with contextlib.suppress(FileExistsError):
            self.parent.mkdir(parents=True, exist_ok=True)
            self.path.mkdir(0o700)
            os.dup2(lock := _locked(self.path), self._lock, inheritable=False)
            os.close(lock)
        if self.path.lstat().st_uid != os.fstat(self._lock).st_uid:
            raise ColsparkError(f"{self.path} was removed, and another user has taken its name.")
        for name in [*self._folders]:
            self.folder(name)

    def _is_still_ours(self) -> bool:
        try:
            return os.path.samestat(os.lstat(self.path), os.fstat(self._lock))
        except OSError:
            return False

    def full(self, error: BaseException) -> DiskFull:
        return DiskFull(
            f"There is no room for temporary files in {self.parent} ({error}). "
            "Free some space there, or set spark.local.dir to a folder on a larger disk."
        )

    @contextlib.contextmanager
    def writing(self) -> Iterator[None]:
        """Explain a full disk, if that is what stops the writing."""
        try:
            yield
        except OSError as error:
            if is_disk_full(error):
                raise self.full(error) from error
            raise

    def close(self) -> None:
        self._remove()


def is_disk_full(error: BaseException) -> bool:
    return isinstance(error, OSError) and error.errno in _NO_ROOM


def _create(parent: Path) -> tuple[Path, int]:
    # It gets the name that a sweep looks for only once it is locked.
    unlocked = Path(tempfile.mkdtemp(prefix="colspark-new-", dir=parent))
    lock = _locked(unlocked)
    return unlocked.rename(parent / f"{_host_prefix()}{os.urandom(8).hex()}"), lock


def _locked(folder: Path) -> int:
    lock = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    # Some network file systems cannot lock a folder. Then no sweep can either, so it is safe, if never swept.
    with contextlib.suppress(OSError):
        fcntl.flock(lock, fcntl.LOCK_EX)
    return lock


def _host_prefix() -> str:
    # On a shared disk, a lock on a folder may be invisible from other machines: each sweeps only its own.
    return f"{_PREFIX}{os.uname().nodename}-"


def _sweep(parent: Path) -> None:
    prefix = _host_prefix()
    with contextlib.suppress(OSError):
        for name in os.listdir(parent):
            if name.startswith(prefix) and "-" not in name.removeprefix(prefix):
                _remove_if_abandoned(parent / name)


def _remove_if_abandoned(folder: Path) -> None:
    with contextlib.suppress(OSError):
        lock = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
        try:
            if os.fstat(lock).st_uid == os.getuid():
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                shutil.rmtree(folder, ignore_errors=True)
        finally:
            os.close(lock)


def _remove(folder: Path, lock: int, owner: int) -> None:
    # A forked child inherits this finalizer, but not the folder.
    if os.getpid() == owner:
        shutil.rmtree(folder, ignore_errors=True)
        os.close(lock)
