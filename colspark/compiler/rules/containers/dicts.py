"""Dicts whose keys vary, and `defaultdict`s. `records.py` has the dicts whose keys are constant strings."""

from __future__ import annotations

import operator
from collections import Counter, OrderedDict, defaultdict
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any

from colspark.columns.shapes import NONE, STR
from colspark.columns.types.hashed import FACTORIES
from colspark.compiler.emit import displays, keys, new_containers, reuse
from colspark.compiler.emit.dispatch import apply, call, call_method, truth
from colspark.compiler.emit.emitter import Emitter
from colspark.compiler.emit.hashed import HashTable, ScratchHashed, items_in, new_hashed
from colspark.compiler.emit.iteration import NO_DISPLAYS, Adapter, cursor_of, for_each, unpack
from colspark.compiler.emit.parsed_json import JsonDict
from colspark.compiler.emit.patterns import ANY, WHOLE, HostType, Predicate, record, the_class
from colspark.compiler.emit.rule_table import Priority, method, rule
from colspark.compiler.ir.operands import FALSE, TRUE, Operand
from colspark.compiler.model.values import HashedType, OwnType, Record, Value, boolean, describe, none
from colspark.compiler.python import objects
from colspark.compiler.python.functions import CapturedCell, Function, inline
from colspark.compiler.refusals import Unsupported
from colspark.compiler.rules.containers import lookups
from colspark.compiler.rules.containers.hashed import (
    changeable,
    expected_items,
    find_entry,
    hashed,
    look_up,
    missing_key,
)
from colspark.compiler.rules.containers.records import same_item

TABLE = hashed(dict, Counter, defaultdict, OrderedDict)
VARYING = (TABLE, record("pairs"))
# Those that may turn out to be changeable, and all that can be read.
OWN = (VARYING, record("dict"))
MAPPING = (OWN, lookups.DICT, JsonDict)
_PLAIN = (hashed(dict), record("pairs", "dict"))
_UNCOUNTED = (hashed(dict, defaultdict, OrderedDict), record("pairs", "dict"))


@dataclass(frozen=True)
class DictView(OwnType):
    """It has the parts of its dict."""

    of: HashedType
    # "keys", "values" or "items".
    part: str
    kind = "view"
    name = "a view of a `dict`"

    @property
    def kinds(self) -> tuple[str, ...]:  # type: ignore[override]
        return self.of.kinds


KEYS = Predicate(
    ("a `dict`'s keys",), lambda value: isinstance(value.type, DictView) and value.type.part == "keys"
)


def is_mapping(value: Value) -> bool:
    is_known = isinstance(value.type, HashedType | HostType | JsonDict) or isinstance(value, Record)
    return is_known and issubclass(value.type.python_class, dict)


def each_item(out: Emitter, source: Value, body: Callable[[Value, Value], object]) -> None:
    """Write a loop over the keys and values of a dict, or of an iterable of pairs."""
    if isinstance(source, Record) and source.type.kind == "series":
        raise Unsupported("a `dict` of a `Series`", "one of a `dict` or of pairs does")
    if isinstance(source.type, HostType) and not is_mapping(source) and hasattr(source.type.object, "keys"):
        raise Unsupported(f"a `dict` of {describe(source.type)}", "one of a `dict` or of pairs does")
    pairs = call_method(out, source, "items") if is_mapping(source) else source
    for_each(out, pairs, lambda pair: body(*unpack(out, pair, 2)))


def copy_of(out: Emitter, source: Value, cls: type, factory: Hashable = None) -> Value:
    is_alike = isinstance(source.type, ScratchHashed) and (source.type.cls, source.type.factory) == (
        cls,
        factory,
    )
    if is_alike and (taken := reuse.taken_over(out, source)):
        return taken
    table = HashTable(out, new_hashed(out, cls, factory, expected_items(out, source)))
    each_item(out, source, table.put)
    return table.value


def _with_fields(out: Emitter, value: Value, fields: dict[str, Value]) -> Value:
    for name, field in fields.items():
        HashTable(out, value).put(out.text(name), field)
    return value


# Making them


@rule("dict display", ANY, ANY)
def _display(out: Emitter, given: Record, values: Record) -> Value:
    keys.check_key(given.type)
    pairs = list(zip(given.items, values.items, strict=True))
    if NO_DISPLAYS in out.knowledge.facts:
        return displays.dict_of_pairs(out, pairs)
    return new_containers.made(out, Record(list(map(Record, pairs)), "pairs"))


@rule(dict, ANY, rest=WHOLE, priority=Priority.WIDE)
def _new(out: Emitter, source: Value, /, **fields: Value) -> Value:
    return _with_fields(out, copy_of(out, source, dict), fields)


