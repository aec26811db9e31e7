"""`re.Match`: the groups of a match, and where they are."""

from __future__ import annotations

import operator
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from re import _parser  # type: ignore[attr-defined]
from typing import Any

from colspark.columns.shapes import BYTES, INT, NONE, STR
from colspark.compiler.emit import origins
from colspark.compiler.emit.dispatch import apply
from colspark.compiler.emit.emitter import Emitter
from colspark.compiler.emit.iteration import pick_item
from colspark.compiler.emit.patterns import WHOLE
from colspark.compiler.emit.rule_table import attribute, method, rule
from colspark.compiler.ir.operands import FALSE, Operand
from colspark.compiler.model.values import UNKNOWN, OwnType, Record, Type, Value, boolean, integer, none
from colspark.compiler.python.objects import from_constant
from colspark.compiler.python.ownership import New
from colspark.compiler.regex import tree
from colspark.compiler.regex.matcher import UNSET
from colspark.compiler.regex.scanner import TRACKS_LAST_GROUP, Found
from colspark.compiler.rules.objects.guessing import is_object, one_of
from colspark.compiler.rules.regex.compiling import Pattern, by_pattern, place_of
from colspark.compiler.rules.text.views import concatenated, length_of, literal_like


@dataclass(frozen=True)
class MatchType(OwnType):
    """Its parts are its pattern's place, the text's two, the last group, and two addresses for each group."""

    # Those that it may be a match of.
    patterns: tuple[Pattern, ...]
    text: Type
    name = "re.Match"
    python_class = re.Match
    is_always_true = True

    @property
    def kinds(self) -> tuple[str, ...]:  # type: ignore[override]
        return ("i64",) * (4 + 2 * max(pattern.groups + 1 for pattern in self.patterns))


@dataclass
class Match:
    """A match of one known pattern."""

    out: Emitter
    pattern: Pattern
    string: Value
    found: Found

    def as_value(self, patterns: tuple[Pattern, ...]) -> Value:
        own = MatchType(patterns, self.string.type)
        parts = [place_of(self.out, self.pattern), *self.string.parts, self.found.last_group]
        parts += [address for span in self.found.spans for address in span]
        return Value(own, parts + [UNSET] * (len(own.kinds) - len(parts)))

    def is_unset(self, group: int) -> Operand:
        if group == 0 or group in tree.certain_groups(tree.tree_of(self.pattern)):
            return FALSE
        return self.out.compare("eq", self.found.spans[group][1], UNSET)

    def between(self, start: Operand, stop: Operand) -> Value:
        return Value(self.string.type, [start, self.out.op("sub", stop, start)])

    def group(self, number: int, default: Value | None = None) -> Value:
        return self.out.pick(
            self.is_unset(number), default or none(), self.between(*self.found.spans[number])
        )

    def group_or_empty(self, number: int) -> Value:
        return self.group(number, Value(self.string.type, [self.string.parts[0], 0]))

    def span(self, group: int) -> Value:
        def indexes() -> Value:
            start, stop = self.found.spans[group]
            first = length_of(self.out, self.between(self.string.parts[0], start))
            last = self.out.add(first, length_of(self.out, self.between(start, stop)))
            return Record([integer(first), integer(last)])

        return self.out.branch(self.is_unset(group), lambda: Record([integer(-1)] * 2), indexes)

    def with_group(self, key: Value | None, action: Callable[[int], Value]) -> Value:
        """Do `action` for the group that has this number or name."""
        out = self.out
        numbers: dict[Any, int] = {n: n for n in range(self.pattern.groups + 1)}
        numbers.update(self.pattern.groupindex)
        if (known := 0 if key is None else out.constant(key)) is not UNKNOWN:
            if known not in numbers:
                raise out.throw(IndexError)
            return action(numbers[known])
        assert key is not None
        keys = [own for own in numbers if isinstance(own, str) == (key.type == STR)]
        return one_of(out, keys, partial(is_object, out, key), lambda own: action(numbers[own]))


# Gives the pieces of a match's replacement.
Expansion = Callable[[Match], list[Value]]


def expansion_of(out: Emitter, pattern: Pattern, template: Value) -> Expansion:
    """A template that is not known before the rows are must have no backslash, or its row steps aside."""
    if (known := out.constant(template)) is not UNKNOWN:
        return _parsed(out, pattern, known)
    backslash = literal_like(out, template, "\\")
    expansions: dict[int, Expansion] = {0: lambda _: [template]}

    def number_of(source: Any) -> Value:
        expansions[len(expansions)] = _parsed(out, pattern, source)
        return integer(len(expansions) - 1)

    sources = [
        source for source in dict.fromkeys(origins.possible(out, template)) if backslash.const in source
    ]
    number = out.branch(
        apply(out, operator.contains, template, backslash).word,
        lambda: one_of(out, sources, partial(is_object, out, template), number_of),
        lambda: integer(0),
    )

    def expand(match: Match) -> list[Value]:
        def whole(own: int) -> Value:
            return concatenated(out, [literal_like(out, template, ""), *expansions[own](match)])

        return [one_of(out, list(expansions), partial(is_object, out, number), whole)]

    return expand


