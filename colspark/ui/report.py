"""The web page of a past application, as one file."""

from __future__ import annotations

from pathlib import Path

from colspark.ui import page, views
from colspark.ui.event_log import EventLogError, newest_log, read_events
from colspark.ui.history import History


def read_history(log: Path) -> History:
    history = History()
    for line, event in read_events(log):
        try:
            history.record(event)
        except (KeyError, OverflowError) as error:
            raise EventLogError(
                f"{log}, line {line}: does not follow from the lines before ({error})"
            ) from error
    return history


def write_report(log: Path, output: Path) -> None:
    """`log` is an event log, or a folder whose newest one is meant."""
    if log.is_dir():
        log = newest_log(log)
    if output.exists() and output.samefile(log):
        raise EventLogError(f"The report would overwrite its own event log, {log}")
    output.write_text(page.render(views.everything(read_history(log))), encoding="utf-8")
