"""Writes the part of a search that finds where the next match may start, a window of bytes at a time."""

from __future__ import annotations

from colspark.compiler.ir.graph import Block
from colspark.compiler.ir.operands import Operand
from colspark.compiler.regex.analysis import first_node_with_width
from colspark.compiler.regex.characters import ranges_of
from colspark.compiler.regex.landmarks import landmark_of
from colspark.compiler.regex.subject import MAX_VECTOR_RANGES, WINDOW, Subject, Window
from colspark.compiler.regex.tree import CharacterRun, Nodes


class Seeker:
    """The positions that it is given never go back."""

    def __init__(self, subject: Subject, nodes: Nodes) -> None:
        self._out = out = subject.out
        self._subject = subject
        self._landmark = landmark_of(nodes, subject.is_text)
        # The latest landmark, and a bit for each place in the window that may be one.
        self._latest, self._hits = out.variable(out.add(subject.begin, -1)), out.variable(0)
        self._window = Window(out.variable(out.add(subject.begin, -WINDOW)), {})
        # Patterns such as `\\w+` match at almost every turn, so their ends are found in the window too.
        first = first_node_with_width(nodes)
        if isinstance(first, CharacterRun) and first.most is None and not self._landmark.before:
            byte_set = subject.whole_bytes(first.characters)
            if len(ranges_of(byte_set)) <= MAX_VECTOR_RANGES:
                self._window.masks[byte_set] = out.variable(0)

    def seek(self, start: Operand, missing: Block) -> Operand:
        """The first position from `start` on where a match is not ruled out."""
        out, subject = self._out, self._subject
        subject.window = self._window
        if not self._landmark.before:
            return self._next_landmark(start, missing)
        position = out.variable(start)
        with out.when(out.compare("sgt", start, out.get(self._latest))):
            out.set(self._latest, self._next_landmark(start, missing))
            out.set(position, out.get(self._latest))
            with out.loop() as done:
                out.jump_if(out.compare("sle", out.get(position), start), done)
                byte = subject.byte(out.add(out.get(position), -1))
                out.jump_if(out.negate(subject.is_among(byte, self._landmark.before)), done)
                out.increase(position, -1)
        return out.get(position)

    def _next_landmark(self, start: Operand, missing: Block) -> Operand:
        out = self._out
        position = out.variable(start)
        with out.loop() as found:
            passed = out.op("sub", out.get(position), out.get(self._window.start))
            with out.when(out.compare("ult", passed, WINDOW)):
                hits = out.op("lshr", out.get(self._hits), passed)
                with out.when(out.compare("ne", hits, 0)):
                    out.increase(position, out.intrinsic("cttz", "i64", hits))
                    raise out.jump(found)
                out.set(position, out.add(out.get(self._window.start), WINDOW))
            out.jump_if(out.compare("sge", out.get(position), self._subject.end), missing)
            self._look_at(out.get(position))
        return out.get(position)

    def _look_at(self, start: Operand) -> None:
        """Move the window."""
        out, tests = self._out, self._landmark.tests
        masks = {own: self._subject.wide_mask(start, own) for own in [*tests.values(), *self._window.masks]}
        left = out.op("sub", self._subject.end, start)
        # A byte outside the window, or past the end, rules nothing out.
        ruled_out: Operand = 0
        inside = out.op("lshr", -1, out.op("sub", WINDOW, out.intrinsic("smin", "i64", left, WINDOW)))
        for distance, own in tests.items():
            if distance:
                misses = out.op("xor", masks[own], inside)
                ruled_out = out.op(
                    "or", ruled_out, out.op("shl" if distance < 0 else "lshr", misses, abs(distance))
                )
        out.set(self._hits, out.op("and", masks[tests[0]], out.op("xor", ruled_out, -1)))
        out.set(self._window.start, start)
        for own, variable in self._window.masks.items():
            out.set(variable, masks[own])
