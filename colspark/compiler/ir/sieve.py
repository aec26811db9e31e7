"""Finds, with vector instructions, the rows that a kernel would drop without doing anything.

The cheap start of the row loop's body is copied with each value widened to many rows. A row is dropped only
if its path through that copy passes every guard and comes to the end of the body with no effect. All other
rows take the ordinary body from its start, so the sieve decides nothing but which rows to look at.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from colspark.compiler.ir.graph import Block, Graph, Instruction, predecessors
from colspark.compiler.ir.operands import TRUE, Operand, Register
from colspark.compiler.ir.operations import OPERATIONS, Effect

# The rows in one vector. A mask of 64 rows is made of several.
LANES = 16


class Sieve:
    def __init__(self, graph: Graph, into: Block, row: Operand) -> None:
        """Instructions are added to `into`, for the rows from `row` on."""
        self.graph = graph
        self.into = into
        self.row = row
        self._invariant = {instruction.result for instruction in graph.entry.instructions}
        self._wide: dict[Register, Operand] = {}

    def dropped(self, start: Block, end: Block) -> Operand | None:
        """A word with a bit set for each row that goes idly from `start` to `end`, if any can be seen to."""
        blocks = self.graph.blocks()
        sources = predecessors(blocks)
        edges: dict[Block, dict[Block, Operand]] = defaultdict(dict)
        idle: list[Operand] = []
        for block in blocks[blocks.index(start) :]:
            if block is start or (
                edges[block] and edges[block].keys() == sources[block] and block is not end
            ):
                mask = self._any(list(edges[block].values())) if block is not start else TRUE
                for target, taken in self._follow(block, mask, edges[block]):
                    if _leads_to(target, end):
                        idle.append(taken)
                    else:
                        edges[target][block] = taken
        if not idle:
            return None
        return self.graph.append(self.into, "bits", "i1", (self._any(idle),), detail=LANES)

    def _follow(
        self, block: Block, mask: Operand, edges: dict[Block, Operand]
    ) -> list[tuple[Block, Operand]]:
        """Where the block's rows go, if that can be told and it has no effect."""
        for phi in block.phis:
            if values := self._widened([phi.sources[source] for source in edges]):
                result = values[0]
                for value, taken in list(zip(values, edges.values(), strict=True))[1:]:
                    result = self._emit("select", phi.result.kind, taken, value, result)
                self._wide[phi.result] = result
        for instruction in block.instructions:
            if instruction.effect is Effect.GUARD:
                if not (is_odd := self._widened(instruction.operands)):
                    return []
                mask = self._both(mask, self._not(*is_odd))
            elif instruction.effect in (Effect.WRITE, Effect.TENTATIVE, Effect.SET):
                return []
            elif instruction.effect is Effect.PURE:
                self._widen(instruction)
        if len(block.targets) < 2:
            return [(target, mask) for target in block.targets]
        if not (condition := self._widened([block.condition])):
            return []
        masks = self._both(mask, *condition), self._both(mask, self._not(*condition))
        return list(zip(block.targets, masks, strict=True))

    def _widen(self, instruction: Instruction) -> None:
        operation, kind, result = instruction.operation, instruction.kind, instruction.result
        assert result is not None
        if result in self.graph.row_loads:
            base, size = self.graph.row_loads[result]
            offset = self.graph.append(self.into, "mul", "i64", (self.row, size))
            address = self.graph.append(self.into, "add", "i64", (base, offset))
            self._wide[result] = self._emit(operation, kind, address, detail=instruction.detail)
        elif OPERATIONS[operation].is_lanewise and (operands := self._widened(instruction.operands)):
            self._wide[result] = self._emit(operation, kind, *operands, detail=instruction.detail)

    def _widened(self, operands: Sequence[Operand]) -> list[Operand] | None:
        """The operands for many rows, if they all can be had. A constant serves any number."""
        registers = [o for o in operands if isinstance(o, Register) and o not in self._wide]
        if not self._invariant.issuperset(registers):
            return None
        for register in registers:
            self._wide[register] = self._emit("splat", register.kind, register)
        return [self._wide[o] if isinstance(o, Register) else o for o in operands]

    def _not(self, mask: Operand) -> Operand:
        return self._emit("xor", "i1", mask, TRUE)

    def _both(self, mask: Operand, condition: Operand) -> Operand:
        # A lane that control would not have reached may hold poison.
        return self._emit("and", "i1", mask, self._emit("freeze", "i1", condition))

    def _any(self, masks: list[Operand]) -> Operand:
        result, *others = masks
        for mask in others:
            result = self._emit("or", "i1", result, mask)
        return result

    def _emit(self, operation: str, kind: str, *operands: Operand, detail: Any = None) -> Operand:
        return self.graph.append(self.into, operation, kind, operands, detail, Effect.PURE, LANES)


def _leads_to(block: Block, end: Block) -> bool:
    while block is not end and len(block.targets) == 1 and not block.instructions and not block.phis:
        block = block.targets[0]
    return block is end
