"""Refusals for what no rule takes. What would compile is read from the table of rules."""

from __future__ import annotations

import builtins
import difflib
import operator
import types
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

from colspark.columns.shapes import BOOL
from colspark.compiler.emit.patterns import HostType, matches, names_of
from colspark.compiler.emit.rule_table import IN_PLACE, RULES, Rule
from colspark.compiler.model.names import ARITHMETIC_SYMBOLS, COMPARISON_SYMBOLS, full_name
from colspark.compiler.model.values import Value, describe, integer
from colspark.compiler.refusals import Unsupported, listed
from colspark.core.world import modules

# A remedy names this many types or functions at most.
MAX_NAMED = 6

_SYMBOLS = ARITHMETIC_SYMBOLS | COMPARISON_SYMBOLS
# For each piece of syntax, what it does to its operands.
PHRASES: dict[Hashable, str] = {
    **{getattr(operator, f"__{name}__"): f"`{sign}` of {{0}} and {{1}}" for name, sign in _SYMBOLS.items()},
    operator.neg: "`-` of {0}",
    operator.pos: "`+` of {0}",
    operator.invert: "`~` of {0}",
    operator.is_: "`is` of {0} and {1}",
    operator.truth: "testing whether {0} is true",
    operator.contains: "looking for {1} in {0}",
    operator.getitem: "indexing {0} by {1}",
    operator.setitem: "assigning to an item of {0}, by {1}",
    operator.delitem: "deleting an item of {0}, by {1}",
    "with item": "assigning to an item of {0}, by {1}",
    "items": "iterating over {0}",
    "key words": "{0} as a key",
    "call": "calling {0}",
    "named tuple": "making {0} like this",
    "instance": "making an instance of {0} like this",
    "attribute of a member": "this attribute of {0}",
    "class pattern": "matching {0} with this pattern",
    "row class": "making a `Row` like this",
    "* in a call": "`*` of {1} in a call",
    "** in a call": "`**` of {1} in a call",
    "display update": "unpacking {1} into {0}",
    "dict display": "this `dict`",
    "set display": "this `set`",
    "set comprehension": "this set comprehension",
    "f-string": "this f-string",
}
PHRASES |= {own: PHRASES[plain].replace("` of", "=` of") for own, plain in IN_PLACE.items()}

# For the operations whose rules are only a part of what compiles.
_REMEDIES: dict[Hashable, str] = {
    "items": "iterating over a list, tuple, string, range, array, `dict` or generator does",
    "call": "calling a function or method does",
    **dict.fromkeys(IN_PLACE, "it does on a list, set or `dict`, as does the plain operator"),
}
_MODULES = (
    "most of the built-ins and of `math`, `operator`, `datetime` and `numpy` do, as do your own functions"
)


def no_rule_takes(operation: Any, values: Sequence[Value], keywords: Sequence[str]) -> Unsupported:
    """The last of `values` are given by `keywords`."""
    if isinstance(operation, tuple) and operation not in RULES:
        return no_such_attribute(values[0], operation[1])
    count = len(values) - len(keywords)
    operands = [describe(value.type) for value in values]
    operands[count:] = [f"`{name}=`" for name in keywords]
    if operation in PHRASES and not keywords and len(operands) >= PHRASES[operation].count("{"):
        construct = PHRASES[operation].format(*operands)
    elif isinstance(operation, tuple):
        construct = _member(values[0], operation[1]) + (
            f" with {listed(operands[1:])}" if operands[1:] else ""
        )
    else:
        construct = f"`{full_name(operation)}` of {listed(operands) or 'no arguments'}"
    return Unsupported(construct, _remedy(operation, values, keywords))


def _remedy(operation: Hashable, values: Sequence[Value], keywords: Sequence[str]) -> str:
    rules = RULES.get(operation, [])
    if operation in _REMEDIES:
        return _REMEDIES[operation]
    fitting = [
        (rule, p)
        for rule in rules
        if (p := rule.patterns_for(len(values) - len(keywords), keywords)) is not None
    ]
    if not fitting:
        return _signature_remedy(rules, is_method=isinstance(operation, tuple))
    misses = [
        (rule, patterns, [i for i, value in enumerate(values) if not _takes(patterns[i], value)])
        for rule, patterns in fitting
    ]
    if conditions := [rule.only for rule, _, wrong in misses if rule.only and not wrong]:
        return f"it does {conditions[0]}"
    if declining := [rule for rule, _, wrong in misses if not wrong and len(misses) == 1]:
        return _signature_remedy([r for r in rules if r not in declining], isinstance(operation, tuple))
    # The operand to blame is the one that is, alone, wrong for the most rules.
    others: dict[int, list[str]] = {}
    for _, patterns, wrong in misses:
        if len(wrong) == 1:
            others.setdefault(wrong[0], []).extend(names_of(patterns[wrong[0]]))
    if not any(others.values()):
        firsts = (name for _, patterns in fitting for name in names_of(tuple(patterns[:1])))
        return f"it does for {_some(firsts, 'or') or 'other types'}"
    at = min(others, key=lambda i: (not others[i], _rules_taking(rules, values[i]), -i))
    return f"with {_some(others[at], 'or')} in place of {describe(values[at].type)}, it does"


