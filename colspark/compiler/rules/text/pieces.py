"""The methods of `str` and `bytes` that take a string apart, and `join`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from colspark.columns.shapes import INT, NONE, STR
from colspark.compiler.emit import origins, sequences
from colspark.compiler.emit.column_reads import load_element
from colspark.compiler.emit.emitter import Emitter
from colspark.compiler.emit.iteration import for_each, items_of
from colspark.compiler.emit.patterns import ANY
from colspark.compiler.emit.rule_table import method
from colspark.compiler.ir.operands import Operand
from colspark.compiler.model.values import UNKNOWN, Record, Value, describe
from colspark.compiler.refusals import Unsupported
from colspark.compiler.rules.text.views import (
    TEXT,
    between,
    concatenated,
    is_str,
    literal_like,
    size_of,
    text_method,
    written,
)
from colspark_kernels import splitting, text
from colspark_kernels.splitting import PIECE

# The first try has room for the most pieces that this many bytes can hold. A longer string seldom needs all
# that it might, so it tries again with more when it must.
_SHORT_BYTES = 1024
# With more fields than this, joining a record is a loop.
_MOST_JOINED_INLINE = 8


def _pieces(out: Emitter, s: Value, routine: Callable[..., int], *arguments: Operand) -> Value:
    """The list that a splitting routine makes."""
    room = out.variable(splitting.WINDOW_ROOM + PIECE * _SHORT_BYTES)
    with out.loop() as done:
        items = out.allocate(out.get(room))
        count = out.run(routine, *s.parts, *arguments, items, out.add(items, out.get(room)))
        out.block, fitted = out.fork(out.compare("eq", count, splitting.NO_ROOM), is_rare=True)
        fitted.targets = (done,)
        out.release(items)
        out.increase(room, out.get(room))
    out.release(out.offset(items, count, PIECE))
    return sequences.list_at(out, s.type, items, count)


def _words(out: Emitter, s: Value, most: Value | None) -> Value:
    words = _pieces(out, s, splitting.split_spaces, is_str(s))
    if most is not None:
        # A negative limit is a very large one, unsigned.
        with out.when(out.compare("ult", most.word, words.type.length(out, words))):
            address = out.cases(words.type.item(out, words, most.word), lambda word: _of_type(s, word)).parts[
                0
            ]
            words.type.set_item(out, words, most.word, between(out, s, out.op("sub", address, s.parts[0])))
            words.type.set_length(out, words, out.add(most.word, 1))
    return words


def _of_type(s: Value, piece: Value) -> Value:
    if piece.type != s.type:
        raise Unsupported(
            f"joining {describe(piece.type)} with {describe(s.type)}", f"joining {describe(s.type)} does"
        )
    return piece


@text_method("split", (TEXT, NONE), INT)
def split(out: Emitter, s: Value, /, sep: Value | None = None, maxsplit: Value | None = None) -> Value:
    if sep is None or sep.type == NONE:
        return _words(out, s, maxsplit)
    if s.const is not UNKNOWN and sep.const not in (UNKNOWN, s.const[:0]) and maxsplit is None:
        return sequences.list_of(out, list(map(out.text, s.const.split(sep.const))))
    if sep.ref and maxsplit is None and (constant := out.constant(sep)) is not UNKNOWN:
        # A job's separator seldom changes, and knowing that it is one byte long pays.
        sep = out.text(constant)
    if size_of(sep) == 1 and maxsplit is None:
        return _pieces(out, s, splitting.split_byte, load_element(out, "uint8", sep.parts[0]))
    out.raise_if(out.compare("eq", size_of(sep), 0), ValueError)
    return _pieces(out, s, splitting.split, *sep.parts, maxsplit.word if maxsplit else -1)


@text_method("rsplit", (TEXT, NONE), INT)
def rsplit(out: Emitter, s: Value, /, sep: Value | None = None, maxsplit: Value | None = None) -> Value:
    most = maxsplit.word if maxsplit else -1
    if sep is not None and sep.type != NONE:
        out.raise_if(out.compare("eq", size_of(sep), 0), ValueError)
        return _pieces(out, s, splitting.split_from_end, *sep.parts, most)
    return _pieces(out, s, splitting.split_spaces_from_end, is_str(s), most)


@method("splitlines", STR, INT)
def splitlines(out: Emitter, s: Value, /, keepends: Value | None = None) -> Value:
    if keepends is not None:
        # Before Python 3.12 it must fit in a C int.
        out.step_aside_if(out.compare("ugt", keepends.word, 1))
    return _pieces(out, s, splitting.split_lines, keepends.word if keepends else 0)


def _partitioner(name: str, find: Callable[..., int], missing_at_end: bool) -> None:
    @text_method(name, TEXT)
    def partition(out: Emitter, s: Value, sep: Value, /) -> Value:
        out.raise_if(out.compare("eq", size_of(sep), 0), ValueError)
        found = out.run(find, *s.parts, *sep.parts, writes=False)
        is_missing = out.compare("slt", found, 0)
        start = out.select(is_missing, size_of(s) if missing_at_end else 0, found)
        stop = out.add(start, out.select(is_missing, 0, size_of(sep)))
        return Record([between(out, s, 0, start), between(out, s, start, stop), between(out, s, stop)])


_partitioner("partition", text.find, missing_at_end=True)
_partitioner("rpartition", text.find_last, missing_at_end=False)


@text_method("join", ANY)
def join(out: Emitter, sep: Value, iterable: Value, /) -> Value:
    def checked(item: Value) -> Value:
        return out.cases(item, lambda option: _of_type(sep, option))

    if isinstance(iterable, Record) and len(iterable.items) <= _MOST_JOINED_INLINE:
        parts = [part for item in items_of(out, iterable) for part in (sep, checked(item))]
        return concatenated(out, parts[1:] or [literal_like(out, sep, "")])
    pieces: Any = iterable
    if not isinstance(pieces.type, sequences.ScratchList) or pieces.type.item_type(out) != sep.type:
        pieces = sequences.new_list(out)

        def add(item: Value) -> None:
            pieces.type.append(out, pieces, checked(item))
            origins.note_items(out, iterable, item)

        for_each(out, iterable, add)
    items = pieces.type.address(out, pieces), pieces.type.length(out, pieces)
    size = out.run(splitting.joined_length, *items, size_of(sep), writes=False)

    def write(address: Operand) -> Operand:
        out.run(splitting.join, *items, *sep.parts, address)
        return size

    return written(out, sep.type, size, write)
