"""Progress bars for the running stages, on a terminal or in a notebook."""

from __future__ import annotations

import contextlib
import os
import sys
import threading
import time
from html import escape
from typing import Any, NamedTuple, Protocol, TextIO

from colspark.core.events import Event, JobEnded, JobStarted
from colspark.ui.history import History

# A job that ends sooner than this never shows a bar.
DELAY_SECONDS = 0.5
REDRAW_SECONDS = 0.2
# On a terminal, a stage needs this many columns for its number, its counts and a bar worth seeing.
STAGE_COLUMNS = 38


class Bar(NamedTuple):
    stage_id: int
    name: str
    done: int
    running: int
    total: int


class Display(Protocol):
    def show(self, bars: list[Bar]) -> None:
        """Replace what is shown; with no bars, leave nothing behind."""


class Terminal:
    """All the bars share one line, and the cursor rests at its start, so that tasks can print freely."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self._drawn = 0

    def show(self, bars: list[Bar]) -> None:
        # The terminal may have been closed under a job that goes on.
        with contextlib.suppress(OSError, ValueError):
            columns = (os.get_terminal_size(self._stream.fileno()).columns or 80) - 1
            shown = bars[: max(1, columns // STAGE_COLUMNS)]
            line = " ".join(self._draw(bar, (columns + 1) // len(shown) - 1) for bar in shown)[:columns]
            self._stream.write(f"\r{line.ljust(min(self._drawn, columns))}\r")
            self._stream.flush()
            self._drawn = len(line)

    @staticmethod
    def _draw(bar: Bar, width: int) -> str:
        label, counts = f"Stage {bar.stage_id}", f"{bar.done:{len(str(bar.total))}}/{bar.total}"
        room = width - len(label) - len(counts) - 4
        if room > len(bar.name) + 20:
            # Anything else could be an escape sequence, or wider than one column.
            label += " " + "".join(c if " " <= c <= "~" else "?" for c in bar.name)
            room -= len(bar.name) + 1
        done = room * bar.done // bar.total
        running = min(room - done, -(-room * bar.running // bar.total))
        return f"{label} [{('#' * done + '-' * running).ljust(room)}] {counts}"


class Notebook:
    """One output of the current cell, updated in place and emptied at the end."""

    def __init__(self, display: Any) -> None:
        self._display = display
        self._handle: Any = None

    def show(self, bars: list[Bar]) -> None:
        rows = "".join(
            f'<div><progress value="{bar.done}" max="{bar.total}"></progress>'
            f" {bar.done}/{bar.total} · Stage {bar.stage_id}, {escape(bar.name)}</div>"
            for bar in bars
        )
        bundle = {"text/html": rows, "text/plain": ""}
        if self._handle is None:
            self._handle = self._display(bundle, raw=True, display_id=True)
        else:
            self._handle.update(bundle, raw=True)
        if not bars:
            self._handle = None


def find_display() -> Display | None:
    """Where a person is watching, if anywhere."""
    ipython = sys.modules.get("IPython")
    if ipython is not None and hasattr(ipython.get_ipython(), "kernel"):
        return Notebook(ipython.display.display)
    return Terminal(sys.stderr) if sys.stderr is not None and sys.stderr.isatty() else None


class Progress:
    """A listener that comes after the history's. Its thread sleeps while no job runs."""

    def __init__(self, history: History, display: Display) -> None:
        self._history = history
        self._display = display
        self._shown: list[Bar] = []
        self._lock = threading.Lock()
        self._busy = threading.Event()
        self._closed = threading.Event()
        threading.Thread(target=self._keep_drawing, name="colspark-progress", daemon=True).start()

    @property
    def is_visible(self) -> bool:
        return bool(self._shown)

    def __call__(self, event: Event) -> None:
        if isinstance(event, JobStarted):
            self._busy.set()
        elif isinstance(event, JobEnded):
            if not self._history.running_jobs:
                self._busy.clear()
            self._draw()

    def close(self) -> None:
        self._closed.set()
        self._busy.set()
        self._draw()

    def _keep_drawing(self) -> None:
        while self._busy.wait() and not self._closed.wait(REDRAW_SECONDS):
            self._draw()

    def _draw(self) -> None:
        with self._lock:
            bars = [] if self._closed.is_set() else self._bars()
            # Between two stages the last bars stay, or a notebook would gain an output for each stage.
            if bars is not None and bars != self._shown:
                self._display.show(bars)
                self._shown = bars

    def _bars(self) -> list[Bar] | None:
        """Those of the jobs that have lasted; None if there are such jobs, but no stage of theirs runs."""
        cutoff = time.time() - DELAY_SECONDS
        with self._history.lock:
            jobs = [job for job in self._history.running_jobs.values() if job.started.time <= cutoff]
            runs = dict.fromkeys(run for job in jobs for run in job.runs if run.ended is None)
            bars = [
                Bar(r.stage.id, r.stage.name, min(r.succeeded, r.num_tasks), len(r.running), r.num_tasks)
                for r in runs
                if r.num_tasks
            ]
        return None if jobs and not bars else bars
