"""`str.translate`, by a captured table or one that `str.maketrans` makes on the spot."""

from __future__ import annotations

import operator
from collections.abc import Callable

from colspark.columns.shapes import INT, NONE, STR
from colspark.compiler.emit import sequences
from colspark.compiler.emit.dispatch import apply, call_method, truth
from colspark.compiler.emit.emitter import Emitter
from colspark.compiler.emit.iteration import for_each
from colspark.compiler.emit.patterns import host, the_class
from colspark.compiler.emit.rule_table import method
from colspark.compiler.model.values import CompileTimeType, Value, none


class Translation(Value):
    """The arguments of `str.maketrans`, which are searched in place of a table."""

    def __init__(self, old: Value, new: Value, dropped: Value) -> None:
        super().__init__(CompileTimeType("a translation table"))
        self.old, self.new, self.dropped = old, new, dropped


@method("maketrans", the_class(str), STR, STR, STR)
def _make_table(out: Emitter, _: Value, old: Value, new: Value, dropped: Value | None = None, /) -> Value:
    out.raise_if(truth(out, apply(out, operator.ne, apply(out, len, old), apply(out, len, new))), ValueError)
    return Translation(old, new, dropped or out.text(""))


@method("translate", STR, Translation)
def _by_search(out: Emitter, s: Value, table: Translation, /) -> Value:
    def replaced(character: Value) -> Value:
        place = call_method(out, table.old, "rfind", character)
        return out.branch(
            out.compare("slt", place.word, 0),
            lambda: character,
            lambda: apply(out, operator.getitem, table.new, place),
        )

    def look_up(character: Value) -> Value:
        is_dropped = truth(out, apply(out, operator.contains, table.dropped, character))
        return out.branch(is_dropped, none, lambda: replaced(character))

    return _translated(out, s, look_up)


@method("translate", STR, host(dict))
def _by_dict(out: Emitter, s: Value, table: Value, /) -> Value:
    return _translated(out, s, lambda c: call_method(out, table, "get", apply(out, ord, c), c))


def _translated(out: Emitter, s: Value, look_up: Callable[[Value], Value]) -> Value:
    """`look_up` gives a character's replacement: a string, a code point, or None."""
    pieces = sequences.new_list(out)

    def add(found: Value) -> Value:
        if found.type != NONE:
            pieces.type.append(out, pieces, apply(out, chr, found) if found.type == INT else found)
        return none()

    for_each(out, s, lambda character: out.cases(look_up(character), add))
    return call_method(out, out.text(""), "join", pieces)
