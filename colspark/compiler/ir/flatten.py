"""Turns branches into selects.

Python's `and`, `or` and `if` are branches, and on real data they are mispredicted at a cost of some twenty
cycles each. Where all that lies between a branch and the place where its arms meet again is cheap and safe,
both arms run, their checks are gathered at the end, and their writes to variables follow those checks.
"""

from __future__ import annotations

from collections import defaultdict
from typing import Any

from colspark.compiler.ir.graph import Block, Graph, Instruction, Phi, Variable, predecessors
from colspark.compiler.ir.operands import TRUE, Operand, Register, double
from colspark.compiler.ir.operations import Effect

# Running this many instructions for nothing costs about as much as one misprediction.
MAX_SPECULATED = 64


def flatten(graph: Graph) -> None:
    blocks = graph.blocks()
    sources = predecessors(blocks)
    absorbed: set[Block] = set()
    for head in blocks:
        if head not in absorbed and len(head.targets) == 2 and not head.is_rare:
            region, exits = _find_region(head, sources)
            if region:
                _Flattener(graph, head).merge(region, exits)
                absorbed.update(region)
                for block in exits:
                    sources[block] = sources[block].difference(region) | {head}


def _find_region(head: Block, sources: dict[Block, set[Block]]) -> tuple[list[Block], list[Block]]:
    """The blocks after `head` that can be merged into it, and the one or two that they lead to."""
    region: list[Block] = []
    inside, frontier = {head}, list(head.targets)
    best: tuple[list[Block], list[Block]] = ([], [])
    cost = 0
    has_new_branch = False
    while len(frontier) > 1:
        ready = (b for b in frontier if b is not head and sources[b] <= inside and _can_speculate(b))
        block = min(ready, key=lambda b: len(b.instructions), default=None)
        if block is None or (cost := cost + len(block.instructions) + len(block.phis)) > MAX_SPECULATED:
            break
        region.append(block)
        inside.add(block)
        frontier.remove(block)
        frontier += [target for target in block.targets if target not in frontier]
        has_new_branch |= len(block.targets) == 2
        # With two ways out, one branch is left, which is a gain only if it stands for several.
        if len(frontier) == 1 or (len(frontier) == 2 and has_new_branch):
            best, has_new_branch = (region.copy(), frontier.copy()), False
    return best


def _can_speculate(block: Block) -> bool:
    unsafe = any(instruction.effect in (Effect.READ, Effect.WRITE) for instruction in block.instructions)
    return not unsafe and not block.is_rare and block.status is None