def _parsed(out: Emitter, pattern: Pattern, template: str | bytes) -> Expansion:
    try:
        parsed = _parser.parse_template(template, pattern)
    except (re.error, IndexError) as error:
        raise out.throw(type(error)) from None
    if isinstance(parsed, tuple):
        # Python 3.11 leaves gaps among the literals, and lists the group for each.
        groups, literals = parsed
        parsed = [dict(groups).get(i, literal) for i, literal in enumerate(literals)]
    return lambda match: [
        match.group_or_empty(part) if isinstance(part, int) else out.text(part) for part in parsed
    ]


def _by_match(out: Emitter, value: Value, action: Callable[[Match], Value]) -> Value:
    place, address, size, last_group, *marks = value.parts
    found = Found(list(zip(marks[::2], marks[1::2], strict=True)), last_group)
    string, patterns = Value(value.type.text, [address, size]), value.type.patterns
    if len(patterns) == 1:
        place = place_of(out, *patterns)
    return by_pattern(out, place, patterns, lambda pattern: action(Match(out, pattern, string, found)))


KEY = (INT, STR)


@rule(operator.truth, MatchType)
def _is_true(out: Emitter, _: Value, /) -> Value:
    return boolean(True)


@rule(operator.eq, MatchType, NONE)
@rule(operator.eq, NONE, MatchType)
def _equals_none(out: Emitter, a: Value, b: Value, /) -> Value:
    return boolean(False)


@rule(operator.ne, MatchType, NONE)
@rule(operator.ne, NONE, MatchType)
def _differs_from_none(out: Emitter, a: Value, b: Value, /) -> Value:
    return boolean(True)


@rule(operator.getitem, MatchType, KEY)
def _item(out: Emitter, value: Value, key: Value | None, /) -> Value:
    return _by_match(out, value, lambda match: match.with_group(key, match.group))


@method("group", MatchType, rest=KEY)
def _group(out: Emitter, value: Value, /, *keys: Value) -> Value:
    groups = [_item(out, value, key) for key in keys or [None]]
    return groups[0] if len(groups) == 1 else Record(groups)


@method("groups", MatchType, WHOLE)
def _groups(out: Emitter, value: Value, /, default: Value | None = None) -> Value:
    def groups(match: Match) -> Value:
        return Record([match.group(n + 1, default) for n in range(match.pattern.groups)])

    return _by_match(out, value, groups)


@method("groupdict", MatchType, WHOLE)
def _group_dict(out: Emitter, value: Value, /, default: Value | None = None) -> Value:
    def groups(match: Match) -> Value:
        named = {name: match.group(n, default) for name, n in match.pattern.groupindex.items()}
        return Record(list(named.values()), "dict", tuple(named))

    result = _by_match(out, value, groups)
    return New(out, result) if isinstance(result, Record) else result


@method("span", MatchType, KEY)
def _span(out: Emitter, value: Value, key: Value | None = None, /) -> Any:
    return _by_match(out, value, lambda match: match.with_group(key, match.span))


@method("start", MatchType, KEY)
def _start(out: Emitter, value: Value, key: Value | None = None, /) -> Any:
    return _span(out, value, key).items[0]


@method("end", MatchType, KEY)
def _end(out: Emitter, value: Value, key: Value | None = None, /) -> Any:
    return _span(out, value, key).items[1]


@method("expand", MatchType, (STR, BYTES))
def _expand(out: Emitter, value: Value, /, template: Value) -> Value:
    if template.type != value.type.text:
        raise out.step_aside()

    def expanded(match: Match) -> Value:
        pieces = expansion_of(out, match.pattern, template)(match)
        return concatenated(out, [literal_like(out, template, ""), *pieces])

    return _by_match(out, value, expanded)


@attribute("string", MatchType)
def _string(out: Emitter, value: Value, /) -> Value:
    return _by_match(out, value, lambda match: match.string)


def _last_group(out: Emitter, value: Value, labels: Callable[[Pattern], dict[int, Any]]) -> Value:
    if TRACKS_LAST_GROUP not in out.knowledge.facts:
        raise out.learn(TRACKS_LAST_GROUP)

    def label(match: Match) -> Value:
        each = map(labels(match.pattern).get, range(match.pattern.groups + 1))
        return pick_item(out, tuple(from_constant(out, own) for own in each), match.found.last_group)

    return _by_match(out, value, label)


@attribute("lastindex", MatchType)
def _last_number(out: Emitter, value: Value, /) -> Value:
    return _last_group(out, value, lambda pattern: {n + 1: n + 1 for n in range(pattern.groups)})


@attribute("lastgroup", MatchType)
def _last_name(out: Emitter, value: Value, /) -> Value:
    return _last_group(out, value, lambda pattern: {n: name for name, n in pattern.groupindex.items()})
