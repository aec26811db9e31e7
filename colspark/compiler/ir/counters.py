"""Drops the overflow checks of counters.

An int that starts small and only ever changes by small constants would take years to leave 64 bits. Its check
is a branch that is never taken, but Intel's cores start only two branches, shifts or selects in a cycle.
"""

from __future__ import annotations

from collections import defaultdict

from colspark.compiler.ir.graph import Graph, Instruction, Variable
from colspark.compiler.ir.operands import Operand
from colspark.compiler.ir.operations import Effect

LARGEST_START = 2**32
LARGEST_STEP = 16


def uncheck_counters(graph: Graph) -> None:
    counters = _counters(graph)
    never = set()
    for instruction in graph.instructions():
        if instruction.operation == "overflowed" and instruction.operands[0] in counters:
            never.add(instruction.result)
    for block in graph.blocks() if never else ():
        block.instructions = [
            i for i in block.instructions if i.operation != "guard" or i.operands[0] not in never
        ]


def _counters(graph: Graph) -> set[Operand | Variable]:
    """Every candidate is taken for a counter, until one of its sources turns out not to be."""
    sources: dict[Operand | Variable, list[Operand | Variable]] = defaultdict(list)
    for block in graph.blocks():
        for phi in block.phis:
            sources[phi.result] += phi.sources.values()
        for instruction in block.instructions:
            if instruction.effect is Effect.SET:
                sources[instruction.detail] += instruction.operands
            elif instruction.result and instruction.kind == "i64" and (own := _sources_of(instruction)):
                sources[instruction.result] += own
    users = defaultdict(list)
    for name, own in sources.items():
        for source in own:
            users[source].append(name)
    counters = set(sources)
    others = [s for s in users if s not in counters and not (isinstance(s, int) and abs(s) <= LARGEST_START)]
    while others:
        for name in counters.intersection(users[others.pop()]):
            counters.remove(name)
            others.append(name)
    return counters


def _sources_of(instruction: Instruction) -> list[Operand | Variable]:
    """What must be counters for its result to be one. With nothing, it is none."""
    match instruction.operation, instruction.operands:
        case "get", _:
            return [instruction.detail]
        case "select", (_, yes, no):
            return [yes, no]
        case "sadd" | "ssub" | "add", (value, int(step)) if abs(step) <= LARGEST_STEP:
            return [value]
    return []
