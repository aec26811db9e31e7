"""CPython's side of a kernel's random stream, so that a row that steps aside draws what the kernel drew."""

from __future__ import annotations

import copy
import functools
import math
import os
import random
import types
from typing import Any

from colspark.compiler.rules.numbers.randomness import INCREMENT, ROUNDS
from colspark.core.world import seeding
from colspark.core.world.imports import is_filled, names_in

_WORD = 2**64


class RandomStream(random.Random):
    """Each method here has a rule that draws the same. The inherited ones are built on these."""

    def __init__(self) -> None:
        self.counter = int.from_bytes(os.urandom(8), signed=True)

    def _bits(self) -> int:
        word = self.counter % _WORD
        self.counter = (self.counter + INCREMENT + _WORD // 2) % _WORD - _WORD // 2
        for shift, factor in ROUNDS:
            word = (word ^ word >> shift) * factor % _WORD
        return word

    def random(self) -> float:
        return (self._bits() >> 11) * 2.0**-53

    def getrandbits(self, k: int, /) -> int:
        return sum(self._bits() << at for at in range(0, k, 64)) % (1 << k)

    def _randbelow(self, count: int) -> int:
        if count >= _WORD:
            return self.getrandbits(count.bit_length() + 128) % count
        while True:
            high, low = divmod(self._bits() * count, _WORD)
            if low >= _WORD % count:
                return high

    def gauss(self, mu: float = 0.0, sigma: float = 1.0) -> float:
        angle = self.random() * math.tau
        return mu + math.cos(angle) * math.sqrt(-2.0 * math.log(1.0 - self.random())) * sigma

    normalvariate = gauss


def rebound(value: Any, stream: RandomStream, copies: dict[int, Any] | None = None) -> Any:
    """The value, with the stream wherever it can reach the `random` module's own generator."""
    copies = {} if copies is None else copies
    again = functools.partial(rebound, stream=stream, copies=copies)
    if id(value) in copies:
        return copies[id(value)]
    if value is random:
        return stream
    if seeding.is_generator_method(value):
        return getattr(stream, value.__name__)
    if type(value) in (tuple, list) and len(value) <= 32:
        copies[id(value)] = value
        return type(value)(map(again, value))
    if isinstance(value, functools.partial):
        return functools.partial(again(value.func), *again(value.args), **value.keywords)
    if isinstance(value, types.MethodType):
        return types.MethodType(again(value.__func__), again(value.__self__))
    if isinstance(value, types.FunctionType):
        return _rebound_function(value, again, copies)
    if isinstance(value, types.ModuleType):
        return copies.setdefault(id(value), _View(value, again))
    return value


class _View:
    """A module, whose functions may draw too."""

    def __init__(self, module: types.ModuleType, again: Any) -> None:
        self.__find = lambda name: again(getattr(module, name))

    def __getattr__(self, name: str) -> Any:
        setattr(self, name, found := self.__find(name))
        return found


def _rebound_function(function: types.FunctionType, again: Any, copies: dict[int, Any]) -> Any:
    scope = copy.copy(function.__globals__)
    cells = tuple(types.CellType() for _ in function.__closure__ or ())
    twin = copies[id(function)] = types.FunctionType(function.__code__, scope, function.__name__, None, cells)
    scope.update((name, again(scope[name])) for name in names_in(function.__code__) & scope.keys())
    for cell, original in zip(cells, function.__closure__ or (), strict=True):
        if is_filled(original):
            cell.cell_contents = again(original.cell_contents)
    twin.__defaults__, twin.__kwdefaults__ = again(function.__defaults__), function.__kwdefaults__
    return twin
