"""Checks that a graph is well formed. With COLSPARK_CHECK_IR=1, as in the tests, it runs after each pass."""

from __future__ import annotations

import os
from collections.abc import Iterator

from colspark.compiler.ir.graph import Block, Graph, Instruction, Variable, predecessors
from colspark.compiler.ir.operands import FLOAT_KINDS, INT_KINDS, KINDS, Operand, Real, Register, Truth
from colspark.compiler.ir.operations import CHECKED, FROM_SCALARS, OPERATIONS
from colspark.compiler.ir.printer import show_graph, show_instruction


class InvalidGraph(AssertionError):
    """A rule or a pass has written something meaningless."""


def enabled() -> bool:
    return os.environ.get("COLSPARK_CHECK_IR") == "1"


def check(graph: Graph) -> None:
    """Every operand is of the kind that its place wants, and is computed on every path that leads there."""
    if fault := next(_Checker(graph).faults(), None):
        raise InvalidGraph(f"{fault}, in:\n{show_graph(graph)}")


class _Checker:
    def __init__(self, graph: Graph) -> None:
        self.blocks = graph.blocks()
        self.sources = predecessors(self.blocks)
        # Any guard may lead there.
        self.sources[graph.aside].add(graph.entry)
        self.dominators = self._find_dominators()
        # For each register: its block, its position there, and the operation that gives it.
        self.definitions: dict[Register, tuple[Block, int, str]] = {}

    def faults(self) -> Iterator[str]:
        for block in self.blocks:
            results = [(phi.result, -1, "phi") for phi in block.phis]
            results += [(i.result, at, i.operation) for at, i in enumerate(block.instructions) if i.result]
            for result, at, operation in results:
                if result in self.definitions:
                    yield f"{result} is defined twice"
                self.definitions[result] = block, at, operation
        for block in self.blocks:
            yield from self._block_faults(block)

    def _block_faults(self, block: Block) -> Iterator[str]:
        for phi in block.phis:
            for source in self.sources[block]:
                if source not in phi.sources:
                    yield f"{phi.result} has no value from {source.label}"
                for fault in self._use(
                    phi.sources[source], phi.result.kind, 1, source, len(source.instructions)
                ):
                    yield f"{phi.result}: {fault}"
        for at, instruction in enumerate(block.instructions):
            for fault in self._instruction_faults(instruction, block, at):
                yield f"`{show_instruction(instruction)}`: {fault}"
        if len(block.targets) == 2:
            for fault in self._use(block.condition, "i1", 1, block, len(block.instructions)):
                yield f"the branch of {block.label}: {fault}"

    def _instruction_faults(self, instruction: Instruction, block: Block, at: int) -> Iterator[str]:
        form, operands, detail = OPERATIONS[instruction.operation], instruction.operands, instruction.detail
        if instruction.kind not in form.kinds:
            yield f"the operation does not take {instruction.kind}"
        if isinstance(detail, Variable) and detail.kind != instruction.kind:
            yield f"the variable is {detail.kind}"
        gives = form.result_kind(instruction.kind, detail)
        if gives != (instruction.result and instruction.result.kind) or (gives and gives not in KINDS):
            yield f"its result cannot be {gives}"
        kinds = instruction.operand_kinds
        if len(operands) != len(kinds):
            yield f"it takes {len(kinds)} operands"
        lanes = 1 if instruction.operation in FROM_SCALARS else instruction.lanes
        for operand, kind in zip(operands, kinds, strict=True):
            yield from self._use(operand, kind, lanes, block, at)
        if instruction.operation == "overflowed":
            (operand,) = operands
            if not isinstance(operand, Register) or self.definitions[operand][2] not in CHECKED:
                yield "its operand is not the result of a checked operation"

    def _use(self, operand: Operand, kind: str, lanes: int, block: Block, at: int) -> Iterator[str]:
        if not isinstance(operand, Register):
            if not _is_constant_of(operand, kind):
                yield f"{operand!r} is no constant of {kind}"
            return
        if (operand.kind, operand.lanes) != (kind, lanes):
            yield f"{operand} is {operand.lanes} x {operand.kind}, where {lanes} x {kind} is wanted"
        home, position, _ = self.definitions.get(operand, (None, 0, ""))
        if not (position < at if home is block else home in self.dominators[block]):
            yield f"{operand} is not defined on every path to here"

    def _find_dominators(self) -> dict[Block, set[Block]]:
        """For each block, those that every path to it passes through."""
        entry, *others = self.blocks
        found = {entry: {entry}}
        is_changed = True
        while is_changed:
            is_changed = False
            for block in others:
                known = [found[source] for source in self.sources[block] if source in found]
                dominators = set.intersection(*known) | {block}
                is_changed |= dominators != found.get(block)
                found[block] = dominators
        return found


def _is_constant_of(operand: object, kind: str) -> bool:
    if kind in INT_KINDS:
        bits = int(kind[1:])
        return (
            isinstance(operand, int)
            and not isinstance(operand, bool)
            and -(2 ** (bits - 1)) <= operand < 2**bits
        )
    return isinstance(operand, Real if kind in FLOAT_KINDS else Truth)
