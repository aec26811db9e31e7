"""Where the files that were added to the context are found."""

from __future__ import annotations

import os
from collections.abc import Callable

_find_root: Callable[[], str] | None = None


def set_root(find_root: Callable[[], str] | None) -> Callable[[], str] | None:
    """Say how this process finds the folder, and return the way that this replaces."""
    global _find_root
    previous, _find_root = _find_root, find_root
    return previous


def clear_root(find_root: Callable[[], str]) -> None:
    """Undo `set_root(find_root)`, unless another call has done so."""
    if _find_root is find_root:
        set_root(None)


class SparkFiles:
    """Finds the files of `SparkContext.addFile`, on the driver and in tasks.

    >>> _ = (folder / "species.txt").write_text("oak ash")
    >>> sc.addFile(folder / "species.txt")
    >>> sc.parallelize(["species.txt"]).map(SparkFiles.get).map(os.path.getsize).collect()
    [7]
    """

    @classmethod
    def get(cls, filename: str) -> str:
        """The absolute path of the added file or folder with this name."""
        return os.path.abspath(os.path.join(cls.getRootDirectory(), filename))

    @classmethod
    def getRootDirectory(cls) -> str:
        """The folder that holds all the added files."""
        if _find_root is None:
            raise RuntimeError("SparkFiles needs a running SparkContext.")
        return _find_root()
