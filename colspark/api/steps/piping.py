"""Streaming a partition through another program."""

from __future__ import annotations

import os
import selectors
import shlex
import subprocess
from collections.abc import Iterable, Iterator, Mapping
from typing import IO, Any

# The capacity of a pipe on Linux.
_BLOCK_BYTES = 65536


def through_command(
    command: str, env: Mapping[str, str], check_code: bool, rows: Iterable[Any]
) -> Iterator[str]:
    """The lines that `command` prints when it is given one line per row."""
    pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    with subprocess.Popen(shlex.split(command), env=env, **pipes) as process:
        assert process.stdin and process.stdout
        try:
            yield from _lines(_exchange(process.stdin, process.stdout, _blocks(rows)))
        except BaseException:
            process.kill()
            raise
    if check_code and process.returncode:
        raise RuntimeError(
            f"[PIPE_FUNCTION_EXITED] The command {command!r} exited with {process.returncode}."
        )


def _blocks(rows: Iterable[Any]) -> Iterator[bytearray]:
    block = bytearray()
    for row in rows:
        block += (str(row).rstrip("\n") + "\n").encode()
        if len(block) >= _BLOCK_BYTES:
            yield block
            block = bytearray()
    if block:
        yield block


def _exchange(stdin: IO[bytes], stdout: IO[bytes], blocks: Iterator[bytearray]) -> Iterator[bytes]:
    """Feed and drain on the task's own thread, where earlier steps find their context and raise."""
    os.set_blocking(stdin.fileno(), False)
    unsent = bytearray()
    with selectors.DefaultSelector() as selector:
        selector.register(stdin, selectors.EVENT_WRITE)
        selector.register(stdout, selectors.EVENT_READ)
        while selector.get_map():
            for ready, _ in selector.select():
                if ready.fileobj is stdout:
                    if output := os.read(ready.fd, _BLOCK_BYTES):
                        yield output
                    else:
                        selector.unregister(stdout)
                    continue
                unsent = unsent or next(blocks, unsent)
                if not unsent or not _send(ready.fd, unsent):
                    selector.unregister(stdin)
                    stdin.close()


def _send(descriptor: int, unsent: bytearray) -> bool:
    """Remove from `unsent` what the pipe takes. False if the command wants no more, as `head` does."""
    try:
        del unsent[: os.write(descriptor, unsent)]
    except BrokenPipeError:
        return False
    return True


def _lines(blocks: Iterable[bytes]) -> Iterator[str]:
    partial = bytearray()
    for block in blocks:
        whole, newline, rest = block.rpartition(b"\n")
        if newline:
            yield from (partial + whole).decode().split("\n")
            partial.clear()
        partial += rest
    if partial:
        yield partial.decode()
