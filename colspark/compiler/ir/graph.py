"""Blocks of instructions. An operand is LLVM text, such as "%t7", "-3" or "true", or a Python int."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import Enum, auto

Operand = str | int

_NAME = re.compile(r"%t\d+")


class Effect(Enum):
    # Cheap, and safe to run on any operands.
    PURE = auto()
    # Changes nothing, so it is dropped when unused; but it may be slow, or trap where it does not belong.
    READ = auto()
    WRITE = auto()
    # A write that nothing reads unless the code around it goes on to keep it.
    TENTATIVE = auto()
    # Steps aside if the operand in `text` is true; or if both of two are, of which the first seldom is.
    GUARD = auto()
    GET = auto()
    SET = auto()


@dataclass(frozen=True, eq=False)
class Variable:
    """A mutable machine word, which LLVM keeps in a register."""

    name: str
    kind: str


@dataclass(slots=True)
class Instruction:
    effect: Effect
    # What follows "result =". Lines before the last one prepare it.
    text: str
    result: str | None = None
    variable: Variable | None = None


@dataclass(slots=True)
class Phi:
    result: str
    kind: str
    sources: dict[Block, Operand]


@dataclass(eq=False, slots=True)
class Block:
    label: str
    phis: list[Phi] = field(default_factory=list)
    instructions: list[Instruction] = field(default_factory=list)
    # One target is a jump, and two are a branch on `condition`. With none, the block ends the kernel
    # with `status`, or steps aside if that is None.
    targets: tuple[Block, ...] = ()
    condition: Operand = "true"
    # The first target is seldom taken.
    is_rare: bool = False
    # The condition stands for several branches, each of which might be hard to predict.
    is_merged: bool = False
    status: int | None = None


class Graph:
    def __init__(self) -> None:
        self._numbers = itertools.count()
        self.variables: list[Variable] = []
        # For each load of the current row of an input column: its kind, the column's address, and its size.
        self.row_loads: dict[str | None, tuple[str, Operand, int]] = {}
        # The conditions of guards that seldom hold even in an arm that is not taken, as overflows do.
        self.seldom: set[Operand] = set()
        # What the entry block defines is visible everywhere, so it can be added to at any time.
        self.entry = self.new_block()
        # Where guards go.
        self.aside = self.new_block()

    def new_name(self) -> str:
        return f"%t{next(self._numbers)}"

    def new_block(self) -> Block:
        return Block(f"b{next(self._numbers)}")

    def new_variable(self, kind: str) -> Variable:
        self.variables.append(Variable(f"%v{next(self._numbers)}", kind))
        return self.variables[-1]

    def blocks(self) -> list[Block]:
        """The blocks that can be reached, each before those that it leads to, loops apart."""
        order, seen = [], {self.entry}
        path: list[tuple[Block, Iterator[Block]]] = [(self.entry, iter(self.entry.targets))]
        while path:
            block, targets = path[-1]
            target = next((t for t in targets if t not in seen), None)
            if target is None:
                order.append(path.pop()[0])
            else:
                seen.add(target)
                path.append((target, reversed(target.targets)))
        return [*reversed(order), self.aside]

    def prune(self) -> set[str]:
        """Drop the instructions whose results nothing uses, and return the names that are left."""
        blocks = self.blocks()
        inputs: dict[str, str] = {}
        roots = []
        for block in blocks:
            roots.append(str(block.condition))
            inputs.update((phi.result, " ".join(map(str, phi.sources.values()))) for phi in block.phis)
            for instruction in block.instructions:
                if instruction.result and instruction.effect in (Effect.PURE, Effect.READ, Effect.GET):
                    inputs[instruction.result] = instruction.text
                else:
                    roots.append(f"{instruction.result} {instruction.text}")
        used: set[str] = set()
        pending = _NAME.findall(" ".join(roots))
        while pending:
            name = pending.pop()
            if name not in used:
                used.add(name)
                pending += _NAME.findall(inputs.get(name, ""))
        for block in blocks:
            block.phis = [phi for phi in block.phis if phi.result in used]
            block.instructions = [i for i in block.instructions if i.result is None or i.result in used]
        return used
