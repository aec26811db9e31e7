"""Noticing, without waiting, that the other end of a connection has gone."""

from __future__ import annotations

import selectors
import socket


def has_hung_up(connection: socket.socket) -> bool:
    """It says no while there are bytes left to read. Some Pythons for macOS have no `select.poll`."""
    with selectors.DefaultSelector() as selector:
        selector.register(connection, selectors.EVENT_READ)
        try:
            return bool(selector.select(0)) and not connection.recv(1, socket.MSG_PEEK | socket.MSG_DONTWAIT)
        except BlockingIOError:
            return False
        except ConnectionError:
            return True
