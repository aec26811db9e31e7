"""A `deque` within a function. It is a list whose start moves on when its first item is taken."""

from __future__ import annotations

import operator
from collections import deque
from collections.abc import Hashable
from dataclasses import dataclass

from colspark.columns.shapes import INT, NONE
from colspark.compiler.emit import lasting, sequences
from colspark.compiler.emit.dispatch import apply, call_method
from colspark.compiler.emit.emitter import Emitter
from colspark.compiler.emit.iteration import Cursor, for_each, gather, indexed
from colspark.compiler.emit.patterns import ANY, WHOLE
from colspark.compiler.emit.rule_table import method, rule
from colspark.compiler.ir.operands import Operand
from colspark.compiler.model.values import INT_MAX, MadeType, Value, integer, none

# `appendleft` moves every item, where CPython moves none, so a longer deque is left to that.
MAX_MOVED_ITEMS = 256
# The words of a deque: its list, its greatest length, and how often it has changed its length.
_LIST, _MOST, _CHANGES, _BYTES = 0, 8, 16, 24


@dataclass(frozen=True)
class Deque(MadeType):
    site: Hashable
    kinds = ("i64",)
    name = "deque"

    @property
    def python_class(self) -> type:
        return deque


def _word(out: Emitter, value: Value, at: int) -> Operand:
    return out.load("i64", out.add(value.word, at))


def _items(out: Emitter, value: Value) -> Value:
    return Value(sequences.ScratchList(value.type.site), [_word(out, value, _LIST)])


def _resized(out: Emitter, value: Value) -> Value:
    """Its list, whose length is about to change."""
    out.store("i64", out.add(value.word, _CHANGES), out.add(_word(out, value, _CHANGES), 1))
    sequences.changeable(out, items := _items(out, value))
    return items


def _is_too_long(out: Emitter, value: Value, items: Value) -> Operand:
    return out.compare("sgt", items.type.length(out, items), _word(out, value, _MOST))


@rule(deque, ANY, (INT, NONE))
def _new(out: Emitter, iterable: Value | None = None, maxlen: Value | None = None) -> Value:
    most = INT_MAX if maxlen is None or maxlen.type == NONE else maxlen.word
    out.raise_if(out.compare("slt", most, 0), ValueError)
    items = sequences.new_list(out)
    own = Deque(items.type.site)
    value = Value(own, [lasting.allocate(out, own, _BYTES)])
    for at, word in ((_LIST, items.word), (_MOST, most), (_CHANGES, 0)):
        out.store("i64", out.add(value.word, at), word)
    if iterable is not None:
        _extend(out, value, iterable)
    return value


@method("append", Deque, WHOLE)
def _append(out: Emitter, value: Value, item: Value, /) -> Value:
    items = _resized(out, value)
    items.type.append(out, items, item)
    with out.when(_is_too_long(out, value, items)):
        items.type.drop_first(out, items)
    return none()


@method("appendleft", Deque, WHOLE)
def _append_left(out: Emitter, value: Value, item: Value, /) -> Value:
    items = _resized(out, value)
    out.step_aside_if(out.compare("sgt", items.type.length(out, items), MAX_MOVED_ITEMS))
    call_method(out, items, "insert", integer(0), item)
    with out.when(_is_too_long(out, value, items)):
        call_method(out, items, "pop")
    return none()


@method("extend", Deque, ANY)
def _extend(out: Emitter, value: Value, source: Value, /) -> Value:
    # One that is extended by itself takes only the items that it had.
    more = gather(out, source) if source.type == value.type else source
    for_each(out, more, lambda item: _append(out, value, item))
    return none()


@method("pop", Deque)
def _pop(out: Emitter, value: Value, /) -> Value:
    out.raise_if(out.negate(_truth(out, value).word), IndexError)
    return call_method(out, _resized(out, value), "pop")


@method("popleft", Deque)
def _pop_left(out: Emitter, value: Value, /) -> Value:
    first, items = _item(out, value, integer(0)), _resized(out, value)
    items.type.drop_first(out, items)
    return first


@method("clear", Deque)
def _clear(out: Emitter, value: Value, /) -> Value:
    return call_method(out, _resized(out, value), "clear")


@rule("items", Deque)
def _iterate(out: Emitter, value: Value, /) -> Cursor:
    items, changes = _items(out, value), _word(out, value, _CHANGES)

    def length() -> Operand:
        out.step_aside_if(out.compare("ne", _word(out, value, _CHANGES), changes))
        return items.type.length(out, items)

    return indexed(out, length, lambda index: items.type.item(out, items, index))


@rule(len, Deque)
def _length(out: Emitter, value: Value, /) -> Value:
    return apply(out, len, _items(out, value))


@rule(operator.truth, Deque)
def _truth(out: Emitter, value: Value, /) -> Value:
    return apply(out, operator.truth, _items(out, value))


@rule(operator.getitem, Deque, INT)
def _item(out: Emitter, value: Value, index: Value, /) -> Value:
    return apply(out, operator.getitem, _items(out, value), index)


@rule(operator.contains, Deque, ANY)
def _contains(out: Emitter, value: Value, item: Value, /) -> Value:
    return apply(out, operator.contains, _items(out, value), item)


@method("count", Deque, ANY)
def _count(out: Emitter, value: Value, item: Value, /) -> Value:
    return call_method(out, _items(out, value), "count", item)
