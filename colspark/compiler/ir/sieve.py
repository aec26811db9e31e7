"""Finds, with vector instructions, the rows that a kernel would drop without doing anything.

The cheap start of the row loop's body is copied with each value widened to many rows. A row is dropped only
if its path through that copy passes every guard and comes to the end of the body with no effect. All other
rows take the ordinary body from its start, so the sieve decides nothing but which rows to look at.
"""

from __future__ import annotations

import re
from collections import defaultdict

from colspark.compiler.ir.graph import Block, Effect, Graph, Instruction, Operand

# The rows in one vector. A mask of 64 rows is made of several.
LANES = 16

_BINARY = re.compile(
    r"(add|sub|mul|and|or|xor|shl|lshr|ashr|f(?:add|sub|mul|div)|[if]cmp \w+) (\w+) (\S+), (\S+)"
)
_CAST = re.compile(r"(zext|sext|trunc|bitcast|fpext|sitofp) (\w+) (\S+) to (\w+)")
_SELECT = re.compile(r"select i1 (\S+), (\w+) (\S+), \w+ (\S+)")
_CALL = re.compile(r"call double @llvm\.(fabs|sqrt)\.f64\(double (\S+)\)")
_PARTS = re.compile(r"call \{i64, i1\} @llvm\.(sadd|ssub)\.with\.overflow\.i64\(i64 (\S+), i64 (\S+)\)")
_PART = re.compile(r"extractvalue \{i64, i1\} (\S+), (\d)")


def _vector(kind: str) -> str:
    return f"<{LANES} x {kind}>"


_MASK = _vector("i1")
_PAIR = f"{{{_vector('i64')}, {_MASK}}}"


