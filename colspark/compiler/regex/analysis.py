"""What can be told of a pattern without any text. It spares the matcher attempts that cannot succeed."""

from __future__ import annotations

from functools import reduce
from operator import or_

from colspark.compiler.regex.characters import EVERY, single
from colspark.compiler.regex.tree import (
    Alternatives,
    Atomic,
    Boundary,
    CharacterRun,
    End,
    Greed,
    Group,
    Literal,
    Lookaround,
    Loop,
    Node,
    Nodes,
    One,
    Reference,
    Start,
    walk,
)


def next_characters(nodes: Nodes, following: int) -> int:
    """Those that may come next where the nodes match, if only the `following` ones may come after them."""
    for node in reversed(nodes):
        following = _next_characters(node, following)
    return following


def _next_characters(node: Node, following: int) -> int:
    match node:
        case Literal():
            return node.first
        case One():
            return node.characters.possible
        case CharacterRun():
            return node.characters.possible | (0 if node.least else following)
        case Loop():
            return next_characters(node.body, following) | (0 if node.least else following)
        case Group() | Atomic() | Alternatives():
            return reduce(or_, (next_characters(part, following) for part in node.parts))
        case End():
            return following & single(ord("\n")) if node.allows_line_feed else 0
        case Reference():
            return EVERY
    return following


def may_be_empty(nodes: Nodes) -> bool:
    return all(map(_may_be_empty, nodes))


def _may_be_empty(node: Node) -> bool:
    match node:
        case Literal() | One():
            return False
        case CharacterRun():
            return not node.least
        case Loop(least=0):
            return True
        case Loop() | Group() | Atomic() | Alternatives():
            return any(map(may_be_empty, node.parts))
    return True


def are_exclusive(options: tuple[Nodes, ...]) -> bool:
    """Whether the next character rules out all of them but one."""
    seen = 0
    for option in options:
        first = next_characters(option, 0)
        if seen & first or may_be_empty(option):
            return False
        seen |= first
    return True


def first_node(nodes: Nodes) -> Node | None:
    while nodes and isinstance(nodes[0], Group):
        nodes = nodes[0].body
    return nodes[0] if nodes else None


def is_anchored(nodes: Nodes) -> bool:
    """Whether it matches only at the start of the text."""
    first = first_node(nodes)
    if isinstance(first, Alternatives):
        return all(map(is_anchored, first.options))
    return isinstance(first, Start) and not first.of_any_line


def leading_run(nodes: Nodes) -> CharacterRun | None:
    """The run that a pattern begins with, if a search that fails at its start would fail all along it."""
    first = first_node(nodes)
    if not isinstance(first, CharacterRun) or first.most is not None or first.greed is Greed.LAZY:
        return None
    has_references = any(isinstance(node, Reference) for node in walk(nodes))
    return None if has_references or may_be_empty(nodes) else first


def first_node_with_width(nodes: Nodes) -> Node | None:
    """As `first_node`, past those that only look at the text."""
    return first_node(tuple(node for node in nodes if not isinstance(node, Boundary | Lookaround | Start)))
