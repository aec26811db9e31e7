"""What a `Counter` does beyond any dict."""

from __future__ import annotations

import heapq
import operator
from collections import Counter
from collections.abc import Iterator
from typing import Any

from colspark.columns.shapes import FLOAT, INT, NONE
from colspark.compiler.emit.dispatch import apply, call_method, truth
from colspark.compiler.emit.emitter import Emitter
from colspark.compiler.emit.hashed import HashTable, ScratchHashed, new_hashed
from colspark.compiler.emit.iteration import for_each
from colspark.compiler.emit.patterns import ANY, host
from colspark.compiler.emit.rule_table import Priority, method, rule
from colspark.compiler.ir.operands import Operand
from colspark.compiler.model.values import Value, describe, integer, none, options_of
from colspark.compiler.python.functions import inline
from colspark.compiler.refusals import Unsupported
from colspark.compiler.rules.containers.dicts import copy_of, each_item, is_mapping
from colspark.compiler.rules.containers.hashed import changeable, expected_items, hashed
from colspark_kernels.containers import IS_POSITIVE

OWN = hashed(Counter)
COUNTER = (OWN, host(Counter))


def _tally(out: Emitter, table: HashTable, source: Value, function: Any) -> None:
    """Add or subtract the counts of a dict, or one for each item of anything else."""

    def count(key: Value, amount: Value) -> None:
        def change(entry: Operand) -> Value:
            table.set_value(entry, total := apply(out, function, table.value_at(entry), amount))
            return total

        def first(amount: Value) -> Value:
            if amount.type not in (INT, FLOAT):
                raise Unsupported(f"a `Counter` of {describe(amount.type)}", "one of `int` or `float` does")
            if amount.type == FLOAT:
                # Whether -0.0 is added to zero depends on whether the Counter was empty.
                out.step_aside_if(out.negate(truth(out, amount)))
            return apply(out, function, integer(0), amount)

        table.find_or_add(key, change, lambda: out.cases(amount, first))

    if is_mapping(source):
        each_item(out, source, count)
    elif source.type != NONE:
        for_each(out, source, lambda item: count(item, integer(1)))


@rule(Counter, ANY)
def _new(out: Emitter, source: Value | None = None, /) -> Value:
    if source is not None and is_mapping(source):
        return copy_of(out, source, Counter)
    table = HashTable(out, new_hashed(out, Counter, expected=expected_items(out, source)))
    _tally(out, table, source or none(), operator.add)
    return table.value


@method("update", OWN, ANY)
def _update(out: Emitter, value: Value, source: Value, /) -> Value:
    _tally(out, changeable(out, value), source, operator.add)
    return none()


@method("subtract", OWN, ANY)
def _subtract(out: Emitter, value: Value, source: Value, /) -> Value:
    _tally(out, changeable(out, value), source, operator.sub)
    return none()


def _is_positive(out: Emitter, count: Value) -> Operand:
    if not set(options_of(count.type)) <= {INT, FLOAT}:
        raise Unsupported(f"a `Counter` of {describe(count.type)}", "one of `int` or `float` does")
    return truth(out, apply(out, operator.gt, count, integer(0)))


def _add_counts(out: Emitter, table: HashTable, other: Value, was_positive: Operand) -> Value:
    """Only counts that end up positive stay. While all are, adding takes no time for the keys it leaves."""
    is_positive = out.variable(out.compare("ne", was_positive, 0), "i1")

    def check(_: Value, amount: Value) -> None:
        out.set(is_positive, out.both(out.get(is_positive), _is_positive(out, amount)))

    each_item(out, other, check)
    _tally(out, table, other, operator.add)
    with out.when(out.negate(out.get(is_positive))):
        table.keep(lambda entry: _is_positive(out, table.value_at(entry)))
    table.set_word(IS_POSITIVE, 1)
    return table.value


@rule(operator.add, COUNTER, COUNTER)
def _sum(out: Emitter, a: Value, b: Value, /) -> Value:
    table = HashTable(out, copy_of(out, a, Counter))
    return _add_counts(out, table, b, table.word(IS_POSITIVE))


@rule(operator.iadd, OWN, COUNTER)
def _add_in_place(out: Emitter, a: Value, b: Value, /) -> Value:
    was_positive = HashTable(out, a).word(IS_POSITIVE) if isinstance(a.type, ScratchHashed) else 0
    return _add_counts(out, changeable(out, a), b, was_positive)


def _difference(a: Counter[Any], b: Counter[Any]) -> Counter[Any]:
    result: Counter[Any] = Counter()
    for key, count in a.items():
        if (left := count - b[key]) > 0:
            result[key] = left
    for key, count in b.items():
        if key not in a and count < 0:
            result[key] = 0 - count
    return result


def _larger(a: Counter[Any], b: Counter[Any]) -> Counter[Any]:
    result: Counter[Any] = Counter()
    for key, count in a.items():
        if (most := max(count, b[key])) > 0:
            result[key] = most
    for key, count in b.items():
        if key not in a and count > 0:
            result[key] = count
    return result


def _smaller(a: Counter[Any], b: Counter[Any]) -> Counter[Any]:
    result: Counter[Any] = Counter()
    for key, count in a.items():
        if (least := count if count < b[key] else b[key]) > 0:
            result[key] = least
    return result


def _are_equal(a: Counter[Any], b: Counter[Any]) -> bool:
    return all(count == b[key] for key, count in a.items()) and all(a[k] == n for k, n in b.items())


def _define_operator(function: Any, recipe: Any) -> None:
    @rule(function, COUNTER, COUNTER, priority=Priority.SPECIAL)
    def write(out: Emitter, a: Value, b: Value, /) -> Value:
        return inline(out, recipe, a, b)


_define_operator(operator.sub, _difference)
_define_operator(operator.or_, _larger)
_define_operator(operator.and_, _smaller)
_define_operator(operator.eq, _are_equal)


@method("total", COUNTER)
def _total(out: Emitter, value: Value, /) -> Value:
    return apply(out, sum, call_method(out, value, "values"))


def _by_count(counter: Counter[Any]) -> list[Any]:
    return sorted(counter.items(), key=lambda pair: pair[1], reverse=True)


def _first_by_count(counter: Counter[Any], n: int) -> list[Any]:
    return heapq.nlargest(n, counter.items(), key=lambda pair: pair[1])


@method("most_common", COUNTER, (INT, NONE))
def _most_common(out: Emitter, value: Value, /, n: Value | None = None) -> Value:
    if n is None or n.type == NONE:
        return inline(out, _by_count, value)
    return inline(out, _first_by_count, value, n)


def _repeated(counter: Counter[Any]) -> Iterator[Any]:
    for key, count in counter.items():
        for _ in range(count):
            yield key


@method("elements", COUNTER)
def _elements(out: Emitter, value: Value, /) -> Value:
    return inline(out, _repeated, value)
