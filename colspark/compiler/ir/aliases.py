"""Whether anything can still reach an object, going by where the registers that hold its address flow."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator

from colspark.compiler.ir.graph import Block, Graph, Instruction, Variable
from colspark.compiler.ir.operands import Operand, Register

# What can hold an address.
Name = Operand | Variable


class Aliases:
    def __init__(self, graph: Graph, fresh: Collection[Operand]) -> None:
        """`fresh` are the registers that are given the address of a new object."""
        self._fresh = fresh
        self._sources: dict[Name, list[Name]] = defaultdict(list)
        self._targets: dict[Name, list[Name]] = defaultdict(list)
        self._places: dict[Instruction, tuple[Block, int]] = {}
        for block in graph.blocks():
            moves: list[tuple[Name, Name]] = [(s, p.result) for p in block.phis for s in p.sources.values()]
            for index, instruction in enumerate(block.instructions):
                self._places[instruction] = block, index
                if instruction.result not in fresh:
                    moves += _moves(instruction)
            for source, target in moves:
                if isinstance(source, Register | Variable):
                    self._sources[target].append(source)
                    self._targets[source].append(target)

    def is_last_use(self, heir: Operand) -> bool:
        """Whether `heir`, a copy of an object's address, is from then on the only way to that object."""
        copying = next((i for i in self._places if i.result is heir), None)
        if copying is None:
            return True
        names = self._linked(heir)
        if not all(name in self._fresh or self._sources[name] for name in names):
            # It may have been loaded from memory, where it still is.
            return False
        if any(self._uses_after(copying, names - {heir})):
            return False
        stores = (i for i in self._places if i.operation == "store" and i.operands[1] in names)
        return not any(copying in self._uses_after(store, names, heir) for store in stores)

    def _linked(self, start: Name) -> set[Name]:
        found, pending = {start}, [start]
        while pending:
            name = pending.pop()
            pending += (new := {*self._sources[name], *self._targets[name]} - found)
            found |= new
        return found

    def _uses_after(
        self, start: Instruction, names: set[Name], heir: Name | None = None
    ) -> Iterator[Instruction]:
        """What uses the objects that these names hold after `start`. A move counts only if to `heir`."""
        block, index = self._places[start]
        pending, seen = [(block, index + 1, set(names))], defaultdict[Block, set[Name]](set)
        while pending:
            block, index, held = pending.pop()
            for instruction in block.instructions[index:]:
                moves = _moves(instruction)
                if (not moves or instruction.result is heir) and not held.isdisjoint(instruction.operands):
                    yield instruction
                reached = {target for source, target in moves if source in held}
                held -= {instruction.result, *(target for _, target in moves)}
                held |= reached
            for target in block.targets:
                arriving = held - {phi.result for phi in target.phis}
                arriving |= {phi.result for phi in target.phis if phi.sources.get(block) in held}
                if new := arriving - seen[target]:
                    seen[target] |= new
                    pending.append((target, 0, new))


def _moves(instruction: Instruction) -> list[tuple[Name, Name]]:
    """From where to where it copies a value unchanged."""
    operation, operands, result = instruction.operation, instruction.operands, instruction.result
    if operation == "set":
        return [(operands[0], instruction.detail)]
    if result is None:
        return []
    if operation == "get":
        return [(instruction.detail, result)]
    moved = operands[1:] if operation == "select" else operands if operation == "copy" else ()
    return [(operand, result) for operand in moved]