def _takes(pattern: Any, value: Value) -> bool:
    return matches(pattern, value) or (value.type == BOOL and matches(pattern, integer(0)))


def _rules_taking(rules: list[Rule], value: Value) -> int:
    """How many of the rules take such a value anywhere."""
    return sum(
        any(names_of(pattern) and matches(pattern, value) for pattern in rule.patterns) for rule in rules
    )


def _signature_remedy(rules: list[Rule], is_method: bool) -> str:
    counts = [
        n - is_method for n in range(is_method, 6) if any(r.patterns_for(n, ()) is not None for r in rules)
    ]
    keywords = _some((f"`{name}=`" for rule in rules for name in rule.keywords), "or")
    if not counts:
        return "it does for other types"
    arguments = f"{listed(map(str, counts), 'or')} argument{'s' * (counts != [1])}"
    return f"it does with {arguments}" + (f", and {keywords}" if keywords else "")


def no_such_function(callee: Any) -> Unsupported:
    """For a function or class that has no rule, and no bytecode that may be read."""
    module, _, name = full_name(callee).rpartition(".")
    if not hasattr(callee, "__name__"):
        return Unsupported(f"calling an instance of `{full_name(callee)}`", _REMEDIES["call"])
    is_users = isinstance(callee, type) and any(
        isinstance(v, types.FunctionType) for v in vars(callee).values()
    )
    if is_users and not modules.is_library(callee.__module__):
        return Unsupported(
            f"making an instance of `{name}`",
            "it does for a class that leaves `__new__`, attribute access and pickling as they are",
        )
    known = (full_name(operation).rpartition(".") for operation in RULES if callable(operation))
    siblings = _nearest(name, [own for home, _, own in known if home == module]) if module else []
    remedy = f"from `{module}`, {listed(siblings)} do{'es' * (len(siblings) == 1)}" if siblings else _MODULES
    return Unsupported(f"`{full_name(callee)}`", remedy)


def no_such_attribute(value: Value, name: str) -> Unsupported:
    members = [
        operation[1]
        for operation, rules in RULES.items()
        if isinstance(operation, tuple) and any(matches(rule.patterns[0], value) for rule in rules)
    ]
    if known := _nearest(name, [*members, *getattr(value.type, "names", ())]):
        remedy = f"of its attributes, {listed(known)} do{'es' * (len(known) == 1)}"
    elif isinstance(value.type, HostType) and modules.is_library(type(value.type.object).__module__):
        remedy = _MODULES
    elif isinstance(value.type, HostType):
        remedy = "plain attributes of a captured object do, and its methods if they are written in Python"
    else:
        remedy = "passing the value on as it is does"
    return Unsupported(_member(value, name), remedy)


def _member(owner: Value, name: str) -> str:
    own = f"`{full_name(owner.type.object)}`" if isinstance(owner.type, HostType) else describe(owner.type)
    return f"{own[:-1]}.{name}`" if own[1:-1].replace(".", "").isidentifier() else f"`.{name}` of {own}"


def _nearest(name: str, names: list[str]) -> list[str]:
    """Some of `names`, those most like `name` first."""
    nearest = difflib.get_close_matches(name, sorted(set(names)), MAX_NAMED + 1, cutoff=0)
    return [f"`{own}`" for own in nearest[:MAX_NAMED]] + ["others"] * (len(nearest) > MAX_NAMED)


def _some(names: Iterable[str], conjunction: str) -> str:
    """Python's own types come first, as the likeliest to be wanted."""
    ordered = sorted(dict.fromkeys(names), key=lambda name: not hasattr(builtins, name.strip("`")))
    return listed(ordered[:MAX_NAMED], conjunction)
