"""The program of a `local-cluster` process: `process.py scheduler` or `process.py worker`.

Each ends when its standard input does, so none outlives the driver, however that ends.
"""

from __future__ import annotations

import asyncio
import contextlib
import importlib
import json
import logging
import os
import sys
import threading

import dask
from distributed import Scheduler, Worker

LOOPBACK = "127.0.0.1"
# If a tidy close takes longer than this, the process ends without it.
CLOSE_SECONDS = 4.0
_CONFIGURATION = {
    # Dask's profilers would take the GIL a hundred times a second, to watch threads that it does not run.
    "distributed.worker.profile.enabled": False,
    "distributed.admin.system-monitor.gil.enabled": False,
    # The scheduler always listens for HTTP, but need serve nothing there.
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
    "distributed.comm.require-encryption": False,
}


async def run_scheduler() -> None:
    async with Scheduler(host=LOOPBACK, port=0, dashboard=False, dashboard_address=f"{LOOPBACK}:0") as node:
        print(node.address, flush=True)
        await _input_ends().wait()


async def run_worker() -> None:
    line = sys.stdin.readline()
    if not line:
        return
    orders = json.loads(line)
    # Tasks can import whatever the driver can.
    sys.path[:] = orders["path"]
    importlib.import_module("colspark.backends.dask.host")
    dismissed = _input_ends()
    async with Worker(
        orders["address"],
        name=str(os.getpid()),
        host=LOOPBACK,
        nthreads=orders["cores"],
        memory_limit=0,
        dashboard_address=f"{LOOPBACK}:0",
    ) as node:
        endings = map(asyncio.ensure_future, (dismissed.wait(), node.finished()))
        await asyncio.wait(list(endings), return_when=asyncio.FIRST_COMPLETED)


def _input_ends() -> asyncio.Event:
    ended, loop = asyncio.Event(), asyncio.get_running_loop()

    def watch() -> None:
        while os.read(0, 4096):
            pass
        # Whatever Dask has to say from here on is about the others going too.
        logging.disable(logging.CRITICAL)
        threading.Timer(CLOSE_SECONDS, os._exit, [1]).start()
        # The loop has closed if the node finished first.
        with contextlib.suppress(RuntimeError):
            loop.call_soon_threadsafe(ended.set)

    threading.Thread(target=watch, daemon=True).start()
    return ended


def main(role: str) -> None:
    logging.getLogger("distributed").setLevel(logging.CRITICAL)
    with dask.config.set(_CONFIGURATION):
        asyncio.run(run_scheduler() if role == "scheduler" else run_worker())
    sys.stdout.flush()
    os._exit(0)


if __name__ == "__main__":
    main(sys.argv[1])
