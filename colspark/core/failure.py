"""A task's exception as data, which survives any journey between processes."""

from __future__ import annotations

import contextlib
import linecache
import re
import sys
import traceback
from dataclasses import dataclass
from typing import Literal

from colspark.core import failed_rows, pickling
from colspark.core.errors import ColsparkError, FetchFailed, TaskKilled
from colspark.core.failed_rows import FailedRow
from colspark.core.package import PACKAGE_FOLDER

# The file name of the generated loop that calls the functions of interpreted steps.
STEPS_FILE = "<colspark steps>"
# Frames of the package, and of the code that it generates, mean nothing to the user.
_OWN_FILES = (PACKAGE_FOLDER, "<colspark")
_FRAME_WITHOUT_SOURCE = re.compile(r'^([ |]*)File "(.+)", line (\d+), in .+\n(?!\1  )', re.MULTILINE)


@dataclass(frozen=True)
class Failure:
    kind: Literal["error", "fetch", "killed"]
    # Such as "ZeroDivisionError: division by zero".
    summary: str
    # As Python prints it, with the user's frames alone.
    traceback: str = ""
    # The exception, or None if it does not pickle.
    pickled: bytes | None = None
    # What could not be fetched; see `FetchFailed`.
    shuffle_id: int | None = None
    map_partition: int | None = None
    executor_id: str | None = None
    # Whether the traceback passes through none of the user's code.
    is_in_colspark: bool = False
    # The row that a function failed on, or failing that its arguments; and the files read up to then.
    row: FailedRow | None = None
    arguments: str = ""
    input_files: tuple[str, ...] = ()

    @staticmethod
    def of(error: BaseException) -> Failure:
        if isinstance(error, Relayed):
            return error.failure
        row = failed_rows.take_blamed(error)
        report = traceback.TracebackException.from_exception(error)
        summary = "".join(report.format_exception_only()).strip()
        if isinstance(error, TaskKilled):
            return Failure("killed", str(error))
        if isinstance(error, FetchFailed):
            source = error.shuffle_id, error.map_partition, error.executor_id
            return Failure("fetch", str(error), summary, _pickle(error), *source)
        is_in_colspark = all(frame.filename.startswith(_OWN_FILES) for frame in report.stack)
        # An unforeseen error with no frame of the user's may be a fault of ours, which they would help find.
        # One that arose in the loop over the steps came from a built-in of the user's, such as `int`.
        is_in_step = bool(report.stack) and report.stack[-1].filename == STEPS_FILE
        is_explained = isinstance(error, ColsparkError) or hasattr(error, "__notes__")
        if not is_in_colspark or is_in_step or is_explained:
            _hide_own_frames(report)
        text = "".join(report.format()).rstrip()
        arguments = "" if row else _arguments(error)
        return Failure(
            "error",
            summary,
            text,
            _pickle(error),
            is_in_colspark=is_in_colspark,
            row=row,
            arguments=arguments,
        )

    def describe(self) -> str:
        """The traceback, with the source lines that only this process knows, such as a notebook's."""
        lines = [_FRAME_WITHOUT_SOURCE.sub(_with_source, self.traceback) or self.summary]
        if self.row:
            lines.append(f"Row: {self.row.text}")
        elif self.arguments:
            lines.append(f"Arguments: {self.arguments}")
        if files := self.input_files:
            # Rows are read ahead, so the row need not be from the last.
            earlier = f", or another of the {len(files):,} that the task had read" if files[1:] else ""
            lines.append(f"Input file: {files[-1]}{earlier}")
        return "\n".join(lines)

    def cause(self) -> BaseException:
        """The original exception, or a stand-in with its text if that cannot be rebuilt here."""
        if self.pickled is not None:
            with contextlib.suppress(Exception):
                return pickling.loads(self.pickled)
        return ColsparkError(self.summary)


class Relayed(ColsparkError):
    """Carries a failure from another process up the stack."""

    def __init__(self, failure: Failure) -> None:
        super().__init__(failure)
        self.failure = failure

    def __str__(self) -> str:
        return self.failure.traceback or self.failure.summary


def _arguments(error: BaseException) -> str:
    """Those of the outermost function that is neither ours nor Python's, as `heapq`'s are."""
    for frame, _ in traceback.walk_tb(error.__traceback__):
        is_pythons = frame.f_globals.get("__name__") in sys.stdlib_module_names
        if not (is_pythons or frame.f_code.co_filename.startswith(_OWN_FILES)):
            return failed_rows.arguments_of(frame)
    return ""


def _with_source(frame: re.Match[str]) -> str:
    indent, file, number = frame.groups()
    line = linecache.getline(file, int(number)).strip() if file in linecache.cache else ""
    return f"{frame[0]}{indent}  {line}\n" if line else frame[0]


def _hide_own_frames(report: traceback.TracebackException) -> None:
    pending = [report]
    while pending:
        link = pending.pop()
        link.stack[:] = [frame for frame in link.stack if not frame.filename.startswith(_OWN_FILES)]
        pending += filter(None, (link.__cause__, link.__context__, *(link.exceptions or ())))


def _pickle(error: BaseException) -> bytes | None:
    # Unpickling calls the class with `args`, which goes wrong for many a custom `__init__`.
    # tblib, which Dask installs for every exception, loses the fields of some built-in ones.
    for candidate in (error, _Plainly(error), _WithoutInit(error)):
        with contextlib.suppress(Exception):
            data = pickling.dumps(candidate)
            if str(pickling.loads(data)) == str(error):
                return data
    return None


class _Plainly:
    def __init__(self, error: BaseException) -> None:
        self._error = error

    def __reduce__(self) -> str | tuple[object, ...]:
        return self._error.__reduce__()


class _WithoutInit:
    def __init__(self, error: BaseException) -> None:
        self._error = error

    def __reduce__(self) -> tuple[object, ...]:
        return _rebuild, (type(self._error), self._error.args), vars(self._error)


def _rebuild(cls: type[BaseException], args: tuple[object, ...]) -> BaseException:
    error = cls.__new__(cls)
    error.args = args
    return error