@rule(OrderedDict, ANY)
def _new_ordered(out: Emitter, source: Value | None = None, /) -> Value:
    return copy_of(out, source or Record(()), OrderedDict)


@rule(defaultdict, ANY, ANY)
def _new_with_default(out: Emitter, factory: Value | None = None, source: Value | None = None, /) -> Value:
    own = _name_factory(out, factory or none())
    return copy_of(out, source, defaultdict, own) if source else new_hashed(out, defaultdict, own)


def _name_factory(out: Emitter, factory: Value) -> Hashable:
    """What stands for it in the dict's type."""
    if factory.type == NONE:
        return None
    if isinstance(factory.type, HostType) and callable(target := factory.type.object):
        return target if any(target is known for known in FACTORIES) else factory.type
    is_plain = isinstance(factory, Function) and all(isinstance(c, CapturedCell) for c in factory.cells)
    if not isinstance(factory, Function) or not is_plain or factory.defaults:
        raise Unsupported(
            "this `defaultdict`", "one of a class, or of a function that uses no local variable, does"
        )
    name = factory.code, factory.home.index
    out.once("factories", dict)[name] = factory
    return name


def _default_of(out: Emitter, factory: Hashable) -> Value:
    if isinstance(factory, tuple):
        if factory not in out.once("factories", dict):
            raise out.step_aside()
        return call(out, out.once("factories", dict)[factory])
    if factory in (int, float, bool):
        return objects.from_constant(out, factory())
    return call(out, Value(factory) if isinstance(factory, HostType) else objects.from_constant(out, factory))


@method("fromkeys", (the_class(dict), the_class(OrderedDict)), ANY, WHOLE)
def _from_keys(out: Emitter, maker: Value, source: Value, value: Value | None = None, /) -> Value:
    table = HashTable(out, new_hashed(out, maker.type.object, expected=expected_items(out, source)))
    for_each(out, source, lambda key: table.put(key, value or none()))
    return table.value


@method("copy", (VARYING, lookups.DICT))
def _copy(out: Emitter, value: Value, /) -> Value:
    return copy_of(out, value, value.type.python_class, getattr(value.type, "factory", None))


@rule("display update", OWN, MAPPING, priority=Priority.WIDE)
def _with_more(out: Emitter, held: Value, more: Value) -> Value:
    if isinstance(held, Record) and not held.items:
        return copy_of(out, more, dict)
    result = copy_of(out, held, dict) if isinstance(held, Record) else held
    each_item(out, more, HashTable(out, result).put)
    return result


@rule(operator.or_, _UNCOUNTED, _PLAIN, priority=Priority.WIDE)
def _merged(out: Emitter, a: Value, b: Value, /) -> Value:
    result = copy_of(out, a, a.type.python_class, getattr(a.type, "factory", None))
    each_item(out, b, HashTable(out, result).put)
    return result


# Reading them


@rule(operator.getitem, VARYING, ANY)
def _item(out: Emitter, value: Value, key: Value, /) -> Value:
    if getattr(value.type, "factory", None) is not None:
        table = changeable(out, value)
        return table.find_or_add(key, table.value_at, lambda: _default_of(out, value.type.factory))
    if value.type.python_class is Counter:
        return _get(out, value, key, objects.from_constant(out, 0))
    return look_up(out, value, key, lambda held: held, lambda: missing_key(out))


@method("get", VARYING, ANY, WHOLE)
def _get(out: Emitter, value: Value, key: Value, default: Value | None = None, /) -> Value:
    return look_up(out, value, key, lambda held: held, lambda: default or none())


def _check_is_no_field(key: Value) -> None:
    """For a key that is not a string, and so is not in a dict whose keys all are."""
    keys.check_key(key.type)
    assert key.type != STR


@rule(operator.getitem, record("dict"), ANY, priority=Priority.WIDE)
def _no_field(out: Emitter, value: Value, key: Value, /) -> Value:
    _check_is_no_field(key)
    return missing_key(out)


@method("get", record("dict"), ANY, WHOLE, priority=Priority.WIDE)
def _no_field_to_get(out: Emitter, value: Value, key: Value, default: Value | None = None, /) -> Value:
    _check_is_no_field(key)
    return default or none()


@rule(operator.contains, record("dict"), ANY, priority=Priority.WIDE)
def _is_no_field(out: Emitter, value: Value, key: Value, /) -> Value:
    _check_is_no_field(key)
    return boolean(False)


def _define_view(part: str) -> None:
    @method(part, VARYING)
    def write(out: Emitter, value: Value, /) -> Value:
        if not isinstance(value, Record):
            return Value(DictView(value.type, part), value.parts)
        if len(value.items) > 1 or part == "keys":
            displays.want_table(out, value)
        return Record([_part_of(pair, part) for pair in value.items], "view")


