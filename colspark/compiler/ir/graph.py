"""A function as blocks of instructions, in static single assignment form."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import Any

from colspark.compiler.ir.operands import TRUE, Operand, Register
from colspark.compiler.ir.operations import OPERATIONS, OWN, Effect

_DROPPED_IF_UNUSED = (Effect.PURE, Effect.READ, Effect.GET)


@dataclass(frozen=True, eq=False)
class Variable:
    """A mutable value, which LLVM keeps in a register; or a few of them, on the stack."""

    name: str
    kind: str
    length: int = 1


@dataclass(frozen=True)
class Callee:
    """A function to call. With neither `routine` nor `definition`, it is the C library's."""

    symbol: str
    parameters: tuple[str, ...]
    result: str
    # What the linker is to link in for it.
    routine: Any = None
    # Or the function itself, written in LLVM's language.
    definition: str | None = None


@dataclass(slots=True, eq=False)
class Instruction:
    # A key of `OPERATIONS`, which says what the other fields must hold.
    operation: str
    kind: str
    operands: tuple[Operand, ...]
    result: Register | None
    effect: Effect
    detail: Any = None

    @property
    def lanes(self) -> int:
        """How many rows it works on at once."""
        return self.detail if self.operation == "bits" else self.result.lanes if self.result else 1

    @property
    def operand_kinds(self) -> tuple[str, ...]:
        """Those that its operands must have."""
        kinds = OPERATIONS[self.operation].operands
        return self.detail.parameters if kinds is None else tuple(self.kind if k is OWN else k for k in kinds)


@dataclass(slots=True)
class Phi:
    result: Register
    sources: dict[Block, Operand]


@dataclass(eq=False, slots=True)
class Block:
    label: str
    phis: list[Phi] = field(default_factory=list)
    instructions: list[Instruction] = field(default_factory=list)
    # One target is a jump, and two are a branch on `condition`. With none, the block ends the kernel
    # with `status`, or steps aside if that is None.
    targets: tuple[Block, ...] = ()
    condition: Operand = TRUE
    # The first target is seldom taken.
    is_rare: bool = False
    # The condition stands for several branches, each of which might be hard to predict.
    is_merged: bool = False
    status: int | None = None


class Graph:
    def __init__(self, checks_bounds: bool = False) -> None:
        self._numbers = itertools.count()
        # Whether each "load" and "store" is checked against the memory that the function was given.
        self.checks_bounds = checks_bounds
        self.variables: list[Variable] = []
        # For each load of the current row of an input column: the column's address, and an element's size.
        self.row_loads: dict[Register, tuple[Operand, Operand]] = {}
        # The conditions of guards that seldom hold even in an arm that is not taken, as overflows do.
        self.seldom: set[Operand] = set()
        # What the entry block defines is visible everywhere, so it can be added to at any time.
        self.entry = self.new_block()
        # Where guards go.
        self.aside = self.new_block()

    def new_register(self, kind: str) -> Register:
        return Register(next(self._numbers), kind)

    def new_block(self) -> Block:
        return Block(f"b{next(self._numbers)}")

    def new_variable(self, kind: str, length: int = 1) -> Variable:
        self.variables.append(Variable(f"%v{next(self._numbers)}", kind, length))
        return self.variables[-1]

    def append(
        self,
        block: Block,
        operation: str,
        kind: str,
        operands: tuple[Operand, ...],
        detail: Any = None,
        effect: Effect | None = None,
        lanes: int = 1,
    ) -> Any:
        """Add an instruction to the end of a block. Gives its result, if it has one."""
        form = OPERATIONS[operation]
        gives = form.result_kind(kind, detail)
        result = Register(next(self._numbers), gives, lanes) if gives else None
        block.instructions.append(
            Instruction(operation, kind, operands, result, effect or form.effect, detail)
        )
        return result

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

    def dominates(self, first: Block, later: Block) -> bool:
        """Whether `later` can be reached, by the ways written so far, and only through `first`."""

        def reaches(start: Block, avoided: Block | None) -> bool:
            seen, pending = {avoided}, [start]
            while pending:
                if (block := pending.pop()) not in seen:
                    seen.add(block)
                    pending += block.targets
            return later in seen

        return first is later or (reaches(first, None) and not reaches(self.entry, first))

    def instructions(self) -> Iterator[Instruction]:
        return (instruction for block in self.blocks() for instruction in block.instructions)

    def callees(self) -> list[Callee]:
        return list({i.detail: None for i in self.instructions() if i.operation == "call"})

    def prune(self) -> set[Operand]:
        """Drop the instructions whose results nothing uses, and return the operands that are left."""
        blocks = self.blocks()
        inputs: dict[Operand, Collection[Operand]] = {}
        pending: list[Operand] = []
        for block in blocks:
            pending.append(block.condition)
            inputs.update((phi.result, phi.sources.values()) for phi in block.phis)
            for instruction in block.instructions:
                if instruction.result is None:
                    pending += instruction.operands
                else:
                    inputs[instruction.result] = instruction.operands
                    if instruction.effect not in _DROPPED_IF_UNUSED:
                        pending.append(instruction.result)
        used: set[Operand] = set()
        while pending:
            operand = pending.pop()
            if operand not in used:
                used.add(operand)
                pending += inputs.get(operand, ())
        for block in blocks:
            block.phis = [phi for phi in block.phis if phi.result in used]
            block.instructions = [i for i in block.instructions if i.result is None or i.result in used]
        return used


def predecessors(blocks: list[Block]) -> dict[Block, set[Block]]:
    found: dict[Block, set[Block]] = defaultdict(set)
    for block in blocks:
        for target in block.targets:
            found[target].add(block)
    return found
