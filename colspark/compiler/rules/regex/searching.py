"""The methods of a pattern, and the functions of `re` that compile one and call them."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

from colspark.columns.shapes import BYTES, INT, NONE, STR
from colspark.compiler.emit import sequences
from colspark.compiler.emit.dispatch import call, call_method
from colspark.compiler.emit.emitter import Emitter
from colspark.compiler.emit.iteration import Cursor, cursor_of
from colspark.compiler.emit.patterns import ANY
from colspark.compiler.emit.rule_table import method, rule
from colspark.compiler.ir.graph import Block
from colspark.compiler.ir.operands import FALSE, TRUE, Operand
from colspark.compiler.model.frame import Request
from colspark.compiler.model.values import Record, RecordType, Type, Value, integer, none
from colspark.compiler.regex.scanner import Found, Scanner
from colspark.compiler.rules.regex.compiling import (
    FLAGS,
    SOURCE,
    Pattern,
    PatternType,
    as_number,
    by_pattern,
    candidates,
    compiled,
)
from colspark.compiler.rules.regex.matches import Expansion, Match, expansion_of
from colspark.compiler.rules.text.buffer import TextBuffer
from colspark.compiler.rules.text.views import at_least, between, offset_of, size_of

STRING = (STR, BYTES)
# Lines seldom have more matches than this, so their list need not grow.
_LIST_ROOM = 64


def _by_pattern(out: Emitter, pattern: Value, string: Value, action: Callable[[Pattern], Value]) -> Value:
    def checked(own: Pattern) -> Value:
        if isinstance(own.pattern, str) != (string.type == STR):
            raise out.throw(TypeError)
        return action(own)

    return by_pattern(out, pattern.word, candidates(out, pattern), checked)


def _scanner(
    out: Emitter, pattern: Pattern, string: Value, pos: Value | None, endpos: Value | None
) -> Scanner:
    def offset(index: Value) -> Operand:
        return offset_of(out, string, at_least(out, index.word, 0))

    start = offset(pos) if pos else 0
    if endpos:
        string = between(out, string, 0, offset(endpos))
        out.step_aside_if(out.compare("sgt", start, size_of(string)))
    return Scanner(out, pattern, string, start)


def _define_look(name: str, look: Callable[[Scanner, Block], Found]) -> None:
    @method(name, PatternType, STRING, INT, INT)
    def once(
        out: Emitter, pattern: Value, /, string: Value, pos: Value | None = None, endpos: Value | None = None
    ) -> Value:
        def match_or_none(own: Pattern) -> Value:
            scanner, missing = _scanner(out, own, string, pos, endpos), out.graph.new_block()
            match = Match(out, own, string, look(scanner, missing)).as_value(candidates(out, pattern))
            (result,) = out.meet([(missing, [none()]), (out.block, [match])])
            scanner.release()
            return result

        return _by_pattern(out, pattern, string, match_or_none)


_define_look("match", Scanner.match)
# From Python 3.15, `match` is another name for this.
if hasattr(re, "prefixmatch"):
    _define_look("prefixmatch", Scanner.match)
_define_look("fullmatch", Scanner.fullmatch)
_define_look("search", Scanner.search)


def _each_match(
    out: Emitter,
    pattern: Pattern,
    string: Value,
    scanner: Scanner,
    most: Value | None,
    body: Callable[[Match], object],
) -> Operand:
    """Gives how many there were. If `most` is zero, there is no limit."""
    count = out.variable(0)
    with out.loop() as done:
        if most is not None:
            limit = as_number(most).word
            out.jump_if(
                out.both(out.compare("ne", limit, 0), out.compare("sge", out.get(count), limit)), done
            )
        body(Match(out, pattern, string, scanner.search_on(done)))
        out.increase(count)
    return out.get(count)


@method("finditer", PatternType, STRING, INT, INT)
def _find_iterator(
    out: Emitter, pattern: Value, /, string: Value, pos: Value | None = None, endpos: Value | None = None
) -> Value:
    patterns = candidates(out, pattern)
    if len(patterns) > 1:
        # Each has an iterator of its own, and only lists can be merged.
        matches = sequences.new_list(out)

        def gather(own: Pattern) -> Value:
            scanner = _scanner(out, own, string, pos, endpos)
            _each_match(
                out,
                own,
                string,
                scanner,
                None,
                lambda m: matches.type.append(out, matches, m.as_value(patterns)),
            )
            return none()

        _by_pattern(out, pattern, string, gather)
        return cursor_of(out, matches)

    def iterator(own: Pattern) -> Value:
        scanner, has_ended = _scanner(out, own, string, pos, endpos), out.variable(FALSE, "i1")
        # The scanner may turn out to need memory, which must then last as long as the iterator.
        out.notes.add(Request.SCRATCH)

        def advance(done: Block) -> Value:
            out.jump_if(out.get(has_ended), done)
            out.set(has_ended, TRUE)
            found = scanner.search_on(done)
            out.set(has_ended, FALSE)
            return Match(out, own, string, found).as_value(patterns)

        cursor = Cursor(advance)
        cursor.loops = out.loops
        return cursor

    return _by_pattern(out, pattern, string, iterator)


def _new_list(out: Emitter, string: Value, item: Type) -> Value:
    """Saying what it will hold spares the kernel being written again."""
    out.knowledge.types.setdefault(site := out.container_site(), item)
    room = out.intrinsic("smin", "i64", out.add(out.op("lshr", size_of(string), 1), 1), _LIST_ROOM)
    return sequences.new_list(out, room, site=site)


@method("findall", PatternType, STRING, INT, INT)
def _find_all(
    out: Emitter, pattern: Value, /, string: Value, pos: Value | None = None, endpos: Value | None = None
) -> Value:
    width = candidates(out, pattern)[0].groups
    items = _new_list(out, string, RecordType((string.type,) * width) if width > 1 else string.type)

    def add(match: Match) -> None:
        groups = [match.group_or_empty(n) for n in range(1, match.pattern.groups + 1) or [0]]
        items.type.append(out, items, groups[0] if len(groups) == 1 else Record(groups))

    def find(own: Pattern) -> Value:
        _each_match(out, own, string, _scanner(out, own, string, pos, endpos), None, add)
        return items

    _by_pattern(out, pattern, string, find)
    items.type.trim(out, items)
    return items


@method("split", PatternType, STRING, FLAGS)
def _split(out: Emitter, pattern: Value, /, string: Value, maxsplit: Value | None = None) -> Value:
    pieces, rest = _new_list(out, string, string.type), out.variable(string.parts[0])

    def add(match: Match) -> None:
        start, stop = match.found.spans[0]
        for piece in (
            match.between(out.get(rest), start),
            *map(match.group, range(1, match.pattern.groups + 1)),
        ):
            pieces.type.append(out, pieces, piece)
        out.set(rest, stop)

    def split(own: Pattern) -> Value:
        return integer(_each_match(out, own, string, Scanner(out, own, string), maxsplit, add))

    _by_pattern(out, pattern, string, split)
    pieces.type.append(out, pieces, between(out, string, out.op("sub", out.get(rest), string.parts[0])))
    pieces.type.trim(out, pieces)
    return pieces


def _replacement(out: Emitter, pattern: Pattern, repl: Value, string: Value) -> Expansion:
    if repl.type == string.type:
        return expansion_of(out, pattern, repl)
    if repl.type in (STR, BYTES, NONE):
        raise out.step_aside()

    def checked(result: Value) -> Value:
        if result.type not in (string.type, NONE):
            raise out.step_aside()
        return between(out, string, 0, 0) if result.type == NONE else result

    return lambda match: [out.cases(call(out, repl, match.as_value((pattern,))), checked)]


@method("subn", PatternType, ANY, STRING, FLAGS)
def _replace_counting(
    out: Emitter, pattern: Value, /, repl: Value, string: Value, count: Value | None = None
) -> Any:
    result, rest = TextBuffer(out, string.type, size_of(string)), out.variable(string.parts[0])

    def replace(own: Pattern) -> Value:
        expand = _replacement(out, own, repl, string)

        def add(match: Match) -> None:
            start, stop = match.found.spans[0]
            result.extend([match.between(out.get(rest), start), *expand(match)])
            out.set(rest, stop)

        return integer(_each_match(out, own, string, Scanner(out, own, string), count, add))

    replaced = _by_pattern(out, pattern, string, replace)
    result.extend([between(out, string, out.op("sub", out.get(rest), string.parts[0]))])
    return Record([result.value(), replaced])


@method("sub", PatternType, ANY, STRING, FLAGS)
def _replace(out: Emitter, pattern: Value, /, repl: Value, string: Value, count: Value | None = None) -> Any:
    return _replace_counting(out, pattern, repl, string, count).items[0]


# The functions of the module


def _define_search(function: Callable[..., Any]) -> None:
    @rule(function, SOURCE, STRING, FLAGS)
    def search(out: Emitter, /, pattern: Value, string: Value, flags: Value | None = None) -> Value:
        return call_method(out, compiled(out, pattern, flags), function.__name__, string)


for _function in re.match, re.fullmatch, re.search, re.findall, re.finditer:
    _define_search(_function)


def _define_replacement(function: Callable[..., Any], replace: Callable[..., Value]) -> None:
    @rule(function, SOURCE, ANY, STRING, FLAGS, FLAGS)
    def write(
        out: Emitter,
        /,
        pattern: Value,
        repl: Value,
        string: Value,
        count: Value | None = None,
        flags: Value | None = None,
    ) -> Value:
        return replace(out, compiled(out, pattern, flags), repl, string, count)


_define_replacement(re.sub, _replace)
_define_replacement(re.subn, _replace_counting)


@rule(re.split, SOURCE, STRING, FLAGS, FLAGS)
def _split_by(
    out: Emitter, /, pattern: Value, string: Value, maxsplit: Value | None = None, flags: Value | None = None
) -> Value:
    return _split(out, compiled(out, pattern, flags), string, maxsplit)
