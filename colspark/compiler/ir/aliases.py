"""Whether anything can still reach an object, going by where the registers that hold its address flow."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable

from colspark.compiler.ir.graph import Block, Graph, Instruction, Variable
from colspark.compiler.ir.operands import Operand, Register

# What can hold an address. None stands for any place in memory.
Name = Operand | Variable | None
# The names that may hold one object, two at a time and both ways round.
Pairs = frozenset[tuple[Name, Name]]


def wrongly_reused(graph: Graph, fresh: Collection[Operand], heirs: Collection[Operand]) -> set[Operand]:
    """Those `heirs`, copies of an object's address, that may not be the only way to it from then on.

    `fresh` are the registers that are given the address of a new object.
    """
    flow = _Flow(graph, {*fresh, *heirs}, heirs)
    wrong: set[Operand] = set()
    for block, pairs in flow.pairs_at_starts().items():
        for index, instruction in enumerate(block.instructions):
            if instruction.result is not None and instruction.result in heirs:
                (source,) = instruction.operands
                names = {source, *(other for name, other in pairs if name is source)}
                if None in names or _is_used(block, index + 1, names - {instruction.result}, heirs):
                    wrong.add(instruction.result)
            pairs = flow.after(instruction, pairs)
    return wrong


class _Flow:
    def __init__(self, graph: Graph, new: set[Operand], heirs: Collection[Operand]) -> None:
        self._graph, self._new = graph, new
        sources: dict[Name, list[Name]] = defaultdict(list)
        targets: dict[Name, list[Name]] = defaultdict(list)
        for block in graph.blocks():
            moves: list[tuple[Name, Name]] = [(s, p.result) for p in block.phis for s in p.sources.values()]
            moves += [
                m for i in block.instructions if i.result not in new or i.result in heirs for m in _moves(i)
            ]
            for source, target in moves:
                if isinstance(source, Register | Variable):
                    sources[target].append(source)
                    targets[source].append(target)
        # Only these are followed: the names whose objects may come to an heir, and all that those may go to.
        self._names = _closure(_closure(heirs, sources), targets)

    def pairs_at_starts(self) -> dict[Block, Pairs]:
        blocks = self._graph.blocks()
        known: dict[Block, Pairs] = {self._graph.entry: frozenset()}
        pending = {self._graph.entry}
        while pending:
            for block in (block for block in blocks if block in pending):
                pending.remove(block)
                pairs = known[block]
                for instruction in block.instructions:
                    pairs = self.after(instruction, pairs)
                for target in block.targets:
                    phis = (phi for phi in target.phis if phi.result in self._names)
                    arriving = self._moved(pairs, [(phi.sources[block], phi.result) for phi in phis])
                    if target not in known or not arriving <= known[target]:
                        known[target] = arriving.union(known.get(target, ()))
                        pending.add(target)
        return known

    def after(self, instruction: Instruction, pairs: Pairs) -> Pairs:
        if instruction.operation == "store" and (stored := instruction.operands[1]) in self._names:
            return (
                pairs
                | {(stored, None)}
                | {(other, None) for name, other in pairs if name is stored and other}
            )
        target = instruction.detail if instruction.operation == "set" else instruction.result
        if target is None or target not in self._names:
            return pairs
        if target in self._new:
            return self._moved(pairs, [(0, target)])
        if moves := _moves(instruction):
            return self._moved(pairs, moves)
        return self._moved(pairs, [(0, target)]) | {(target, None)}

    def _moved(self, pairs: Pairs, moves: list[tuple[Name, Name]]) -> Pairs:
        """After these moves, which happen at once. One from a constant only makes its target forget."""
        if not moves:
            return pairs
        targets = {target for _, target in moves}

        def holders(name: Name) -> list[Name]:
            """The names that now hold what this one held."""
            return [name] * (name not in targets) + [target for source, target in moves if source is name]

        itself = {(source, source) for source, _ in moves if source in self._names}
        return frozenset(
            (a, b) for x, y in pairs | itself for a in holders(x) for b in holders(y) if a is not b
        )


def _closure(start: Iterable[Name], edges: dict[Name, list[Name]]) -> set[Name]:
    found = set(start)
    pending = list(found)
    while pending:
        new = set(edges[pending.pop()]) - found
        found |= new
        pending += new
    return found


def _is_used(block: Block, index: int, names: set[Name], heirs: Collection[Operand]) -> bool:
    """Whether what these names hold is used, from an instruction on. A move counts only if to an heir."""
    pending, seen = [(block, index, names)], defaultdict[Block, set[Name]](set)
    while pending:
        block, index, held = pending.pop()
        for instruction in block.instructions[index:]:
            moves = _moves(instruction)
            if (not moves or instruction.result in heirs) and not held.isdisjoint(instruction.operands):
                return True
            reached = {target for source, target in moves if source in held}
            held = held - {instruction.result, *(target for _, target in moves)} | reached
        for target in block.targets:
            arriving = held - {phi.result for phi in target.phis}
            arriving |= {phi.result for phi in target.phis if phi.sources[block] in held}
            if new := arriving - seen[target]:
                seen[target] |= new
                pending.append((target, 0, new))
    return False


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
