"""`random.Random(seed)`, which gives CPython's very numbers.

The generator's state is in scratch memory. Its distributions are the methods of the `random` module that is
running, inlined, so they follow each version of Python.
"""

from __future__ import annotations

import bisect
import math
import operator
import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from colspark.columns.shapes import BOOL, BYTES, FLOAT, INT, NONE, STR
from colspark.compiler.emit.dispatch import Invocable, apply, as_int
from colspark.compiler.emit.emitter import Emitter
from colspark.compiler.emit.lasting import allocate_plain
from colspark.compiler.emit.patterns import WHOLE, matches
from colspark.compiler.emit.rule_table import Priority, rule
from colspark.compiler.ir.operands import Operand
from colspark.compiler.model.notes import CHANGES_IN_PLACE
from colspark.compiler.model.values import (
    ChoiceType,
    CompileTimeType,
    OwnType,
    Value,
    describe,
    integer,
    none,
    real,
)
from colspark.compiler.python.functions import inline
from colspark.compiler.refusals import Unsupported
from colspark_kernels import twister

# `gauss` makes two numbers at a time, and keeps the second after the twister's state.
_SPARE = ChoiceType((NONE, FLOAT))
_SEED = (INT, BOOL, STR, BYTES)
_BYTES = twister.STATE_BYTES + 16


@dataclass(frozen=True)
class Generator(OwnType):
    kinds = ("i64",)
    name = "random.Random"

    @property
    def python_class(self) -> type:
        return random.Random

    def attribute(self, out: Emitter, value: Value, name: str) -> Value | None:
        if name == "gauss_next":
            return out.load_value(out.add(value.word, twister.STATE_BYTES), _SPARE)
        return _Method(value, name) if name in (*_NATIVE, *_INLINED) else None


class _Method(Invocable):
    def __init__(self, generator: Value, name: str) -> None:
        super().__init__(CompileTimeType("a method"))
        self._generator, self._name = generator, name

    def call(self, out: Emitter, arguments: Sequence[Value], keywords: dict[str, Value]) -> Value:
        out.notes.add(CHANGES_IN_PLACE)
        if self._name in _INLINED:
            return inline(out, _INLINED[self._name], self._generator, *arguments, **keywords)
        write, patterns = _NATIVE[self._name]
        if keywords or len(arguments) != len(patterns) or not all(map(matches, patterns, arguments)):
            given = ", ".join(describe(argument.type) for argument in arguments)
            raise Unsupported(
                f"`Random.{self._name}` of {given or 'these arguments'}", "it does for an `int`"
            )
        return write(out, self._generator.word, *arguments)


@rule(random.Random, _SEED)
def _new(out: Emitter, x: Value) -> Value:
    generator = Value(Generator(), [allocate_plain(out, _BYTES)])
    _seed(out, generator.word, x)
    return generator


@rule(setattr, Generator, STR, WHOLE, priority=Priority.SPECIAL)
def _keep_spare(out: Emitter, generator: Value, name: Value, spare: Value, /) -> Any:
    if name.const != "gauss_next" or spare.type not in (NONE, FLOAT):
        return NotImplemented
    out.store_value(out.add(generator.word, twister.STATE_BYTES), out.convert(spare, _SPARE))
    return none()


def _seed(out: Emitter, state: Operand, seed: Value) -> Value:
    if seed.type in (STR, BYTES):
        space = allocate_plain(out, out.add(seed.parts[1], twister.TEXT_ROOM))
        out.run(twister.seed_by_text, state, *seed.parts, space)
    else:
        number = as_int(out, seed).word
        size, key = out.intrinsic("smax", "i64", number, out.op("sub", 0, number)), allocate_plain(out, 8)
        out.store("i64", key, size)
        out.run(twister.seed, state, key, out.select(out.compare("ult", size, 2**32), 1, 2))
    out.store_value(out.add(state, twister.STATE_BYTES), out.convert(none(), _SPARE))
    return none()


def _top_bits(out: Emitter, state: Operand, count: Operand) -> Operand:
    """From 1 to 32 of them."""
    return out.op("lshr", out.run(twister.next_word, state), out.op("sub", 32, count))


def _random(out: Emitter, state: Operand) -> Value:
    high, low = _top_bits(out, state, 27), _top_bits(out, state, 26)
    return apply(out, operator.mul, integer(out.op("or", out.op("shl", high, 26), low)), real(2.0**-53))


def _bits(out: Emitter, state: Operand, count: Operand) -> Value:
    out.step_aside_if(out.compare("uge", out.add(count, -1), 63))
    bits = out.variable(_top_bits(out, state, out.intrinsic("smin", "i64", count, 32)))
    with out.when(out.compare("sgt", count, 32)):
        out.increase(bits, out.op("shl", _top_bits(out, state, out.add(count, -32)), 32))
    return integer(out.get(bits))


def _below(out: Emitter, state: Operand, limit: Operand) -> Value:
    out.step_aside_if(out.compare("sle", limit, 0))
    count = out.op("sub", 64, out.intrinsic("ctlz", "i64", limit))
    with out.loop() as done:
        number = _bits(out, state, count)
        out.jump_if(out.compare("slt", number.word, limit), done)
    return number


def _from_range(self: Any, start: Any, stop: Any = None, step: Any = None) -> Any:
    if stop is None:
        if step is not None:
            raise TypeError
        return self._randbelow(operator.index(start))
    numbers = range(start, stop) if step is None else range(start, stop, step)
    return numbers[self._randbelow(len(numbers))]


def _between(self: Any, a: Any, b: Any) -> Any:
    return _from_range(self, a, b + 1)


def _choices(self: Any, population: Any, weights: Any = None, *, cum_weights: Any = None, k: Any = 1) -> Any:
    count = len(population)
    if weights is None and cum_weights is None:
        return [population[math.floor(self.random() * count)] for _ in range(k)]
    if weights is None:
        return _weighted(self, population, cum_weights, k)
    if cum_weights is not None:
        raise TypeError
    sums = [weights[0]]
    for i in range(1, len(weights)):
        sums.append(sums[-1] + weights[i])
    return _weighted(self, population, sums, k)


def _weighted(self: Any, population: Any, sums: Any, k: Any) -> Any:
    total = float(sums[-1])
    if len(sums) != len(population) or not 0 < total < math.inf:
        raise ValueError
    ends = sums[:-1]
    return [population[bisect.bisect_right(ends, self.random() * total)] for _ in range(k)]


# Each with the patterns of its arguments.
_NATIVE: dict[str, tuple[Callable[..., Value], list[Any]]] = {
    "random": (_random, []),
    "getrandbits": (lambda out, state, count: _bits(out, state, count.word), [INT]),
    "_randbelow": (lambda out, state, limit: _below(out, state, limit.word), [INT]),
    "seed": (_seed, [_SEED]),
}
_OF_THE_MODULE = (
    "choice shuffle sample uniform triangular gauss normalvariate lognormvariate expovariate vonmisesvariate "
    "gammavariate betavariate paretovariate weibullvariate"
)
# The module's own forms of the last three compare ints by identity, or use what has no rule.
_INLINED: dict[str, Callable[..., Any]] = {
    **{name: getattr(random.Random, name) for name in _OF_THE_MODULE.split()},
    "randrange": _from_range,
    "randint": _between,
    "choices": _choices,
}
