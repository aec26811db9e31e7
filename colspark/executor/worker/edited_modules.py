"""Makes a worker import the program's modules again once one of their files has changed."""

from __future__ import annotations

import importlib
import linecache
import os
import sys
import time

from colspark.core import shared
from colspark.core.world import driver_changes, modules

# When a file was last written, and its size. None if that is unknown.
Stamp = tuple[int, int] | None


class ImportedFiles:
    def __init__(self) -> None:
        self._files: dict[str, tuple[str, Stamp]] = {}
        self._module_count = len(sys.modules)
        self._began = 0

    def begin_task(self, has_path_changed: bool) -> None:
        self._began = time.time_ns()
        edited = {name for name, (file, stamp) in self._files.items() if _stamp(file) != stamp}
        if has_path_changed:
            edited |= {name for name in self._files if not modules.is_importable(name)}
        if not edited:
            return
        # Any of the program's modules may hold what it took from an edited one, and so may a broadcast.
        for name in [name for name in sys.modules if name.partition(".")[0] in edited] + [
            *modules.own_modules()
        ]:
            sys.modules.pop(name, None)
            self._files.pop(name, None)
        self._files = {name: held for name, held in self._files.items() if name not in edited}
        self._module_count = 0
        shared.forget_origin("")
        driver_changes.forget_imports()
        linecache.clearcache()
        importlib.invalidate_caches()

    def end_task(self) -> None:
        """Note the files that the task has imported. Of an installed package, the first stands for all."""
        if len(sys.modules) == self._module_count:
            return
        self._module_count = len(sys.modules)
        for name, module in sys.modules.copy().items():
            if name in self._files or modules.is_library(name) or not (file := modules.file_of(module)):
                continue
            if "." not in name or not modules.is_installed(module):
                stamp = _stamp(file)
                may_be_newer = stamp is not None and self._began <= stamp[0] <= time.time_ns()
                self._files[name] = file, None if may_be_newer else stamp


def _stamp(file: str) -> Stamp:
    try:
        status = os.stat(file)
    except OSError:
        return None
    return status.st_mtime_ns, status.st_size
