"""Which rule wins is stated by its priority, and never left to the order of definitions."""

import collections
import dataclasses
import datetime
import enum
import importlib.util
import itertools

import numpy as np

from colspark.columns import shapes
from colspark.columns.shapes import BOOL, BYTES, DATE, DATETIME, FLOAT, INT, NONE, STR, NumpyScalar, Vector
from colspark.columns.types import pandas_times, times
from colspark.columns.types.enums import Member
from colspark.columns.types.missing import NA, NAT
from colspark.compiler import rules
from colspark.compiler.emit import dispatch, iteration, rule_table, sequences
from colspark.compiler.emit.column_reads import ColumnHashed, ColumnList
from colspark.compiler.emit.hashed import ScratchHashed
from colspark.compiler.emit.missing_rules import PHRASES
from colspark.compiler.emit.patterns import WHOLE, HostType, matches
from colspark.compiler.emit.rule_table import RULES, Priority, Rule
from colspark.compiler.model.values import (
    CarriedType,
    Choice,
    CompileTimeType,
    ObjectType,
    OwnType,
    Record,
    Value,
)
from colspark.compiler.python.objects import missing_value
from colspark.compiler.rules.containers.dicts import DictView
from colspark.core.accumulators import Accumulator
from colspark.core.trees import Tree

pandas = importlib.import_module("pandas") if importlib.util.find_spec("pandas") else None

MOST_ARGUMENTS = 5
OF_PANDAS = ["isna", "notna", "Timestamp"]
Plain, Kind = (
    dataclasses.make_dataclass("Plain", ["x"], namespace={"__module__": __name__}),
    enum.Enum("Kind", "A B"),
)
HOST_OBJECTS = [
    *(Plain, Kind),
    *({}, collections.OrderedDict(), collections.Counter(), collections.defaultdict(), set(), frozenset()),
    *(
        str,
        dict,
        datetime.date,
        datetime.datetime,
        datetime.time,
        itertools.chain,
        collections.namedtuple("Point", "x y"),
    ),
    *(2**70, Tree(0), Accumulator.__new__(Accumulator), np.sum),
]


def subclasses(cls):
    return {found for child in cls.__subclasses__() for found in {child, *subclasses(child)}}


def samples():
    """A value of every sort that a pattern can tell apart. Add to these when a test below asks for it."""
    types = [NONE, BOOL, INT, FLOAT, STR, BYTES, DATE, DATETIME, Vector("float64", 3)]
    types += [NumpyScalar(dtype) for dtype in ("bool", "int32", "int64", "uint8", "float32", "float64")]
    types += [shapes.DECIMAL, shapes.FixedDecimal(-2), times.TIME, times.TIMEDELTA, times.Zoned(0)]
    types += [pandas_times.Timestamp("ns"), pandas_times.PandasTimedelta("ns")]
    types += [CarriedType(times.ZONE_KEY, BYTES)]
    for kind in "list", "tuple", "group", "view":
        types += [ColumnList(None, kind), sequences.ScratchList(None, kind)]
    for cls in set, frozenset, dict, collections.Counter, collections.defaultdict, collections.OrderedDict:
        types += [ColumnHashed(None, cls), ScratchHashed(None, cls)]
    types += [DictView(None, "keys"), DictView(None, "items")]
    types += [ObjectType(Plain), Member(Kind, ("A", "B"))]
    values = [Value(type) for type in types] + [Choice(0, [Value(NONE), Value(INT)])]
    values += [Value(HostType(held, None), const=held) for held in HOST_OBJECTS]
    values += [missing_value(NA), missing_value(NAT)]
    values += [Value(HostType(getattr(pandas, name), None)) for name in OF_PANDAS if pandas]
    kinds = "tuple", "named", "row", "dict", "series", "list", "slice", "set", "pairs", "view"
    values += [Record([], kind) for kind in kinds]
    # The classes that rules define are told apart by class alone, so an empty instance will do.
    for cls in subclasses(OwnType) - {type(value.type) for value in values}:
        values.append(Value(own := cls.__new__(cls)))
        vars(own).update(dict.fromkeys(getattr(cls, "__dataclass_fields__", ())))
        vars(own).update(kind=getattr(cls, "kind", "view"), cls=object)
    for cls in subclasses(Value) - {Choice, Record, *subclasses(Record)}:
        values.append(value := cls.__new__(cls))
        Value.__init__(value, CompileTimeType(cls.__name__))
    return values


def takes(pattern, value):
    return pattern is WHOLE if isinstance(value, Choice) else matches(pattern, value)


def overlap(a, b, values):
    """Whether some call suits both rules."""
    keywords = [(), *((name,) for name in {*a.keywords, *b.keywords})]
    for count, names in itertools.product(range(MOST_ARGUMENTS), keywords):
        ours, theirs = a.patterns_for(count, names), b.patterns_for(count, names)
        if ours is not None and theirs is not None:
            pairs = zip(ours, theirs, strict=True)
            if all(any(takes(p, value) and takes(q, value) for value in values) for p, q in pairs):
                return True
    return False


def name(rule):
    return f"{rule.write.__module__}:{rule.write.__code__.co_firstlineno}"


def ambiguities(table):
    values = samples()
    return {
        (name(a), name(b))
        for candidates in table.values()
        for a, b in itertools.combinations(candidates, 2)
        if a.priority == b.priority and a.write is not b.write and overlap(a, b, values)
    }


def test_no_two_rules_of_one_priority_take_the_same_operands():
    rules.load()
    assert ambiguities(RULES) == set()


def test_every_pattern_has_a_sample():
    rules.load()
    values = samples()
    patterns = [(rule, pattern) for found in RULES.values() for rule in found for pattern in rule.patterns]
    unmatched = {name(rule) for rule, pattern in patterns if not any(takes(pattern, v) for v in values)}
    assert {rule for rule in unmatched if pandas or ".rules.pandas." not in rule} == set()


def test_every_piece_of_syntax_has_words_for_its_refusal():
    rules.load()
    assert {operation for operation in RULES if isinstance(operation, str)} <= set(PHRASES)


def test_an_ambiguity_is_found():
    narrow = Rule(lambda out, a, b: None, (INT, iteration.Cursor))
    wide = Rule(lambda out, a, b=None: None, ((FLOAT, INT), WHOLE))
    assert ambiguities({"operation": [narrow, wide]})
    assert not ambiguities({"operation": [narrow, Rule(wide.write, wide.patterns, priority=Priority.WIDE)]})
    assert not ambiguities({"operation": [narrow, Rule(wide.write, (FLOAT, WHOLE))]})


def test_priority_and_not_order_decides(monkeypatch):
    monkeypatch.setitem(RULES, "operation", [])
    for priority in Priority.LAST, Priority.SPECIAL, Priority.WIDE, Priority.USUAL:
        rule_table.rule("operation", INT, priority=priority)(lambda out, x, priority=priority: priority)
    assert dispatch.apply(None, "operation", Value(INT)) is Priority.SPECIAL
