"""Writes the ways to look for a pattern in a text: at one position, anywhere, or again and again."""

from __future__ import annotations

import re
from typing import Any, NamedTuple

from colspark.compiler.emit.emitter import Emitter
from colspark.compiler.ir.graph import Block
from colspark.compiler.ir.operands import Operand
from colspark.compiler.model.values import Value
from colspark.compiler.regex import analysis, tree
from colspark.compiler.regex.characters import EVERY
from colspark.compiler.regex.matcher import UNSET, Matcher
from colspark.compiler.regex.seeker import Seeker
from colspark.compiler.regex.stack import Stack
from colspark.compiler.regex.subject import Subject

# Learned when the code asks a match which of its groups ended last.
TRACKS_LAST_GROUP = "tracks the last group"


class Found(NamedTuple):
    # The addresses where the match and each of its groups start and stop.
    spans: list[tuple[Operand, Operand]]
    last_group: Operand


class Scanner:
    """Each way to look goes on with a match, or jumps to the block `missing`."""

    def __init__(self, out: Emitter, pattern: re.Pattern[Any], s: Value, offset: Operand = 0) -> None:
        """It starts `offset` bytes into the text."""
        self._out = out
        self._nodes = tree.tree_of(pattern)
        self._subject = Subject(out, s)
        self._stack = Stack(out) if any(isinstance(n, tree.Loop) for n in tree.walk(self._nodes)) else None
        self._start = out.variable(out.add(s.parts[0], offset))
        # Where the previous match was, if that was empty. The next one may start there, but not end there.
        self._emptied = out.variable(UNSET)
        self._seeker = None if analysis.may_be_empty(self._nodes) else Seeker(self._subject, self._nodes)

    def release(self) -> None:
        """Give back its memory, if nothing else has been allocated since it was made."""
        if self._stack:
            self._stack.release()

    def match(self, missing: Block) -> Found:
        matcher = self._matcher()
        self._attempt(matcher, EVERY, missing)
        return self._found(matcher)

    def fullmatch(self, missing: Block) -> Found:
        matcher, subject = self._matcher(), self._subject
        retry = self._attempt(matcher, 0, missing)
        self._out.jump_if(self._out.compare("ne", subject.at, subject.end), retry)
        return self._found(matcher)

    def search(self, missing: Block) -> Found:
        matcher = self._matcher()
        self._search(matcher, missing)
        return self._found(matcher)

    def search_on(self, missing: Block) -> Found:
        """The match after the previous one."""
        out, subject, matcher = self._out, self._subject, self._matcher()
        retry = self._search(matcher, missing)
        if analysis.may_be_empty(self._nodes):
            out.jump_if(out.compare("eq", subject.at, out.get(self._emptied)), retry)
            is_empty = out.compare("eq", subject.at, out.get(self._start))
            out.set(self._emptied, out.select(is_empty, subject.at, UNSET))
        found = self._found(matcher)
        out.set(self._start, subject.at)
        return found

    def _matcher(self) -> Matcher:
        return Matcher(
            self._subject, self._stack, self._nodes, TRACKS_LAST_GROUP in self._out.knowledge.facts
        )

    def _attempt(self, matcher: Matcher, following: int, fail: Block) -> Block:
        self._subject.move_to(self._out.get(self._start))
        return matcher.write(following, fail)

    def _found(self, matcher: Matcher) -> Found:
        out = self._out
        groups = [(out.get(start), out.get(stop)) for start, stop in matcher.marks.values()]
        return Found([(out.get(self._start), self._subject.at), *groups], out.get(matcher.last_group))

    def _search(self, matcher: Matcher, missing: Block) -> Block:
        out, subject = self._out, self._subject
        if analysis.is_anchored(self._nodes):
            return self._attempt(matcher, EVERY, missing)
        top, failed = out.graph.new_block(), out.graph.new_block()
        out.jump(top)
        out.block = top
        if self._seeker:
            out.set(self._start, self._seeker.seek(out.get(self._start), missing))
        retry = self._attempt(matcher, EVERY, failed)
        with out.at(failed):
            out.poll()
            start = out.get(self._start)
            out.jump_if(out.compare("sge", start, subject.end), missing)
            out.set(
                self._start, out.intrinsic("smax", "i64", subject.after(start), out.get(matcher.run_stop))
            )
            out.jump(top)
        return retry
