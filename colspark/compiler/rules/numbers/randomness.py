"""The `random` module's shared generator, as a stream for each task.

The stream is SplitMix64: a counter, scrambled. One word is all its state, so a row that steps aside can give
its draws back. CPython then makes the same draws, through the executor's twin of these rules.
"""

from __future__ import annotations

import math
import operator
import random

from colspark.columns.shapes import INT
from colspark.compiler.emit.dispatch import apply
from colspark.compiler.emit.emitter import Emitter
from colspark.compiler.emit.rule_table import rule
from colspark.compiler.ir.operands import Operand
from colspark.compiler.model import slots
from colspark.compiler.model.notes import DRAWS
from colspark.compiler.model.values import Value, integer, real
from colspark.compiler.rules.containers.lists import INDEXABLE
from colspark.compiler.rules.containers.records import POSITIONAL
from colspark.compiler.rules.numbers.floats import NUMBER
from colspark.compiler.rules.numbers.integers import checked
from colspark_kernels.memory import mul_high

INCREMENT = 0x9E3779B97F4A7C15
# Each round folds the upper bits into the lower ones, and multiplies.
ROUNDS = ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1))


def _bits(out: Emitter) -> Operand:
    out.notes.add(DRAWS)
    word = out.increase(out.journalled(slots.RANDOM), INCREMENT - 2**64)
    for shift, factor in ROUNDS:
        word = out.op("mul", out.op("xor", word, out.op("lshr", word, shift)), factor - 2**64 * (factor > 1))
    return word


@rule(random.random)
def _random(out: Emitter) -> Value:
    return apply(out, operator.mul, integer(out.op("lshr", _bits(out), 11)), real(2.0**-53))


@rule(random.uniform, NUMBER, NUMBER)
def _uniform(out: Emitter, a: Value, b: Value) -> Value:
    return apply(out, operator.add, a, apply(out, operator.mul, apply(out, operator.sub, b, a), _random(out)))


@rule(random.gauss, NUMBER, NUMBER)
@rule(random.normalvariate, NUMBER, NUMBER)
def _gauss(out: Emitter, mu: Value | None = None, sigma: Value | None = None) -> Value:
    # The Box-Muller transform.
    angle = apply(out, operator.mul, _random(out), real(math.tau))
    logarithm = apply(out, math.log, apply(out, operator.sub, real(1.0), _random(out)))
    radius = apply(out, math.sqrt, apply(out, operator.mul, real(-2.0), logarithm))
    standard = apply(out, operator.mul, apply(out, math.cos, angle), radius)
    return apply(out, operator.add, mu or real(0.0), apply(out, operator.mul, standard, sigma or real(1.0)))


def _below(out: Emitter, count: Operand) -> Operand:
    """Draws that would favour some results over others are thrown away."""
    out.step_aside_if(out.compare("sle", count, 0))
    with out.loop() as done:
        bits = _bits(out)
        low = out.op("mul", bits, count)
        out.jump_if(out.compare("uge", low, count), done)
        out.jump_if(out.compare("uge", low, out.divide("urem", out.op("sub", 0, count), count)), done)
    return out.run(mul_high, bits, count, writes=False)


@rule(random.randrange, INT, INT)
def _in_range(out: Emitter, start: Value, stop: Value | None = None) -> Value:
    low, high = (start.word, stop.word) if stop else (0, start.word)
    return integer(out.add(_below(out, checked(out, "sub", high, low)), low))


@rule(random.randint, INT, INT)
def _between(out: Emitter, a: Value, b: Value) -> Value:
    return _in_range(out, a, integer(checked(out, "add", b.word, 1)))


@rule(random.choice, (INDEXABLE, POSITIONAL))
def _choice(out: Emitter, seq: Value) -> Value:
    return apply(out, operator.getitem, seq, integer(_below(out, apply(out, len, seq).word)))
