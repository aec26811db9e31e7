"""The encodings of text files."""

from __future__ import annotations

import codecs
import contextlib
import json
import os
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from colspark.io.paths import Location

# By the token of each RDD that has warned: an object by which a thread knows that it was the first.
_warned: dict[bytes, object] = {}


def is_utf8(data: np.ndarray) -> bool:
    """Whether these bytes are valid UTF-8, found without the GIL."""
    if not len(data) or data.max() < 128:
        return True
    buffers = [None, pa.py_buffer(np.array([0, len(data)], np.int64)), pa.py_buffer(data)]
    try:
        pa.Array.from_buffers(pa.large_string(), 1, buffers).validate(full=True)
    except pa.ArrowInvalid:
        return False
    return True


def unicode_encoding(file: Location) -> str:
    """Which of UTF-8, UTF-16 and UTF-32 the file's first bytes show, as a byte-order mark does."""
    with file.named_in_errors(), file.stream() as stream:
        return json.detect_encoding(stream.read(4)).removesuffix("-sig")


@dataclass(frozen=True)
class Decoding:
    """How the files of one RDD become UTF-8."""

    encoding: str
    # Tells this RDD's warning from another's, in whichever process reads the files.
    token: bytes = field(default_factory=lambda: os.urandom(8))

    @classmethod
    def of(cls, encoding: str) -> Decoding:
        """Raises LookupError unless Python knows `encoding` as an encoding of text."""
        "".encode(encoding)
        name = codecs.lookup(encoding).name
        return cls("utf-8" if name == "utf-8-sig" else name)

    @property
    def can_split(self) -> bool:
        """Whether line ends can be found, and reading can start, anywhere in the raw bytes."""
        is_stateful = self.encoding.startswith(("iso2022", "utf-7", "hz"))
        return "\r\n".encode(self.encoding) == b"\r\n" and not is_stateful

    @contextlib.contextmanager
    def reading(self, stream: pa.NativeFile, file: Location) -> Iterator[pa.NativeFile]:
        """The stream as UTF-8, which is not yet checked if that is what it claims to be."""
        try:
            with stream:
                yield pa.transcoding_input_stream(stream, self.encoding, "utf-8")
        except UnicodeError as error:
            raise ValueError(f"{file} is not in the encoding {self.encoding}: {error}") from error

    def repair(self, data: np.ndarray, file: Location) -> bytes:
        """Bytes that are not valid UTF-8, with U+FFFD for what is wrong in them."""
        mine = object()
        if _warned.setdefault(self.token, mine) is mine:
            likely = unicode_encoding(file).replace("utf-8", "cp1252")
            warnings.warn(
                f"{file} has bytes that are not UTF-8, which are read as U+FFFD. "
                f'If it is in another encoding, name that, as in encoding="{likely}".',
                UnicodeWarning,
                stacklevel=1,
            )
        return str(data.data, "utf-8", "replace").encode()
