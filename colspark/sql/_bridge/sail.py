"""Sail's server, which runs in this process for as long as the context does, and sessions on it."""

from __future__ import annotations

import itertools
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary
from zoneinfo import ZoneInfo

from pysail.spark import SparkConnectServer
from pyspark.sql.connect.client import DefaultChannelBuilder

from colspark.api.context.context import SparkContext
from colspark.core import pyspark_alias
from colspark.sql._bridge.connection import Connection
from colspark.sql._bridge.files import SAIL_BATCH_ROWS
from colspark.storage.scratch import Scratch

if TYPE_CHECKING:
    from colspark.sql.session import SparkSession

# Sail reads its settings from the environment, where the user's own win over these.
_DEFAULTS = {
    "RUST_LOG": "off",
    "SAIL_EXECUTION__BATCH_SIZE": str(SAIL_BATCH_ROWS),
    # By itself, Sail forgets a session's views after 15 idle minutes, which a long RDD job may well take.
    "SAIL_SPARK__SESSION_TIMEOUT_SECS": str(365 * 24 * 3600),
}

_servers: WeakKeyDictionary[SparkContext, SailServer] = WeakKeyDictionary()


def connect(session: SparkSession, settings: dict[str, str]) -> Connection:
    context = session.sparkContext
    with SparkContext._lock:
        if context not in _servers:
            _servers[context] = SailServer(context)
        server = _servers[context]
    # A proxy that the environment names has no business with loopback.
    channel = DefaultChannelBuilder(f"sc://{server.address}", [("grpc.enable_http_proxy", 0)])
    connection = Connection(channel, session, server.new_folder)
    context._dependants.callback(connection.close)
    Connection._set_default_and_active_session(connection)
    connection.conf._set_all(_time_zone() | settings, silent=True)
    return connection


def _time_zone() -> dict[str, str]:
    """Spark's default is the zone of the process. Sail's is that of the machine, whatever `TZ` says."""
    try:
        return {"spark.sql.session.timeZone": ZoneInfo(os.environ["TZ"].removeprefix(":")).key}
    except (KeyError, ValueError, OSError):
        return {}


class SailServer:
    def __init__(self, context: SparkContext) -> None:
        if original := pyspark_alias.is_installed() and pyspark_alias.original("pyspark.version"):
            # Sail reads there which protocol to speak.
            vars(sys.modules["pyspark"])["__version__"] = original.__version__
        self.scratch = Scratch(context.getConf().get("spark.local.dir"))
        context._dependants.callback(self.scratch.close)
        self._numbers = itertools.count()
        with _environment(_DEFAULTS | {"SAIL_EXECUTION__CHECKPOINT__PATH": self.new_folder().as_uri()}):
            server = SparkConnectServer("127.0.0.1", 0)
            server.start()
        context._dependants.callback(server.stop)
        self.address = "{}:{}".format(*server.listening_address or ())

    def new_folder(self) -> Path:
        """An empty one, which lasts until the server stops."""
        return self.scratch.folder(str(next(self._numbers)))


@contextmanager
def _environment(defaults: dict[str, str]) -> Iterator[None]:
    added = {name: value for name, value in defaults.items() if name not in os.environ}
    os.environ.update(added)
    try:
        yield
    finally:
        for name in added:
            del os.environ[name]
