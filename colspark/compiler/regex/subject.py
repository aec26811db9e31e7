"""Writes the code that reads the text being matched. Positions are addresses in its UTF-8, or its bytes.

Each test goes on where it holds, and otherwise jumps to the block `fail`. ASCII is dealt with in line.
"""

from __future__ import annotations

import re
from functools import reduce
from typing import Any, NamedTuple

from colspark.columns.shapes import STR
from colspark.compiler.emit.emitter import Emitter
from colspark.compiler.ir.graph import Block, Variable
from colspark.compiler.ir.operands import FALSE, TRUE, Operand
from colspark.compiler.model.values import Value
from colspark.compiler.regex.characters import ALL_BYTES, ASCII, Characters, ranges_of, table_of
from colspark.compiler.regex.tree import Boundary, End, Start
from colspark_kernels import matching, text

# The bytes that are tested at once, and those that one word has a bit for.
VECTOR = 32
WINDOW = 2 * VECTOR
# Each range costs a vector test three instructions. With more, a table is asked about one byte at a time.
MAX_VECTOR_RANGES = 10
# For one byte, more ranges than this cost more than a look in a table.
MAX_COMPARED_RANGES = 2

_LINE_FEED = ord("\n")
_NOT_ASCII = ALL_BYTES ^ ASCII
# It does from Python 3.14 on.
_NON_BOUNDARY_MATCHES_EMPTY = bool(re.match(r"\B", ""))


class Window(NamedTuple):
    """What a search has found out about the `WINDOW` bytes from `start` on: a mask for each of some sets."""

    start: Variable
    masks: dict[int, Variable]


