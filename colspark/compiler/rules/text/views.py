"""What the rules for `str` and `bytes` are written with. A value is an address and a length in bytes."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from typing import Any

from colspark.columns.shapes import BYTES, STR
from colspark.compiler.emit.emitter import Emitter
from colspark.compiler.emit.rule_table import F, rule
from colspark.compiler.ir.operands import Operand
from colspark.compiler.model import captures
from colspark.compiler.model.values import UNKNOWN, Value, boolean
from colspark.compiler.python import objects
from colspark.compiler.rules.containers.records import slice_end
from colspark.compiler.rules.text import rescans
from colspark_kernels import text
from colspark_kernels.scanning import load_word

# In the patterns of `text_rule` and `text_method`: `str` throughout, or `bytes` throughout.
TEXT: Any = object()
# No result is this long, and the product of two lengths below it cannot overflow.
_LONGEST = 1 << 31

_is_ascii = captures.pinned(str.isascii)


def text_rule(operation: Hashable, *patterns: Any) -> Callable[[F], F]:
    def substitute(pattern: Any, kind: Any) -> Any:
        if isinstance(pattern, tuple):
            return tuple(substitute(option, kind) for option in pattern)
        return kind if pattern is TEXT else pattern

    def register(write: F) -> F:
        for kind in (STR, BYTES):
            rule(operation, *substitute(patterns, kind))(write)
        return write

    return register


def text_method(name: str, *patterns: Any) -> Callable[[F], F]:
    """The patterns are for the arguments."""
    return text_rule(("method", name), TEXT, *patterns)


def size_of(s: Value) -> Operand:
    return s.parts[1]


def is_str(s: Value) -> int:
    return int(s.type == STR)


def literal_like(out: Emitter, s: Value, constant: str) -> Value:
    return out.text(constant if s.type == STR else constant.encode())


def between(out: Emitter, s: Value, start: Operand, stop: Operand | None = None) -> Value:
    """A view from one byte offset up to another that is no lower, or to the end."""
    stop = size_of(s) if stop is None else stop
    return Value(s.type, [out.add(s.parts[0], start), stop if start == 0 else out.op("sub", stop, start)])


def length_of(out: Emitter, s: Value) -> Operand:
    if s.const is not UNKNOWN:
        return len(s.const)
    if _has_byte_items(out, s):
        return size_of(s)
    if s.ref:
        return objects.from_ref(out, out.fetch(s.ref, captures.size)).word
    rescans.limit_counting(out, s)
    return out.run(text.char_count, *s.parts, writes=False)


def _has_byte_items(out: Emitter, s: Value) -> bool:
    if s.type == BYTES or (s.const is not UNKNOWN and s.const.isascii()):
        return True
    return s.ref is not None and out.fetch(s.ref, _is_ascii).object.value


def offset_of(out: Emitter, s: Value, index: Operand) -> Operand:
    """Where the item at an index starts: the size for one past the end, and -1 for one before the start."""
    if index == 0:
        return 0
    if not _has_byte_items(out, s):
        rescans.limit_seeking(out, s, index)
        return out.run(text.char_offset, *s.parts, index, writes=False)
    from_end = out.intrinsic("smax", "i64", out.op("add", index, size_of(s)), -1)
    return out.select(out.compare("slt", index, 0), from_end, out.intrinsic("smin", "i64", index, size_of(s)))


def sliced(out: Emitter, s: Value, start: Value | None, stop: Value | None) -> Value:
    """`s[start:stop]`."""
    if start is None and stop is None:
        return s

    def clamped(index: Operand) -> Operand:
        return at_least(out, offset_of(out, s, index), 0)

    first = slice_end(out, start, 0, clamped)
    return between(out, s, first, at_least(out, slice_end(out, stop, size_of(s), clamped), first))


def at_least(out: Emitter, a: Operand, b: Operand) -> Operand:
    return max(a, b) if isinstance(a, int) and isinstance(b, int) else out.intrinsic("smax", "i64", a, b)


def is_set(out: Emitter, word: Operand) -> Operand:
    return out.compare("ne", word, 0)


def written(out: Emitter, kind: Any, most: Operand, write: Callable[[Operand], Operand]) -> Value:
    """A new string of at `most` bytes. `write` fills an address, and gives how many it has written."""
    address = out.allocate(out.add(most, text.SLACK))
    size = write(address)
    out.release(out.add(address, size))
    return Value(kind, [address, size])


def sure(out: Emitter, result: Operand) -> Operand:
    """A routine's result; the row steps aside if it is negative."""
    out.step_aside_if(out.compare("slt", result, 0))
    return result


def product(out: Emitter, size: Operand, times: Operand) -> Operand:
    """A size that is taken several times. Neither is negative."""
    out.step_aside_if(out.compare("uge", out.op("or", size, times), _LONGEST))
    return out.op("mul", size, times)


def concatenated(out: Emitter, pieces: Sequence[Value]) -> Value:
    """One or more pieces of one type, end to end."""
    if all(piece.const is not UNKNOWN for piece in pieces):
        return out.text(pieces[0].const[:0].join(piece.const for piece in pieces))
    first, *others = [piece for piece in pieces if size_of(piece) != 0] or pieces[:1]
    if not others:
        return first
    size = size_of(first)
    for piece in others:
        size = out.add(size, size_of(piece))
    address = out.allocate(out.add(size, text.SLACK))
    # A string that was the last thing made grows where it is, so `s += piece` in a loop is not quadratic.
    grows = out.compare("eq", out.add(*first.parts), address)
    rescans.limit_copying(out, size, grows)
    end = out.run(text.append, address, first.parts[0], out.select(grows, 0, size_of(first)))
    for piece in others:
        end = out.run(text.append, end, *piece.parts)
    out.release(end)
    return Value(first.type, [out.select(grows, first.parts[0], address), size])


def repeated(out: Emitter, s: Value, times: Operand) -> Value:
    times = at_least(out, times, 0)
    size = product(out, size_of(s), times)
    return written(out, s.type, size, lambda at: out.op("sub", out.run(text.repeat, *s.parts, times, at), at))


def margin(out: Emitter, width: Operand, length: Operand) -> Operand:
    """How far a length falls short of a width."""
    return out.op("sub", at_least(out, width, length), length)


def first_byte(out: Emitter, s: Value) -> Operand:
    """Zero for an empty string."""
    return out.run(load_word, s.parts[0], out.intrinsic("smin", "i64", size_of(s), 1), writes=False)


def has_at(out: Emitter, s: Value, offset: Operand, piece: Value, fits: Operand) -> Value:
    """Whether `piece` stands at a byte offset, given whether it `fits` there."""

    def compare() -> Value:
        found = out.run(text.same, out.add(s.parts[0], offset), *piece.parts, writes=False)
        return boolean(is_set(out, found))

    return boolean(fits) if size_of(piece) == 0 else out.branch(fits, compare, lambda: boolean(False))
