"""NumPy's warnings on a task's thread. The driver's filters could make errors of them, as no worker's do."""

from __future__ import annotations

import sys
import warnings

import numpy as np


class _Log:
    def write(self, text: str) -> None:
        try:
            warnings.warn(text.removeprefix("Warning: ").strip(), RuntimeWarning, stacklevel=2)
        except RuntimeWarning as warning:
            print(f"RuntimeWarning: {warning}", file=sys.stderr)


def never_raised() -> np.errstate:
    return np.errstate(call=_Log(), divide="log", over="log", invalid="log", under="ignore")
