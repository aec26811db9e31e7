"""How an executor's memory is divided."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

# The rest is for what the budget cannot see: the driver's own data, Python workers, results, the page cache.
_DEFAULT_SHARE = 0.6


@dataclass(frozen=True)
class Budget:
    """Half is for cached blocks. The other half is split evenly among the task slots.

    A task's share is fixed, so that when it spills never depends on what else is running.
    """

    total: int
    slots: int
    # Whether the process has a limit of its own, near which Dask pauses a worker.
    is_limited: bool = False

    @staticmethod
    def of(chosen: int | None, slots: int, process_limit: int | None = None) -> Budget:
        if chosen is not None:
            return Budget(chosen, slots)
        available = available_memory()
        return Budget(
            int(min(available, process_limit or available) * _DEFAULT_SHARE), slots, bool(process_limit)
        )

    @property
    def cache(self) -> int:
        return self.total // 2

    @property
    def shuffles(self) -> int:
        """What map outputs may take, beside the two halves, before they go to files."""
        return self.total // (16 if self.is_limited else 8)

    @property
    def task_share(self) -> int:
        return max(1, (self.total - self.cache) // self.slots)


def available_memory(root: Path = Path("/")) -> int:
    """The machine's memory, or the container's limit if that is lower."""
    limits = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")]
    for file in _limit_files(root):
        # A group without a limit has no such file, or says "max".
        with contextlib.suppress(OSError, ValueError):
            limits.append(int(file.read_text()))
    return min(limits)


def _limit_files(root: Path) -> Iterator[Path]:
    """Those of this process's control group and of every group above it, in either version's layout."""
    membership = root / "proc/self/cgroup"
    for line in membership.read_text().splitlines() if membership.exists() else ():
        _, controllers, group = line.split(":", 2)
        path = PurePosixPath(group.lstrip("/"))
        for ancestor in (path, *path.parents):
            if not controllers:
                yield root / "sys/fs/cgroup" / ancestor / "memory.max"
            elif "memory" in controllers.split(","):
                yield root / "sys/fs/cgroup/memory" / ancestor / "memory.limit_in_bytes"
