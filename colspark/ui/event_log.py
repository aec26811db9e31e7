"""Events in a file: a header line with the format's version, then one JSON object per event.

An event's fields are those of its class, less the ones that are at their defaults. Stored logs must
open in every later release, so a new field needs a default, and any other change needs a new version
with a way to read the old one.
"""

from __future__ import annotations

import dataclasses
import functools
import json
import logging
import re
import types
import typing
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TextIO

from colspark.core import events
from colspark.core.errors import ColsparkError
from colspark.core.metrics import TaskMetrics
from colspark.ui.redaction import redact, redact_settings

log = logging.getLogger("colspark")

FORMAT = "colspark-event-log"
VERSION = 1
SUFFIX = ".jsonl"
DEFAULT_FOLDER = "colspark-events"
# So that a large file of another kind is refused without being read.
_HEADER_BYTES = 1000
# Every float in an event is seconds. This bound also keeps out NaN, which the page's JSON cannot hold.
_MAX_SECONDS = 1e12

_EVENT_TYPES: dict[str, type] = {
    name: kind
    for name, kind in vars(events).items()
    if isinstance(kind, type) and issubclass(kind, events.Event)
}


class EventLogError(ColsparkError):
    """An event log cannot be written or read."""


class EventLogWriter:
    """A listener that writes each event through at once, so that a crash loses as little as it can."""

    def __init__(self, folder: str | None) -> None:
        name = re.sub("^file:(//)?", "", folder or DEFAULT_FOLDER)
        if "://" in name:
            raise EventLogError(f"spark.eventLog.dir must be a local folder, not {folder!r}")
        self._folder = Path(name).expanduser().absolute()
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise EventLogError(
                f"Cannot keep event logs in {name!r} (spark.eventLog.dir): {error}"
            ) from error
        self.path: Path | None = None
        self._file: TextIO | None = None

    def __call__(self, event: events.Event) -> None:
        try:
            if isinstance(event, events.ApplicationStarted):
                self.path = self._folder / (re.sub(r"[^\w.-]", "_", event.app_id) + SUFFIX)
                self._file = self.path.open("x", encoding="ascii", buffering=1)
                self._file.write(json.dumps({"format": FORMAT, "version": VERSION}) + "\n")
                event = dataclasses.replace(event, settings=redact_settings(event.settings))
            if self._file is not None:
                record = {"event": type(event).__name__} | _fields(event)
                self._file.write(_ENCODER.encode(record) + "\n")
        except OSError as error:
            log.warning("The event log %s ends here, but jobs go on: %s", self.path, error)
            self.close()

    def close(self) -> None:
        file, self._file = self._file, None
        if file is not None:
            try:
                file.close()
            except OSError:
                # What could not be written is still in the buffer, and was reported then.
                log.debug("Could not close %s", self.path, exc_info=True)


@functools.cache
def _defaults(kind: type) -> dict[str, Any]:
    return {field.name: field.default for field in dataclasses.fields(kind)}


def _fields(value: Any) -> dict[str, Any]:
    kind: type = type(value)
    record = {
        name: redact(v) for name, default in _defaults(kind).items() if (v := getattr(value, name)) != default
    }
    if kind is TaskMetrics:
        # JSON's keys cannot be pairs.
        record["steps"] = list(value.steps.items())
    return record


def _plain(value: Any) -> Any:
    # A count may be a NumPy scalar.
    return _fields(value) if dataclasses.is_dataclass(value) else value.item()


_ENCODER = json.JSONEncoder(default=_plain, separators=(",", ":"))


def newest_log(folder: Path) -> Path:
    logs = list(folder.glob(f"*{SUFFIX}"))
    if not logs:
        raise EventLogError(
            f"{folder} holds no event log (*{SUFFIX}); set spark.eventLog.enabled to write one"
        )
    return max(logs, key=lambda path: path.stat().st_mtime)


def read_events(path: Path) -> Iterator[tuple[int, events.Event]]:
    """Each event with its line's number. A last line that was cut short is left out."""
    with path.open("rb") as file:
        _check_header(path, file.readline(_HEADER_BYTES))
        for number, line in enumerate(file, start=2):
            if line.isspace():
                continue
            try:
                record = json.loads(line)
                # A later release may add kinds of event without changing the version.
                if kind := _EVENT_TYPES.get(record["event"]):
                    yield number, _reader(kind)(record)
            except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
                if line.endswith(b"\n"):
                    raise EventLogError(f"{path}, line {number}: not an event ({error})") from error


def _check_header(path: Path, line: bytes) -> None:
    try:
        header = json.loads(line)
    except (ValueError, RecursionError):
        header = None
    match header:
        case {"format": name, "version": int(version)} if name == FORMAT:
            if version > VERSION:
                raise EventLogError(
                    f"{path} has format version {version}, and needs a later colspark than this one"
                )
        case _ if not line:
            raise EventLogError(f"{path} is empty")
        case _:
            raise EventLogError(
                f"{path} is not a colspark event log: its first line is not the header of one"
            )


@functools.cache
def _reader(hint: Any) -> Callable[[Any], Any]:
    """A function from parsed JSON to a value of this type, which raises if the JSON does not fit."""
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if isinstance(hint, type) and dataclasses.is_dataclass(hint):
        hints = typing.get_type_hints(hint, localns={"TaskMetrics": TaskMetrics})
        readers = {name: _reader(field) for name, field in hints.items()}
        return lambda data: hint(**{name: readers[name](v) for name, v in data.items() if name in readers})
    if origin in (types.UnionType, typing.Union):
        present = _reader(arguments[0])
        return lambda data: None if data is None else present(data)
    if origin in (tuple, list):
        item = _reader(arguments[0])
        return lambda data: origin(map(item, data))
    if origin is dict:
        key, value = map(_reader, arguments)
        return lambda data: {key(k): value(v) for k, v in (data.items() if type(data) is dict else data)}

    def check(data: Any) -> Any:
        if hint is float and type(data) in (int, float):
            if abs(data) < _MAX_SECONDS:
                return data
        elif type(data) is hint or data in arguments:
            return data
        raise TypeError(f"{data!r:.40} does not fit its field")

    return check
