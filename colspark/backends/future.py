"""The handle on a submitted job."""

from __future__ import annotations

import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any


class JobFuture(Future[list[Any]]):
    """One result per partition, in the order asked for. Callbacks must not wait for other jobs."""

    def __init__(self, job_id: int, cancel_job: Callable[[int, str], None]) -> None:
        super().__init__()
        self.job_id = job_id
        # Set once the job has ended and none of its result tasks still runs. Wait for it, with a
        # timeout, before clearing away files that killed tasks may yet be writing.
        self.settled = threading.Event()
        self._cancel_job = cancel_job

    def cancel(self) -> bool:
        """Stop the job, even if it is running. False if it has already ended."""
        self._cancel_job(self.job_id, "its future was cancelled")
        return super().cancel()

    def running(self) -> bool:
        return not self.done()

    def wait(self) -> list[Any]:
        """The results. Whatever interrupts the wait, such as Ctrl-C, cancels the job."""
        try:
            return self.result()
        finally:
            if not self.done():
                self._cancel_job(self.job_id, "the driver was interrupted")
