"""Picks the bytes that a search looks for, so that the matcher is tried only near them.

`(\\w+)@(\\w+)` is found soonest by its `@`, and `(?i)error` by three letters in a row.
"""

from __future__ import annotations

import math
import string
from dataclasses import dataclass
from functools import lru_cache, reduce
from operator import or_

from colspark.compiler.regex import tree
from colspark.compiler.regex.analysis import may_be_empty, next_characters
from colspark.compiler.regex.characters import (
    ALL_BYTES,
    ASCII,
    BEYOND,
    INNER_BYTES,
    first_bytes,
    ranges_of,
)
from colspark.compiler.regex.tree import Nodes

# For each of the next few bytes, the set that it is in if the text goes on so far.
Outlook = tuple[int, ...]

_DEPTH = 4
_ANYTHING: Outlook = (ALL_BYTES,) * _DEPTH
# Each test, and each range of bytes in one, costs time for every byte of the text.
_MAX_TESTS, _MAX_RANGES = 3, 12
# A later test that more bytes than this pass is not worth making.
_COMMON = 0.4
# A landmark that is further into the pattern has to be this many times rarer, as the search must walk back.
_GAIN = 4
_MAX_PLACES = 12

# Rough shares of each byte in logs and prose.
_SHARES = dict.fromkeys(range(256), 0.0001)
_SHARES |= dict.fromkeys((string.punctuation + string.ascii_uppercase).encode(), 0.004)
_SHARES |= dict.fromkeys((string.ascii_lowercase + string.digits).encode(), 0.018) | {ord(" "): 0.1}


@dataclass(frozen=True)
class Landmark:
    """A place in every match."""

    # The set of the byte at each of some distances from it, which may be -1. Zero is among them.
    tests: dict[int, int]
    # The bytes that a match may have before it.
    before: int

    @property
    def share(self) -> float:
        return math.prod(map(_share, self.tests.values()))


@lru_cache(maxsize=256)
def landmark_of(nodes: Nodes, is_text: bool) -> Landmark:
    """For a pattern that cannot match an empty text."""
    nodes, before, best = _ungrouped(nodes), 0, None
    for place, node in enumerate(nodes[:_MAX_PLACES]):
        if may_be_empty(nodes[place:]):
            break
        tests = dict(enumerate(_outlook(nodes[place:], _ANYTHING, is_text)))
        tests[0] &= ~INNER_BYTES if is_text else ALL_BYTES
        tests[-1] = _previous(nodes[place:], is_text)
        own = Landmark(_rarest(tests), before)
        if best is None or own.share * _GAIN < best.share:
            best = own
        if not isinstance(node, tree.Lookaround):
            before |= _consumed((node,), is_text)
    assert best is not None
    return best


def _ungrouped(nodes: Nodes) -> Nodes:
    return tuple(
        n for node in nodes for n in (_ungrouped(node.body) if isinstance(node, tree.Group) else [node])
    )


def _share(byte_set: int) -> float:
    return sum(share for byte, share in _SHARES.items() if byte_set >> byte & 1)


def _rarest(tests: dict[int, int]) -> dict[int, int]:
    first = _in_few_ranges(tests.pop(0))
    others = {distance: _in_few_ranges(own) for distance, own in tests.items() if own != ALL_BYTES}
    ranked = sorted((_share(own), distance) for distance, own in others.items())
    useful = [distance for share, distance in ranked if share < _COMMON]
    return {0: first} | {distance: others[distance] for distance in useful[: _MAX_TESTS - 1]}


def _in_few_ranges(byte_set: int) -> int:
    """The set, with the narrowest gaps within ASCII filled."""
    gaps = [(count, low) for low, count in ranges_of(ALL_BYTES ^ byte_set) if low + count <= 0x80]
    for count, low in sorted(gaps, reverse=True)[_MAX_RANGES:]:
        byte_set |= (1 << count) - 1 << low
    return byte_set


def _outlook(nodes: Nodes, following: Outlook, is_text: bool) -> Outlook:
    for node in reversed(nodes):
        match node:
            case tree.Literal():
                following = (*(1 << byte for byte in node.data[:_DEPTH]), *following)[:_DEPTH]
            case tree.One():
                following = _after_one(node.characters.possible, following, is_text)
            case tree.CharacterRun() | tree.Loop():
                following = _repeated(node, following, is_text)
            case tree.Group() | tree.Atomic() | tree.Alternatives():
                following = _either(*(_outlook(part, following, is_text) for part in node.parts))
            case tree.Reference():
                following = _ANYTHING
    return following


def _either(*outlooks: Outlook) -> Outlook:
    return tuple(reduce(or_, sets) for sets in zip(*outlooks, strict=True))


def _after_one(members: int, following: Outlook, is_text: bool) -> Outlook:
    first = first_bytes(members, is_text)
    widths = (1, 2, 3, 4) if is_text and members > ASCII else (1,)
    return _either(*((first, *[INNER_BYTES] * (width - 1), *following)[:_DEPTH] for width in widths))


def _repeated(node: tree.CharacterRun | tree.Loop, following: Outlook, is_text: bool) -> Outlook:
    if isinstance(node, tree.Loop):
        # What follows a round is left open, as working it out for loops within loops would take long.
        some = _outlook(node.body, _ANYTHING, is_text)
        return some if node.least else _either(some, following)
    optional = _DEPTH if node.most is None else min(node.most - node.least, _DEPTH)
    for _ in range(optional):
        following = _either(following, _after_one(node.characters.possible, following, is_text))
    for _ in range(min(node.least, _DEPTH)):
        following = _after_one(node.characters.possible, following, is_text)
    return following


def _previous(nodes: Nodes, is_text: bool) -> int:
    """The set of the byte before where the nodes match, if there is one."""
    match nodes[0]:
        case tree.Start():
            return 1 << ord("\n")
        case tree.Lookaround(behind=1, is_negated=False, body=(tree.Literal() | tree.One(),) as body):
            return _consumed(body, is_text)
        case tree.Boundary(is_negated=False, word=word):
            first = next_characters(nodes, 0)
            if first == word.possible or not first & (~word.members | BEYOND):
                return ALL_BYTES ^ word.members & ASCII
    return ALL_BYTES


def _consumed(nodes: Nodes, is_text: bool) -> int:
    """The bytes that they may take. If one is of a character that is not ASCII, all such are included."""
    found = 0
    for node in tree.walk(nodes):
        match node:
            case tree.Literal():
                found |= sum({1 << byte for byte in node.data})
            case tree.One() | tree.CharacterRun():
                found |= first_bytes(node.characters.possible, is_text)
            case tree.Reference():
                return ALL_BYTES
    return found | ALL_BYTES ^ ASCII if is_text and found > ASCII else found
