"""The empty objects by which a save to an object store tells readers, and other saves, how far it is.

Parts are uploaded straight to their final names, so it is a marker that keeps them out of sight.
A marker is named `_<state>-<save id>`, and stands in the output folder.
"""

from __future__ import annotations

import re
import secrets
import time
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

from pyarrow import fs

# claiming: the save wants the folder, and may go on only while this marker stands.
# creating: it writes a new folder, so none of the files is ready.
# adding: it overwrites, and the files with its id in their names are not ready.
# replacing: those files are ready, and all the others are being deleted.
State = Literal["claiming", "creating", "adding", "replacing"]

SAVE_ID = re.compile(r"[0-9a-f]{20}")
_MARKER = re.compile(rf"(.*/)_(claiming|creating|adding|replacing)-({SAVE_ID.pattern})")


def new_save_id() -> str:
    """An id that is greater than those of earlier saves."""
    return f"{time.time_ns() // 1000:014x}{secrets.token_hex(3)}"


def marker_name(state: State, save_id: str) -> str:
    return f"_{state}-{save_id}"


class Marker(NamedTuple):
    path: str
    folder: str
    state: str
    save_id: str


def markers_in(paths: Iterable[str]) -> list[Marker]:
    return [Marker(found[0], *found.groups()) for found in map(_MARKER.fullmatch, paths) if found]


def committed(listing: Sequence[fs.FileInfo]) -> list[fs.FileInfo]:
    """The listing without the files that a save has yet to commit, or to delete."""
    markers = markers_in(info.path for info in listing)
    return [info for info in listing if not (markers and info.is_file) or _is_ready(info, markers)]


def _is_ready(file: fs.FileInfo, markers: list[Marker]) -> bool:
    above = [marker for marker in markers if file.path.startswith(marker.folder)]
    if replacing := [marker.save_id for marker in above if marker.state == "replacing"]:
        return max(replacing) in file.base_name
    return not any(
        marker.state == "creating" or (marker.state == "adding" and marker.save_id in file.base_name)
        for marker in above
    )
