"""A pattern as a tree with its flags applied, made from the tree that `re` parses."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, auto
from functools import lru_cache
from re import _compiler, _parser  # type: ignore[attr-defined]
from re import _constants as sre  # type: ignore[attr-defined]
from typing import Any

from colspark.compiler.refusals import Unsupported
from colspark.compiler.regex.characters import BEYOND, EVERY, Characters, characters_of, single


class Node:
    """Each knows the sequences of nodes within it."""

    @property
    def parts(self) -> tuple[Nodes, ...]:
        return ()


# Nodes that match one after another.
Nodes = tuple[Node, ...]


@dataclass(frozen=True, eq=False)
class Enclosing(Node):
    body: Nodes

    @property
    def parts(self) -> tuple[Nodes, ...]:
        return (self.body,)


@dataclass(frozen=True, eq=False)
class Literal(Node):
    data: bytes
    # The set of its first character.
    first: int


@dataclass(frozen=True, eq=False)
class One(Node):
    characters: Characters


class Greed(Enum):
    GREEDY = auto()
    LAZY = auto()
    POSSESSIVE = auto()


@dataclass(frozen=True, eq=False)
class CharacterRun(Node):
    """A repeat of one character. `most` is None if there is no limit."""

    characters: Characters
    least: int
    most: int | None
    greed: Greed


@dataclass(frozen=True, eq=False)
class Loop(Enclosing):
    """Any other repeat."""

    least: int
    most: int | None
    is_lazy: bool


@dataclass(frozen=True, eq=False)
class Alternatives(Node):
    options: tuple[Nodes, ...]

    @property
    def parts(self) -> tuple[Nodes, ...]:
        return self.options


@dataclass(frozen=True, eq=False)
class Conditional(Alternatives):
    """The first option if the group has matched, and otherwise the second."""

    group: int


@dataclass(frozen=True, eq=False)
class Group(Enclosing):
    number: int


@dataclass(frozen=True, eq=False)
class Atomic(Enclosing):
    pass


@dataclass(frozen=True, eq=False)
class Lookaround(Enclosing):
    # How many characters before the position the body starts.
    behind: int
    is_negated: bool


@dataclass(frozen=True, eq=False)
class Start(Node):
    of_any_line: bool


@dataclass(frozen=True, eq=False)
class End(Node):
    """`\\Z` allows no line feed after it, `$` one that ends the text, and with `re.MULTILINE`, any."""

    allows_line_feed: bool
    of_any_line: bool


@dataclass(frozen=True, eq=False)
class Boundary(Node):
    word: Characters
    is_negated: bool


@dataclass(frozen=True, eq=False)
class Reference(Node):
    group: int
    flags: int


def walk(nodes: Nodes) -> Iterator[Node]:
    for node in nodes:
        yield node
        for part in node.parts:
            yield from walk(part)


def groups_in(nodes: Nodes) -> set[int]:
    return {node.number for node in walk(nodes) if isinstance(node, Group)}


def certain_groups(nodes: Nodes) -> set[int]:
    """Those that take part in every match."""
    found = {node.number for node in nodes if isinstance(node, Group)}
    for node in nodes:
        match node:
            case Loop(least=0) | Lookaround(is_negated=True):
                pass
            case Enclosing(body=body):
                found |= certain_groups(body)
    return found


@lru_cache(maxsize=256)
def tree_of(pattern: re.Pattern[Any]) -> Nodes:
    parsed = _parser.parse(pattern.pattern, pattern.flags)
    _check_first_item(parsed)
    return _Reader(isinstance(pattern.pattern, str)).read(parsed, pattern.flags)


def _check_first_item(items: Any) -> None:
    """`re.search` looks for a class that begins a pattern by the flags of the whole, and so skips matches."""
    while len(items) and items[0][0] is sre.SUBPATTERN:
        _, added, _, items = items[0][1]
        if added & (re.ASCII | re.UNICODE):
            raise Unsupported("a pattern that begins with `(?a:` or `(?u:`", "one with `re.ASCII` does")


_SINGLE = (sre.LITERAL, sre.NOT_LITERAL, sre.ANY, sre.IN)
_GREEDS = {sre.MAX_REPEAT: Greed.GREEDY, sre.MIN_REPEAT: Greed.LAZY, sre.POSSESSIVE_REPEAT: Greed.POSSESSIVE}


class _Reader:
    def __init__(self, is_text: bool) -> None:
        self._is_text = is_text
        self._closed_groups: set[int] = set()

    def read(self, items: Any, flags: int) -> Nodes:
        if flags & re.LOCALE:
            raise Unsupported("a pattern with `re.LOCALE`", "one with any other flags does")
        nodes: list[Node] = []
        for operation, argument in items:
            for node in self._item(operation, argument, flags):
                if isinstance(node, Literal) and nodes and isinstance(before := nodes[-1], Literal):
                    nodes[-1] = Literal(before.data + node.data, before.first)
                else:
                    nodes.append(node)
        return tuple(nodes)

    def _item(self, operation: Any, argument: Any, flags: int) -> Nodes:
        if operation in _SINGLE:
            return (self._single(operation, argument, flags),)
        if operation in _GREEDS:
            return self._repeat(argument, _GREEDS[operation], flags)
        match operation:
            case sre.SUBPATTERN:
                number, added, removed, items = argument
                body = self.read(items, _compiler._combine_flags(flags, added, removed))
                self._closed_groups.add(number)
                return (Group(body, number),) if number else body
            case sre.BRANCH:
                return self._alternatives([list(option) for option in argument[1]], flags)
            case sre.ATOMIC_GROUP:
                return (Atomic(self.read(argument, flags)),)
            case sre.ASSERT | sre.ASSERT_NOT:
                direction, items = argument
                behind = items.getwidth()[0] if direction < 0 else 0
                return (Lookaround(self.read(items, flags), behind, operation is sre.ASSERT_NOT),)
            case sre.AT:
                return (self._anchor(argument, flags),)
            case sre.GROUPREF:
                return (Reference(argument, flags),)
            case sre.GROUPREF_EXISTS:
                return (self._conditional(argument, flags),)
            case sre.FAILURE:
                return (One(Characters(0)),)
        raise Unsupported("a pattern with syntax that Python 3.15 lacks", "any other does")

    def _characters(self, operation: Any, argument: Any, flags: int) -> Characters:
        hashable = tuple(argument) if operation is sre.IN else argument
        return characters_of(operation, hashable, flags & (re.I | re.S | re.U | re.A), self._is_text)

    def _single(self, operation: Any, argument: Any, flags: int) -> Node:
        has_no_case = operation is sre.LITERAL and argument < 0x80 and not chr(argument).isalpha()
        if has_no_case or (operation is sre.LITERAL and not flags & re.IGNORECASE):
            data = chr(argument).encode("utf-8" if self._is_text else "latin-1", "surrogatepass")
            return Literal(data, single(argument))
        return One(self._characters(operation, argument, flags))

    def _repeat(self, argument: Any, greed: Greed, flags: int) -> Nodes:
        least, limit, items = argument
        most = None if limit == sre.MAXREPEAT else limit
        if len(items) == 1 and items[0][0] in _SINGLE:
            return (CharacterRun(self._characters(items[0][0], items[0][1], flags), least, most, greed),)
        body = self.read(items, flags)
        if greed is Greed.POSSESSIVE:
            _check_possessive(body)
            # `re` does not go back into one round even when the next, which it needs, fails.
            return (Atomic((Loop((Atomic(body),), least, most, is_lazy=False),)),)
        if (least, most) == (0, 1):
            return (Alternatives(((), body) if greed is Greed.LAZY else (body, ())),)
        return (Loop(body, least, most, greed is Greed.LAZY),)

    def _alternatives(self, options: list[list[Any]], flags: int) -> Nodes:
        """Words that begin alike share their first letter, so that a long list of them is tried as a trie."""
        families: list[tuple[int, list[list[Any]]]] = []
        for option in options:
            is_word = option and option[0][0] is sre.LITERAL
            first = self._characters(sre.LITERAL, option[0][1], flags).possible if is_word else EVERY
            # An option may go before those that cannot match where it does.
            rival = next((family for family in reversed(families) if family[0] & first), None)
            if rival and rival[0] == first and first < BEYOND:
                rival[1].append(option)
            else:
                families.append((first, [option]))
        joined = [
            [own[0][0], (sre.BRANCH, (None, [option[1:] for option in own]))] if len(own) > 1 else own[0]
            for _, own in families
        ]
        if len(joined) == 1:
            return self.read(joined[0], flags)
        return (Alternatives(tuple(self.read(option, flags) for option in joined)),)

    def _anchor(self, place: Any, flags: int) -> Node:
        is_multiline = bool(flags & re.MULTILINE)
        match place:
            case sre.AT_BEGINNING | sre.AT_BEGINNING_STRING:
                return Start(is_multiline and place is sre.AT_BEGINNING)
            case sre.AT_END | sre.AT_END_STRING:
                return End(place is sre.AT_END, is_multiline and place is sre.AT_END)
        word = self._characters(sre.IN, [(sre.CATEGORY, sre.CATEGORY_WORD)], flags & ~re.IGNORECASE)
        return Boundary(word, place is sre.AT_NON_BOUNDARY)

    def _conditional(self, argument: Any, flags: int) -> Node:
        group, yes, no = argument
        if group not in self._closed_groups:
            # There `re` may see the marks of an attempt that failed.
            raise Unsupported("a condition on a group that has not ended yet", "one on an earlier group does")
        return Conditional((self.read(yes, flags), self.read(no or (), flags)), group)


def _check_possessive(body: Nodes) -> None:
    """Older versions of `re` keep the position, or the groups, of a round that failed."""
    has_optional_groups = groups_in(body) != certain_groups(body)
    if sys.version_info < ((3, 13, 1) if has_optional_groups else (3, 11, 5)):
        raise Unsupported(
            "this possessive repeat of a group, which this version of Python gets wrong",
            "an atomic group, `(?>...)`, does",
        )
