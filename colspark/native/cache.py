"""The disk cache of compiled code: keyed by content, bounded, private, and safe between processes.

What it holds is executed, so a folder or an entry that anyone else can write is never read. Entries are
opened through the descriptor of the folder that was checked, which no one can swap for another meanwhile.
"""

from __future__ import annotations

import contextlib
import functools
import hashlib
import logging
import os
import stat
from collections.abc import Callable, Iterator
from pathlib import Path

log = logging.getLogger("colspark.native")

# Kernels are a few kilobytes each, so this holds thousands.
MAX_BYTES = 64 << 20
# Listing the folder costs as much as compiling a kernel, so only one write in this many trims it.
TRIM_EVERY = 32
_SUFFIX = ".kernel"
_SEAL_BYTES = hashlib.sha256().digest_size


def folder() -> Path:
    """Where the cache is."""
    if chosen := os.environ.get("COLSPARK_CACHE_DIR"):
        return Path(chosen)
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "colspark")


def fetch(fingerprint: str, build: Callable[[], bytes]) -> bytes:
    """What `build` makes, which `fingerprint` must determine. A missing or damaged entry is built again."""
    key = hashlib.sha256(fingerprint.encode()).digest()
    name = key.hex()[:40] + _SUFFIX
    with contextlib.suppress(OSError), _opened() as directory:
        stored = _read(directory, name)
        seal, data = stored[:_SEAL_BYTES], stored[_SEAL_BYTES:]
        if seal == _seal(key, data):
            with contextlib.suppress(OSError):
                os.utime(name, dir_fd=directory)
            return data
    data = build()
    try:
        folder().mkdir(mode=0o700, parents=True, exist_ok=True)
        with _opened() as directory:
            _write(directory, name, _seal(key, data) + data)
            if key[0] % TRIM_EVERY == 0:
                _trim(directory)
    except OSError as error:
        log.info("Compiled code is not being cached in %s: %s", folder(), error)
    return data


def _seal(key: bytes, data: bytes) -> bytes:
    return hashlib.sha256(key + data).digest()


def _is_private(descriptor: int) -> bool:
    status = os.fstat(descriptor)
    return status.st_uid == os.geteuid() and not status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)


@contextlib.contextmanager
def _opened() -> Iterator[int]:
    directory = os.open(folder(), os.O_RDONLY | os.O_DIRECTORY)
    try:
        if not _is_private(directory):
            _warn_once(folder())
            raise PermissionError("others can write to it")
        yield directory
    finally:
        os.close(directory)


@functools.cache
def _warn_once(path: Path) -> None:
    log.warning(
        "The kernel cache %s is ignored, because another user owns it or can write to it. Run `chmod 700` on "
        "it, or set COLSPARK_CACHE_DIR to a folder of your own.",
        path,
    )


def _read(directory: int, name: str) -> bytes:
    with open(os.open(name, os.O_RDONLY | os.O_NOFOLLOW, dir_fd=directory), "rb") as file:
        return file.read() if _is_private(file.fileno()) else b""


def _write(directory: int, name: str, data: bytes) -> None:
    partial = f"partial-{os.urandom(8).hex()}{_SUFFIX}"
    with open(os.open(partial, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=directory), "wb") as file:
        file.write(data)
    os.replace(partial, name, src_dir_fd=directory, dst_dir_fd=directory)


def _trim(directory: int) -> None:
    """Remove the entries that were used longest ago."""
    entries = []
    for name in os.listdir(directory):
        if name.endswith(_SUFFIX):
            with contextlib.suppress(FileNotFoundError):
                entries.append((os.stat(name, dir_fd=directory), name))
    total = 0
    for status, name in sorted(entries, key=lambda entry: -entry[0].st_mtime_ns):
        total += status.st_size
        if total > MAX_BYTES:
            with contextlib.suppress(FileNotFoundError):
                os.unlink(name, dir_fd=directory)
