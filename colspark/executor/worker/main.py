"""The program of a worker process."""

from __future__ import annotations

import contextlib
import fcntl
import gc
import importlib
import io
import os
import random
import signal
import socket
import sys
import threading
from functools import partial
from typing import Any, NoReturn

from colspark.core import files, row, scope, shared
from colspark.core.failure import Relayed
from colspark.core.world import seeding
from colspark.executor.worker.channel import Channel, Closed, Message, MessageTag
from colspark.executor.worker.edited_modules import ImportedFiles
from colspark.executor.worker.pipeline import Begin
from colspark.executor.worker.session import Session

# Rows are made by the thousand and rarely form cycles, so frequent collections would be wasted.
_COLLECT_AFTER_OBJECTS = 100_000


class WorkerServer:
    """Answers the executor. Any thread may make a request of its own, as the one feeding a `pipe` does."""

    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._session: Session | None = None
        self._surroundings: tuple[list[str], str | None, int] | None = None
        self._imported = ImportedFiles()
        self._turn = threading.Condition()
        # Whether the executor is waiting, with no thread here yet waiting for it in turn.
        self._may_send = False
        # How many of the executor's requests are unanswered. The latest must be answered first.
        self._depth = 0

    def run(self) -> NoReturn:
        message = self._exchange(None)
        while True:
            if message.tag == MessageTag.BEGIN:
                self._begin(*message.load())
                message = self._exchange(None)
            else:
                message = self._exchange(self._answer(message))

    def request(self, tag: MessageTag, value: Any) -> Any:
        message = Message.of(tag, value)
        with self._turn:
            self._turn.wait_for(lambda: self._may_send)
            self._may_send = False
        message = self._exchange(message)
        while message.tag not in (MessageTag.REPLY, MessageTag.FAILED):
            message = self._exchange(self._answer(message))
        with self._turn:
            self._may_send = True
            self._turn.notify_all()
        if message.tag == MessageTag.FAILED:
            raise Relayed(message.load())
        return message.load()

    def _exchange(self, message: Message | None) -> Message:
        try:
            if message is not None:
                self._channel.send(message)
            return self._channel.receive()
        except Closed:
            _end_process_group()

    def _answer(self, request: Message) -> Message:
        """The reply to a request, returned once it is this thread's turn to send it."""
        with self._turn:
            self._depth = depth = self._depth + 1
            self._may_send = True
            self._turn.notify_all()
        session = self._session
        assert session is not None
        try:
            value = (
                session.output(*request.load()) if request.tag == MessageTag.OUTPUT else self._end(session)
            )
            reply = Message.of(MessageTag.REPLY, value)
        except BaseException as error:
            reply = Message.of(MessageTag.FAILED, session.failure(error))
        with self._turn:
            self._turn.wait_for(lambda: self._may_send and self._depth == depth)
            self._may_send = False
            self._depth -= 1
        return reply

    def _begin(self, begin: Begin, released: list[str]) -> None:
        for shared_id in released:
            shared.forget(shared_id)
        surroundings = begin.import_path, begin.working_folder, begin.files_added
        if have_changed := surroundings != self._surroundings:
            self._surroundings = surroundings
            sys.path[:] = begin.import_path
            importlib.invalidate_caches()
            files.set_root(lambda: begin.files_root)
        if begin.working_folder is not None:
            with contextlib.suppress(OSError):
                os.chdir(begin.working_folder)
        self._imported.begin_task(have_changed)
        # A seed that an earlier task set must not decide this task's numbers.
        random.seed()
        if "numpy.random" in sys.modules:
            sys.modules["numpy.random"].seed()
        self._session = Session(begin, self.request)
        scope.set_for_process(self._session.scope)

    def _end(self, session: Session) -> Any:
        try:
            return session.end()
        finally:
            self._session = None
            scope.set_for_process(None)
            self._imported.end_task()
            for stream in (sys.stdout, sys.stderr):
                with contextlib.suppress(Exception):
                    stream.flush()


def main(connection: int, lifeline: int) -> NoReturn:
    os.set_inheritable(connection, False)
    os.set_inheritable(lifeline, False)
    _die_with_executor(lifeline)
    channel = Channel(socket.socket(fileno=connection))
    # A forked child that kept the socket open would hide this process's death from the executor.
    os.register_at_fork(after_in_child=partial(_replace_with_null, connection))
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(line_buffering=True, write_through=False)
    seeding.stop_watching()
    # A cached copy is judged by its source's second and size, so it could hide an edit that the driver sees.
    sys.dont_write_bytecode = True
    row.learn_field_names()
    gc.freeze()
    gc.set_threshold(_COLLECT_AFTER_OBJECTS)
    server = WorkerServer(channel)
    shared.set_resolver(partial(server.request, MessageTag.SHARED))
    server.run()


def _die_with_executor(lifeline: int) -> None:
    if sys.platform == "linux":
        # The kernel sends the signal when the pipe closes, so this works even if native code holds the GIL.
        fcntl.fcntl(lifeline, fcntl.F_SETOWN, -os.getpid())
        fcntl.fcntl(lifeline, fcntl.F_SETSIG, signal.SIGKILL)
        fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)
    else:
        threading.Thread(target=_await_close, args=(lifeline,), daemon=True).start()


def _await_close(lifeline: int) -> None:
    os.read(lifeline, 1)
    _end_process_group()


def _replace_with_null(descriptor: int) -> None:
    with open(os.devnull) as null:
        os.dup2(null.fileno(), descriptor, inheritable=False)


def _end_process_group() -> NoReturn:
    os.killpg(0, signal.SIGKILL)
    os._exit(1)