class Sieve:
    def __init__(self, graph: Graph, into: Block, row: Operand, checks_bounds: bool) -> None:
        """Instructions are added to `into`, for the rows from `row` on."""
        self.graph = graph
        self.into = into
        self.row = row
        self.checks_bounds = checks_bounds
        self._invariant = {instruction.result for instruction in graph.entry.instructions}
        self._wide: dict[str, str] = {}

    def dropped(self, start: Block, end: Block) -> Operand | None:
        """A word with a bit set for each row that goes idly from `start` to `end`, if any can be seen to."""
        sources: dict[Block, set[Block]] = defaultdict(set)
        blocks = self.graph.blocks()
        for block in blocks:
            for target in block.targets:
                sources[target].add(block)
        edges: dict[Block, dict[Block, str]] = defaultdict(dict)
        idle: list[str] = []
        for block in blocks[blocks.index(start) :]:
            if block is start or (
                edges[block] and edges[block].keys() == sources[block] and block is not end
            ):
                mask = self._any(list(edges[block].values())) if block is not start else "splat (i1 true)"
                for target, taken in self._follow(block, mask, edges[block]):
                    if _leads_to(target, end):
                        idle.append(taken)
                    else:
                        edges[target][block] = taken
        if not idle:
            return None
        bits = self._let(f"bitcast {_MASK} {self._any(idle)} to i{LANES}")
        return self._let(f"zext i{LANES} {bits} to i64")

    def _follow(self, block: Block, mask: str, edges: dict[Block, str]) -> list[tuple[Block, str]]:
        """Where the block's rows go, if that can be told and it has no effect."""
        for phi in block.phis:
            values = [self._operand(phi.kind, phi.sources[source]) for source in edges]
            if all(values):
                result, kind = values[0], _vector(phi.kind)
                for value, taken in list(zip(values, edges.values(), strict=True))[1:]:
                    result = self._let(f"select {_MASK} {taken}, {kind} {value}, {kind} {result}")
                self._wide[phi.result] = str(result)
        for instruction in block.instructions:
            if instruction.effect is Effect.GUARD:
                if (is_odd := self._operand("i1", instruction.text)) is None:
                    return []
                mask = self._both(mask, self._not(is_odd))
            elif instruction.effect in (Effect.WRITE, Effect.TENTATIVE, Effect.SET):
                return []
            elif (
                instruction.result
                and instruction.effect is Effect.PURE
                and (text := self._widen(instruction))
            ):
                self._wide[instruction.result] = self._let(text)
        if len(block.targets) < 2:
            return [(target, mask) for target in block.targets]
        if (condition := self._operand("i1", block.condition)) is None:
            return []
        masks = self._both(mask, condition), self._both(mask, self._not(condition))
        return list(zip(block.targets, masks, strict=True))

    def _widen(self, instruction: Instruction) -> str | None:
        text = instruction.text
        if instruction.result in self.graph.row_loads:
            kind, base, size = self.graph.row_loads[instruction.result]
            address = self._let(f"add i64 {base}, {self._let(f'mul i64 {self.row}, {size}')}")
            check = f"call void @check(i64 {address}, i64 {size * LANES})\n" if self.checks_bounds else ""
            return f"{check}load {_vector(kind)}, ptr {self._let(f'inttoptr i64 {address} to ptr')}, align 1"
        operands: list[str | None] = [None]
        if found := _BINARY.fullmatch(text):
            name, kind, *rest = found.groups()
            a, b = operands = [self._operand(kind, operand) for operand in rest]
            text = f"{name} {_vector(kind)} {a}, {b}"
        elif found := _CAST.fullmatch(text):
            name, kind, value, target = found.groups()
            operands = [self._operand(kind, value)]
            text = f"{name} {_vector(kind)} {operands[0]} to {_vector(target)}"
        elif found := _SELECT.fullmatch(text):
            condition, kind, *rest = found.groups()
            c, a, b = operands = [self._operand("i1", condition), *(self._operand(kind, o) for o in rest)]
            text = f"select {_MASK} {c}, {_vector(kind)} {a}, {_vector(kind)} {b}"
        elif found := _CALL.fullmatch(text):
            operands, kind = [self._operand("double", found[2])], _vector("double")
            text = f"call {kind} @llvm.{found[1]}.v{LANES}f64({kind} {operands[0]})"
        elif found := _PARTS.fullmatch(text):
            a, b = operands = [self._operand("i64", operand) for operand in found.groups()[1:]]
            kind = _vector("i64")
            text = f"call {_PAIR} @llvm.{found[1]}.with.overflow.v{LANES}i64({kind} {a}, {kind} {b})"
        elif found := _PART.fullmatch(text):
            operands = [self._wide.get(found[1])]
            text = f"extractvalue {_PAIR} {operands[0]}, {found[2]}"
        return text if all(operands) else None

    def _operand(self, kind: str, operand: Operand) -> str | None:
        name = str(operand)
        if not name.startswith("%"):
            return f"splat ({kind} {name})"
        if name in self._invariant and name not in self._wide:
            first = self._let(f"insertelement {_vector(kind)} poison, {kind} {name}, i32 0")
            both = f"{_vector(kind)} {first}, {_vector(kind)} poison"
            self._wide[name] = self._let(f"shufflevector {both}, {_vector('i32')} zeroinitializer")
        return self._wide.get(name)

    def _not(self, mask: str) -> str:
        return self._let(f"xor {_MASK} {mask}, splat (i1 true)")

    def _both(self, mask: str, condition: str) -> str:
        # A lane that control would not have reached may hold poison.
        return self._let(f"and {_MASK} {mask}, {self._let(f'freeze {_MASK} {condition}')}")

    def _any(self, masks: list[str]) -> str:
        result, *others = masks
        for mask in others:
            result = self._let(f"or {_MASK} {result}, {mask}")
        return result

    def _let(self, text: str) -> str:
        self.into.instructions.append(Instruction(Effect.PURE, text, name := self.graph.new_name()))
        return name


def _leads_to(block: Block, end: Block) -> bool:
    while block is not end and len(block.targets) == 1 and not block.instructions and not block.phis:
        block = block.targets[0]
    return block is end
