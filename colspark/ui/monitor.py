"""Everything that watches one application."""

from __future__ import annotations

import logging
import threading
import time
from dataclasses import replace
from typing import TYPE_CHECKING

from colspark.core.events import ListenerBus, NodeNamed
from colspark.core.metrics import OperatorMetrics
from colspark.core.settings import Settings
from colspark.ui.history import History
from colspark.ui.progress import Progress, find_display

if TYPE_CHECKING:
    from colspark.ui.event_log import EventLogWriter
    from colspark.ui.server import PageServer

log = logging.getLogger("colspark")

# Waiting for events to arrive is bounded, as a user's listener on the same bus may be slow.
_FLUSH_SECONDS = 0.5


class Monitor:
    """Make it before the driver starts and stop it after the driver has, so that it hears every event.

    The history is always kept, since the page is most often asked for after a job turned out slow.
    """

    def __init__(self, settings: Settings, bus: ListenerBus) -> None:
        self._settings = settings
        self._bus = bus
        self._history = History(settings["spark.ui.retainedJobs"])
        self._lock = threading.Lock()
        self._stopped = False
        self._server: PageServer | None = None
        self._writer: EventLogWriter | None = None
        self._progress: Progress | None = None

        if settings["spark.eventLog.enabled"]:
            from colspark.ui import event_log

            self._writer = event_log.EventLogWriter(settings["spark.eventLog.dir"])
        if settings["spark.ui.enabled"]:
            self.web_url()
        if settings["spark.ui.showConsoleProgress"] and (display := find_display()):
            self._progress = Progress(self._history, display)
        for listener in (self._history.record, self._progress, self._writer):
            if listener is not None:
                bus.add(listener)

    def web_url(self) -> str | None:
        """The page's address, serving it from now on; None once stopped."""
        with self._lock:
            if self._stopped:
                return None
            if self._server is None:
                from colspark.ui import server

                self._server = server.PageServer(self._history, self._settings["spark.ui.port"], self._writer)
                log.info("The web page is at %s", self._server.url)
            url = self._server.url
        # So that the page already holds the job that has just returned.
        self._bus.flush(_FLUSH_SECONDS)
        return url

    def node_named(self, node_id: int, name: str) -> None:
        self._bus.post(NodeNamed(time.time(), node_id, name))

    def last_plan(self, node_id: int, step_id: int | None, shuffle_id: int | None) -> list[OperatorMetrics]:
        """The plan of the latest stage that wrote this shuffle; or without one, that had the node or step."""
        self._bus.flush(_FLUSH_SECONDS)
        with self._history.lock:
            for run in (run for job in reversed(self._history.jobs.values()) for run in reversed(job.runs)):
                has_node = any(node.id == node_id or step_id in node.step_ids for node in run.stage.nodes)
                if run.succeeded and (has_node if shuffle_id is None else run.stage.shuffle_id == shuffle_id):
                    return list(map(replace, run.metrics.plan))
        return []

    def job_returned(self) -> None:
        """Call when an action ends, so that its bar is gone before the caller prints."""
        if self._progress is not None and self._progress.is_visible:
            self._bus.flush(_FLUSH_SECONDS)

    def stop(self) -> None:
        with self._lock:
            if self._stopped:
                return
            self._stopped = True
        for part in (self._progress, self._writer, self._server):
            if part is not None:
                part.close()