class _Flattener:
    def __init__(self, graph: Graph, head: Block) -> None:
        self.graph = graph
        self.head = head
        # When control would have taken each edge.
        self.edges: dict[Block, dict[Block, Operand]] = defaultdict(dict)
        self.odd: list[Operand] = []
        # Guards that keep a branch of their own: one that is never taken costs less than applying a mask.
        self.seldom: list[tuple[Operand, Operand]] = []
        self.current: dict[Variable, Operand] = {}
        self.changed: dict[Variable, None] = {}
        self.definitions: dict[Operand | None, Instruction] = {i.result: i for i in head.instructions}

    def merge(self, region: list[Block], exits: list[Block]) -> None:
        head = self.head
        self.leave(head, TRUE, head.condition)
        for block in region:
            self.absorb(block)
        for block in exits:
            for phi in block.phis:
                value = self.chosen(phi, block)
                phi.sources = {b: v for b, v in phi.sources.items() if b not in self.edges[block]}
                phi.sources[head] = value
                if self.seldom and phi.result.kind == "i64":
                    # The processor starts the oldest instruction first, so a value that a loop waits for
                    # should come before its checks. LLVM would move it after them.
                    self.emit("need", "i64", value)
        is_odd = self.any(self.odd) if self.odd else None
        for conditions in self.seldom:
            self.emit("guard_both", "i1", *conditions)
        if is_odd is not None:
            self.emit("guard", "i1", is_odd)
        for variable in self.changed:
            self.emit("set", variable.kind, self.current[variable], detail=variable)
        head.condition = self.any(list(self.edges[exits[0]].values())) if len(exits) == 2 else TRUE
        head.targets, head.is_merged = tuple(exits), True

    def absorb(self, block: Block) -> None:
        mask = self.any(list(self.edges[block].values()))
        for phi in block.phis:
            self.alias(phi.result, self.chosen(phi, block))
        for instruction in block.instructions:
            variable = instruction.detail
            if instruction.effect is Effect.GUARD:
                (condition,) = instruction.operands
                is_odd = self.emit("freeze", "i1", condition)
                if condition in self.graph.seldom:
                    self.seldom.append((is_odd, mask))
                else:
                    self.odd.append(self.both(mask, is_odd))
            elif instruction.effect is Effect.GET and instruction.result:
                self.alias(instruction.result, self.get(variable))
            elif instruction.effect is Effect.SET:
                (value,) = instruction.operands
                self.current[variable] = self.select(mask, variable.kind, value, self.get(variable))
                self.changed[variable] = None
            else:
                self.keep(instruction)
        if not block.targets:
            self.odd.append(mask)
        # A speculated operand may be poison, which must not reach a mask.
        self.leave(block, mask, self.emit("freeze", "i1", block.condition))

    def leave(self, block: Block, mask: Operand, condition: Operand) -> None:
        if len(block.targets) == 2:
            yes, no = block.targets
            self.edges[yes][block] = self.both(mask, condition)
            self.edges[no][block] = self.both(mask, self.emit("xor", "i1", condition, TRUE))
        elif block.targets:
            self.edges[block.targets[0]][block] = mask

    def chosen(self, phi: Phi, block: Block) -> Operand:
        *others, (last, _) = self.edges[block].items()
        value = phi.sources[last]
        for source, mask in reversed(others):
            value = self.select(mask, phi.result.kind, phi.sources[source], value)
        return value

    def get(self, variable: Variable) -> Operand:
        if variable not in self.current:
            self.current[variable] = self.emit("get", variable.kind, detail=variable)
        return self.current[variable]

    def select(self, mask: Operand, kind: str, yes: Operand, no: Operand) -> Operand:
        if yes == no:
            return yes
        if kind != "double":
            return self.emit("blend", kind, mask, yes, no)
        if (test := self.definitions.get(mask)) and test.operation.startswith("fcmp"):
            return self.emit("select", kind, mask, yes, no)
        addition = self.definitions.get(yes)
        if addition and addition.operation == "fadd" and self.original(addition.operands[0]) == no:
            # Adding -0.0 changes no float, and keeps the select out of a running total's way.
            return self.emit("fadd", kind, no, self.select(mask, kind, addition.operands[1], double(-0.0)))
        # x86 has no conditional move for floats, and LLVM would branch if it saw that these are floats.
        words = (self.emit("bitcast", kind, value, detail="i64") for value in (yes, no))
        hidden = self.emit("hide", "i64", self.select(mask, "i64", *words))
        return self.emit("bitcast", "i64", hidden, detail=kind)

    def both(self, a: Operand, b: Operand) -> Operand:
        return b if a is TRUE else self.emit("and", "i1", a, b)

    def any(self, masks: list[Operand]) -> Operand:
        result, *others = masks
        for mask in others:
            result = self.emit("or", "i1", result, mask)
        return result

    def alias(self, register: Register, value: Operand) -> None:
        self.keep(Instruction("copy", register.kind, (value,), register, Effect.PURE))

    def original(self, operand: Operand) -> Operand:
        definition = self.definitions.get(operand)
        return definition.operands[0] if definition and definition.operation == "copy" else operand

    def keep(self, instruction: Instruction) -> None:
        self.head.instructions.append(instruction)
        self.definitions[instruction.result] = instruction

    def emit(self, operation: str, kind: str, *operands: Operand, detail: Any = None) -> Operand:
        result = self.graph.append(self.head, operation, kind, operands, detail)
        self.definitions[result] = self.head.instructions[-1]
        return result
