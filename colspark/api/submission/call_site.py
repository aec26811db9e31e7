"""Where the user's code called into colspark."""

from __future__ import annotations

import os
import sys
from typing import NamedTuple

from colspark.core.package import PACKAGE_FOLDER


class CallSite(NamedTuple):
    # The method that the user called, such as "distinct", even while it calls other methods.
    method: str
    # Such as "job.py:12".
    place: str

    def __str__(self) -> str:
        return f"{self.method} at {self.place}"


def call_site() -> CallSite:
    """The nearest call from outside this package. It reads frames alone, never source files."""
    frame = sys._getframe(1)
    while (caller := frame.f_back) is not None and caller.f_code.co_filename.startswith(PACKAGE_FOLDER):
        frame = caller
    caller = caller or frame
    file = caller.f_code.co_filename.rpartition(os.sep)[2]
    return CallSite(frame.f_code.co_name, f"{file}:{caller.f_lineno}")
