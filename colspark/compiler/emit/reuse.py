"""Reusing a container in place of copying it, so that `total = total + [x]` in a loop takes linear time.

That is right only if nothing looks at the old container again. The code is written as if so, and checked
once it is whole. Where the check fails, the next attempt copies.
"""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, field

from colspark.compiler.emit import new_containers
from colspark.compiler.emit.emitter import Emitter
from colspark.compiler.ir.aliases import wrongly_reused
from colspark.compiler.ir.operands import Operand
from colspark.compiler.model.values import MadeType, Value, leaves_of


@dataclass
class _Addresses:
    fresh: set[Operand] = field(default_factory=set)
    # Each register that took a container over, with the fact to learn if it should have made a copy.
    heirs: dict[Operand, Hashable] = field(default_factory=dict)


def _addresses(out: Emitter) -> _Addresses:
    found: _Addresses = out.once(_Addresses, _Addresses)
    return found


def fresh(out: Emitter, type: MadeType, header: Operand) -> Value:
    """A container that has just been made."""
    address = out.emit("copy", "i64", header)
    _addresses(out).fresh.add(address)
    return new_containers.made(out, Value(type, [address]))


def taken_over(out: Emitter, value: Value) -> Value | None:
    """The container, to be changed as a copy of it would be; or None if the caller must make that copy."""
    fact = "copies", out.path, value.type
    is_carried = any(value.type in leaves_of(type) for type in out.carried)
    if not (isinstance(value.type, MadeType) and is_carried and out.loops) or fact in out.knowledge.facts:
        return None
    heir = out.emit("copy", "i64", value.word)
    _addresses(out).heirs[heir] = fact
    return Value(value.type, [heir])


def check(out: Emitter) -> None:
    """The kernel is written. Start again if a container that was taken over may still be looked at."""
    addresses = _addresses(out)
    if addresses.heirs and (wrong := wrongly_reused(out.graph, addresses.fresh, addresses.heirs)):
        raise out.relearn(*(addresses.heirs[heir] for heir in wrong))
