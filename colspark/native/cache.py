"""The disk cache of compiled code: keyed by content, bounded, and safe between processes."""

from __future__ import annotations

import contextlib
import hashlib
import logging
import os
import tempfile
from collections.abc import Callable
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
    path = folder() / (key.hex()[:40] + _SUFFIX)
    with contextlib.suppress(OSError):
        stored = path.read_bytes()
        seal, data = stored[:_SEAL_BYTES], stored[_SEAL_BYTES:]
        if seal == _seal(key, data):
            with contextlib.suppress(OSError):
                os.utime(path)
            return data
    data = build()
    try:
        _write(path, _seal(key, data) + data)
        if key[0] % TRIM_EVERY == 0:
            _trim(path.parent)
    except OSError as error:
        log.info("Compiled code is not being cached in %s: %s", path.parent, error)
    return data


def _seal(key: bytes, data: bytes) -> bytes:
    return hashlib.sha256(key + data).digest()


def _write(path: Path, data: bytes) -> None:
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    descriptor, partial = tempfile.mkstemp(dir=path.parent, prefix="partial-", suffix=_SUFFIX)
    with open(descriptor, "wb") as file:
        file.write(data)
    os.replace(partial, path)


def _trim(directory: Path) -> None:
    """Remove the entries that were used longest ago."""
    entries = []
    for path in directory.glob("*" + _SUFFIX):
        with contextlib.suppress(FileNotFoundError):
            entries.append((path.stat(), path))
    total = 0
    for status, path in sorted(entries, key=lambda entry: -entry[0].st_mtime_ns):
        total += status.st_size
        if total > MAX_BYTES:
            path.unlink(missing_ok=True)
