"""From a saver's path and mode to the folder that it may write."""

from __future__ import annotations

import os

from pyarrow import fs

from colspark.io.output.folder import OutputFolder
from colspark.io.output.local import LocalFolder
from colspark.io.output.markers import new_save_id
from colspark.io.output.store import StoreFolder
from colspark.io.paths import Location, Path, locate


def claim_folder(path: Path, mode: str, partitions: int, suffix: str) -> OutputFolder:
    if mode not in ("error", "errorifexists", "overwrite"):
        raise ValueError(f'mode must be "error" or "overwrite", not {mode!r}.')
    place, overwrites = locate(path), mode == "overwrite"
    if overwrites:
        place = _replaceable(place)
    kind = LocalFolder if place.is_local else StoreFolder
    folder = kind(place, overwrites, partitions, suffix, new_save_id())
    folder.claim()
    return folder


def _replaceable(place: Location) -> Location:
    """What an overwrite replaces: for a link, the folder that it leads to."""
    if place.is_local:
        place = locate(os.path.realpath(place.path))
        if os.path.commonpath([place.path, os.getcwd()]) == place.path:
            raise ValueError(f"Overwriting {place} would delete the working folder. Choose another path.")
    if os.path.ismount(place.path) if place.is_local else "/" not in place.path:
        raise ValueError(f"{place} is a whole volume or bucket. Overwrite a folder inside it.")
    if not place.is_local and place.system.get_file_info(place.path).type == fs.FileType.File:
        raise FileExistsError(f"{place} is an object, and only a folder can be overwritten. Delete it first.")
    return place