class Subject:
    def __init__(self, out: Emitter, s: Value) -> None:
        self.out = out
        self.is_text = s.type == STR
        self.begin, self._size = s.parts
        self.end = out.add(*s.parts)
        self._at = out.variable(self.begin)
        self.window: Window | None = None
        # Two blocks between which `_last_vector` is worked out, if it turns out to be needed.
        self._setup = out.graph.new_block(), out.graph.new_block()
        self._last: Operand | None = None
        for block in self._setup:
            out.jump(block)
            out.block = block

    @property
    def at(self) -> Operand:
        """The current position."""
        return self.out.get(self._at)

    def move_to(self, position: Operand) -> None:
        self.out.set(self._at, position)

    def advance(self, size: Operand) -> None:
        self.out.increase(self._at, size)

    # Bytes

    def byte(self, position: Operand) -> Operand:
        return self.out.to_word("i8", self.out.load("i8", position))

    def is_among(self, byte: Operand, byte_set: int) -> Operand:
        out, ranges = self.out, ranges_of(byte_set)
        if len(ranges) > MAX_COMPARED_RANGES:
            return out.compare("ne", self.byte(out.add(self._data(table_of(byte_set)), byte)), 0)
        tests = (out.compare("ult", out.op("and", out.add(byte, -low), 255), count) for low, count in ranges)
        return reduce(out.either, tests) if ranges else FALSE

    def skip_bytes(self, byte_set: int) -> None:
        """Move past the bytes that are in the set."""
        out = self.out
        if byte_set == ALL_BYTES:
            self.move_to(self.end)
        elif len(ranges_of(byte_set)) > MAX_VECTOR_RANGES:
            with out.loop() as done:
                self.require_bytes(1, done)
                out.jump_if(out.negate(self.is_among(self.byte(self.at), byte_set)), done)
                self.advance(1)
        elif byte_set:
            done = out.graph.new_block()
            if self.window and byte_set in self.window.masks:
                self._skip_within_window(self.window, byte_set, done)
            with out.loop():
                count = self._count_leading(self.mask(self.at, byte_set))
                self.advance(count)
                out.jump_if(out.compare("ne", count, VECTOR), done)
            out.block = done

    def _skip_within_window(self, window: Window, byte_set: int, done: Block) -> None:
        out = self.out
        passed = out.op("sub", self.at, out.get(window.start))
        with out.when(out.compare("ult", passed, WINDOW)):
            count = self._count_leading(out.op("lshr", out.get(window.masks[byte_set]), passed))
            self.advance(count)
            out.jump_unless(out.compare("eq", out.add(passed, count), WINDOW), done)

    def _count_leading(self, mask: Operand) -> Operand:
        return self.out.intrinsic("cttz", "i64", self.out.op("xor", mask, -1))

    def mask(self, position: Operand, byte_set: int) -> Operand:
        """A bit for each of the `VECTOR` bytes from a position on that is there, and is in the set."""
        out = self.out
        if not byte_set:
            return 0
        # Near the end, the last bytes are loaded, and those before the position are shifted out.
        passed = out.op("sub", position, out.add(self.end, -VECTOR))
        address = out.emit("blend", "i64", out.compare("sgt", passed, 0), self._last_vector(), position)
        ranges = [(0, 128), (128, 128)] if byte_set == ALL_BYTES else ranges_of(byte_set)
        return out.op("lshr", self._vector_test(address, ranges), out.intrinsic("smax", "i64", passed, 0))

    def wide_mask(self, position: Operand, byte_set: int) -> Operand:
        """The same for `WINDOW` bytes."""
        out = self.out
        later = self.mask(out.intrinsic("smin", "i64", out.add(position, VECTOR), self.end), byte_set)
        return out.op("or", self.mask(position, byte_set), out.op("shl", later, VECTOR))

    def _vector_test(self, address: Operand, ranges: list[tuple[int, int]]) -> Operand:
        """A bit for each of the bytes there that is in one of the ranges."""
        out = self.out

        def lanewise(operation: str, kind: str, *operands: Operand) -> Any:
            return out.graph.append(out.block, operation, kind, operands, lanes=VECTOR)

        vector = lanewise("load", "i8", address)
        tests = [lanewise("icmp ult", "i8", lanewise("sub", "i8", vector, low), n) for low, n in ranges]
        return out.emit("bits", "i1", reduce(lambda a, b: lanewise("or", "i1", a, b), tests), detail=VECTOR)

    def _last_vector(self) -> Operand:
        """The address of `VECTOR` bytes that end as the text does. A shorter text is copied for this."""
        if self._last is None:
            out = self.out
            with out.at(self._setup[0]):
                last = out.variable(out.add(self.end, -VECTOR))
                with out.when(out.compare("slt", self._size, VECTOR)):
                    out.set(last, copy := out.allocate(VECTOR + text.SLACK))
                    target = out.op("sub", out.add(copy, VECTOR), self._size)
                    out.run(text.append, target, self.begin, self._size)
                self._last = out.get(last)
                out.jump(self._setup[1])
        return self._last

    def require_bytes(self, count: Operand, fail: Block) -> None:
        out = self.out
        if count == 1:
            out.jump_if(out.compare("sge", self.at, self.end), fail)
        else:
            out.jump_if(out.compare("slt", out.op("sub", self.end, self.at), count), fail)

    def take_literal(self, data: bytes, fail: Block) -> None:
        out = self.out
        self.require_bytes(len(data), fail)
        size = min(8, 1 << len(data).bit_length() - 1)
        kind, at = f"i{8 * size}", self.at
        # The last piece overlaps the one before.
        for offset in [*range(0, len(data) - size, size), len(data) - size]:
            piece = int.from_bytes(data[offset : offset + size], "little", signed=True)
            out.jump_if(out.compare("ne", out.load(kind, out.add(at, offset)), piece, kind), fail)
        self.advance(len(data))

    def take_again(self, start: Operand, stop: Operand, flags: int, fail: Block) -> None:
        """Take the same text as lies between two positions."""
        out = self.out
        size = out.op("sub", stop, start)
        if flags & re.IGNORECASE:
            operands = self.at, self.end, start, size, int(bool(flags & re.UNICODE))
            is_same = self._known(out.run(matching.starts_in_any_case, *operands, writes=False))
        else:
            self.require_bytes(size, fail)
            is_same = out.run(text.same, self.at, start, size, writes=False)
        out.jump_if(out.compare("eq", is_same, 0), fail)
        self.advance(size)

    # Characters

    def is_narrow(self, characters: Characters) -> bool:
        """Whether each of them is one byte."""
        return not self.is_text or characters.is_ascii

    def whole_bytes(self, characters: Characters) -> int:
        """The bytes that occur only within these characters."""
        if not self.is_text:
            return characters.members & ALL_BYTES
        return characters.members & ASCII | (_NOT_ASCII if characters.has_all_but_ascii else 0)

    def take_one(self, characters: Characters, fail: Block) -> None:
        out = self.out
        self.require_bytes(1, fail)
        byte, taken = self.byte(at := self.at), out.graph.new_block()
        if not self.is_narrow(characters):
            with out.when(out.compare("uge", byte, 0x80), is_rare=True):
                width = self._width_if_among(at, characters)
                out.jump_if(out.compare("eq", width, 0), fail)
                self.advance(width)
                raise out.jump(taken)
        out.jump_if(out.negate(self.is_among(byte, self.whole_bytes(characters))), fail)
        self.advance(1)
        out.jump(taken)
        out.block = taken

    def skip_all(self, characters: Characters) -> None:
        out = self.out
        self.skip_bytes(self.whole_bytes(characters))
        if not self.is_narrow(characters) and not characters.has_all_but_ascii:
            with (
                out.when(out.compare("slt", self.at, self.end)),
                out.when(out.compare("uge", self.byte(self.at), 0x80), is_rare=True),
            ):
                operands = self.at, self.end, self._data(characters.bitmap)
                self.move_to(self._known(out.run(matching.skip_members, *operands, writes=False)))

    def after(self, position: Operand) -> Operand:
        """Where the character at a position ends."""
        out = self.out
        stop = out.variable(out.add(position, 1))
        if self.is_text:
            with out.when(out.compare("uge", self.byte(position), 0x80), is_rare=True):
                out.set(stop, out.add(position, out.run(text.char_width, position, writes=False)))
        return out.get(stop)

    def step_back(self, count: int, fail: Block) -> None:
        out = self.out
        if self.is_text:
            with out.count(0, count):
                out.jump_if(out.compare("sle", self.at, self.begin), fail)
                self.move_to(self._start_of_character(out.add(self.at, -1)))
        else:
            self.advance(-count)
            out.jump_if(out.compare("slt", self.at, self.begin), fail)

    def _start_of_character(self, position: Operand) -> Operand:
        out = self.out
        start = out.variable(position)
        with out.loop() as done:
            out.jump_unless(out.compare("eq", out.op("and", self.byte(out.get(start)), 0xC0), 0x80), done)
            out.increase(start, -1)
        return out.get(start)

    def _width_if_among(self, position: Operand, characters: Characters) -> Operand:
        if characters.has_all_but_ascii:
            return self.out.run(text.char_width, position, writes=False)
        bitmap = self._data(characters.bitmap)
        return self._known(self.out.run(matching.member_width, position, bitmap, writes=False))

    # Places

    def require_start(self, node: Start, fail: Block) -> None:
        out = self.out
        with out.when(out.compare("ne", self.at, self.begin)):
            if not node.of_any_line:
                raise out.jump(fail)
            out.jump_if(out.compare("ne", self.byte(out.add(self.at, -1)), _LINE_FEED), fail)

    def require_end(self, node: End, fail: Block) -> None:
        out = self.out
        with out.when(out.compare("ne", self.at, self.end)):
            if not node.allows_line_feed:
                raise out.jump(fail)
            out.jump_if(out.compare("ne", self.byte(self.at), _LINE_FEED), fail)
            if not node.of_any_line:
                out.jump_if(out.compare("ne", out.add(self.at, 1), self.end), fail)

    def require_boundary(self, node: Boundary, fail: Block) -> None:
        out, at = self.out, self.at
        if node.is_negated and not _NON_BOUNDARY_MATCHES_EMPTY:
            out.jump_if(out.compare("eq", self.begin, self.end), fail)
        before = self._is_within(node.word, out.add(at, -1), out.compare("sgt", at, self.begin))
        after = self._is_within(node.word, at, out.compare("slt", at, self.end))
        out.jump_if(out.compare("ne" if node.is_negated else "eq", before, after, "i1"), fail)

    def _is_within(self, characters: Characters, position: Operand, exists: Operand) -> Operand:
        """Whether the byte at a position belongs to one of the characters."""
        out = self.out
        result = out.variable(FALSE, "i1")
        with out.when(exists):
            out.set(result, self.is_among(byte := self.byte(position), self.whole_bytes(characters)))
            if not self.is_narrow(characters):
                with out.when(out.compare("uge", byte, 0x80), is_rare=True):
                    width = self._width_if_among(self._start_of_character(position), characters)
                    with out.when(out.compare("ne", width, 0)):
                        out.set(result, TRUE)
        return out.get(result)

    def _data(self, data: bytes) -> Operand:
        return self.out.text(data).parts[0]

    def _known(self, result: Operand) -> Operand:
        self.out.step_aside_if(self.out.compare("slt", result, 0))
        return result