def _part_of(pair: Any, part: str) -> Value:
    return pair if part == "items" else pair.items[part == "values"]


for _part in ("keys", "values", "items"):
    _define_view(_part)


def _viewed(view: Value) -> Value:
    return Value(view.type.of, view.parts)


@rule("items", (TABLE, DictView))
def _iterate(out: Emitter, value: Value, /) -> Value:
    part, mapping = (value.type.part, _viewed(value)) if isinstance(value.type, DictView) else ("keys", value)
    pairs = cursor_of(out, items_in(out, mapping))
    return Adapter(lambda done: _part_of(pairs.next(out, done), part))


@rule(len, DictView)
def _length_of_view(out: Emitter, view: Value, /) -> Value:
    return apply(out, len, _viewed(view))


@rule(operator.truth, DictView)
def _truth_of_view(out: Emitter, view: Value, /) -> Value:
    return apply(out, operator.truth, _viewed(view))


@rule(operator.contains, DictView, ANY)
def _in_view(out: Emitter, view: Value, item: Value, /) -> Value:
    if view.type.part == "items" and isinstance(item, Record) and item.items:
        out.cases(item.items[0], lambda key: keys.check_key(key.type) or none())  # type: ignore[func-returns-value]
    is_of_keys = view.type.part == "keys"
    return apply(out, operator.contains, _viewed(view) if is_of_keys else cursor_of(out, view), item)


@rule(operator.eq, MAPPING, MAPPING, priority=Priority.WIDE, only="unless both are `OrderedDict`s")
def _equal(out: Emitter, a: Value, b: Value, /) -> Any:
    if a.type.python_class is b.type.python_class is not dict and a.type.python_class is not defaultdict:
        return NotImplemented
    holds = out.variable(FALSE, "i1")

    def visit(key: Value, value: Value) -> None:
        out.jump_if(out.negate(truth(out, apply(out, operator.contains, b, key))), done)
        out.jump_if(out.negate(same_item(out, value, call_method(out, b, "get", key, value))), done)

    with out.loop() as done:
        out.jump_if(out.compare("ne", apply(out, len, a).word, apply(out, len, b).word), done)
        each_item(out, a, visit)
        out.set(holds, TRUE)
        raise out.jump(done)
    return boolean(out.get(holds))


@rule(operator.ne, MAPPING, MAPPING, priority=Priority.WIDE)
def _unequal(out: Emitter, a: Value, b: Value, /) -> Value:
    return apply(out, operator.not_, apply(out, operator.eq, a, b))


def _spelled(mapping: dict[Any, Any]) -> str:
    return "{" + ", ".join([repr(key) + ": " + repr(value) for key, value in mapping.items()]) + "}"


@rule(str, _PLAIN)
@rule(repr, _PLAIN)
@rule(format, _PLAIN)
def _text(out: Emitter, value: Value, /) -> Value:
    return inline(out, _spelled, value)


# Changing them


@rule(operator.setitem, OWN, WHOLE, WHOLE)
def _set_item(out: Emitter, value: Value, key: Value, item: Value, /) -> Value:
    changeable(out, value).put(key, item)
    return none()


@method("setdefault", OWN, WHOLE, WHOLE)
def _set_default(out: Emitter, value: Value, key: Value, default: Value | None = None, /) -> Value:
    table = changeable(out, value)
    return table.find_or_add(key, table.value_at, lambda: default or none())


@method("update", _UNCOUNTED, ANY, rest=WHOLE)
def _update(out: Emitter, value: Value, source: Value | None = None, /, **fields: Value) -> Value:
    table = changeable(out, value)
    if source is not None:
        each_item(out, source, table.put)
    _with_fields(out, value, fields)
    return none()


@rule(operator.ior, _UNCOUNTED, MAPPING)
def _update_in_place(out: Emitter, value: Value, source: Value, /) -> Value:
    _update(out, value, source)
    return value


@method("pop", OWN, ANY, WHOLE)
def _pop(out: Emitter, value: Value, key: Value, default: Value | None = None, /) -> Value:
    table = changeable(out, value)

    def take(entry: Operand) -> Value:
        held = table.value_at(entry)
        table.remove(entry)
        return held

    return find_entry(table, key, take, lambda: default or missing_key(out))


@rule(operator.delitem, OWN, ANY)
def _delete(out: Emitter, value: Value, key: Value, /) -> Value:
    _pop(out, value, key, none() if value.type.python_class is Counter else None)
    return none()


@method("popitem", OWN)
def _pop_last(out: Emitter, value: Value, /) -> Value:
    table = changeable(out, value)
    out.raise_if(out.negate(truth(out, value)), KeyError)
    item = table.item_at(entry := table.last_entry())
    table.remove(entry)
    return item
