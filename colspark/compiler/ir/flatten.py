"""Turns branches into selects.

Python's `and`, `or` and `if` are branches, and on real data they are mispredicted at a cost of some twenty
cycles each. Where all that lies between a branch and the place where its arms meet again is cheap and safe,
both arms run, their checks are gathered at the end, and their writes to variables follow those checks.
"""

from __future__ import annotations

from collections import defaultdict

from colspark.compiler.ir.graph import Block, Effect, Graph, Instruction, Operand, Phi, Variable

# Running this many instructions for nothing costs about as much as one misprediction.
MAX_SPECULATED = 64

_NEGATIVE_ZERO = "0x8000000000000000"
# The processor starts the oldest instruction first, so a value that a loop waits for should come before its
# checks. LLVM would move it after them.
_NEEDED_HERE = 'call void asm sideeffect "", "r"(i64 {}) nounwind memory(inaccessiblemem: readwrite)'


def flatten(graph: Graph) -> None:
    blocks = graph.blocks()
    sources: dict[Block, set[Block]] = defaultdict(set)
    for block in blocks:
        for target in block.targets:
            sources[target].add(block)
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
        self.seldom: list[Operand] = []
        self.current: dict[Variable, Operand] = {}
        self.changed: dict[Variable, None] = {}
        self.texts = {i.result: i.text for i in head.instructions if i.result}
        self.same_as: dict[str, Operand] = {}

    def merge(self, region: list[Block], exits: list[Block]) -> None:
        head = self.head
        self.leave(head, "true", head.condition)
        for block in region:
            self.absorb(block)
        for block in exits:
            for phi in block.phis:
                value = self.chosen(phi, block)
                phi.sources = {b: v for b, v in phi.sources.items() if b not in self.edges[block]}
                phi.sources[head] = value
                if self.seldom and phi.kind == "i64":
                    head.instructions.append(Instruction(Effect.TENTATIVE, _NEEDED_HERE.format(value)))
        for guard in self.seldom + ([self.any(self.odd)] if self.odd else []):
            head.instructions.append(Instruction(Effect.GUARD, str(guard)))
        for variable in self.changed:
            head.instructions.append(Instruction(Effect.SET, str(self.current[variable]), None, variable))
        head.condition = self.any(list(self.edges[exits[0]].values())) if len(exits) == 2 else "true"
        head.targets, head.is_merged = tuple(exits), True

    def absorb(self, block: Block) -> None:
        mask = self.any(list(self.edges[block].values()))
        for phi in block.phis:
            self.alias(phi.result, phi.kind, self.chosen(phi, block))
        for instruction in block.instructions:
            variable = instruction.variable
            if instruction.effect is Effect.GUARD:
                is_odd = self.let(f"freeze i1 {instruction.text}")
                if instruction.text in self.graph.seldom:
                    self.seldom.append(f"{is_odd} {mask}")
                else:
                    self.odd.append(self.both(mask, is_odd))
            elif variable and instruction.result:
                self.alias(instruction.result, variable.kind, self.get(variable))
            elif variable:
                self.current[variable] = self.select(
                    mask, variable.kind, instruction.text, self.get(variable)
                )
                self.changed[variable] = None
            else:
                self.head.instructions.append(instruction)
                if instruction.result:
                    self.texts[instruction.result] = instruction.text
        if not block.targets:
            self.odd.append(mask)
        # A speculated operand may be poison, which must not reach a mask.
        self.leave(block, mask, self.let(f"freeze i1 {block.condition}"))

    def leave(self, block: Block, mask: Operand, condition: Operand) -> None:
        if len(block.targets) == 2:
            yes, no = block.targets
            self.edges[yes][block] = self.both(mask, condition)
            self.edges[no][block] = self.both(mask, self.let(f"xor i1 {condition}, true"))
        elif block.targets:
            self.edges[block.targets[0]][block] = mask

    def chosen(self, phi: Phi, block: Block) -> Operand:
        *others, (last, _) = self.edges[block].items()
        value = phi.sources[last]
        for source, mask in reversed(others):
            value = self.select(mask, phi.kind, phi.sources[source], value)
        return value

    def get(self, variable: Variable) -> Operand:
        if variable not in self.current:
            name = self.current[variable] = self.graph.new_name()
            self.head.instructions.append(Instruction(Effect.GET, "", name, variable))
        return self.current[variable]

    def select(self, mask: Operand, kind: str, yes: Operand, no: Operand) -> Operand:
        if yes == no:
            return yes
        if kind != "double":
            return self.let(f"select i1 {mask}, {kind} {yes}, {kind} {no}, !unpredictable !1")
        if self.texts.get(str(mask), "").startswith("fcmp"):
            return self.let(f"select i1 {mask}, double {yes}, double {no}")
        match self.texts.get(str(yes), "").replace(",", "").split():
            case ["fadd", "double", total, term] if self.same_as.get(total, total) == no:
                # Adding -0.0 changes no float, and keeps the select out of a running total's way.
                return self.let(f"fadd double {no}, {self.select(mask, kind, term, _NEGATIVE_ZERO)}")
        # x86 has no conditional move for floats, and LLVM would branch; the empty assembly hides the floats.
        words = (self.let(f"bitcast double {value} to i64") for value in (yes, no))
        word = self.select(mask, "i64", *words)
        hidden = self.let(f'call i64 asm "", "=r,0"(i64 {word}) nounwind memory(none)')
        return self.let(f"bitcast i64 {hidden} to double")

    def both(self, a: Operand, b: Operand) -> Operand:
        return b if a == "true" else self.let(f"and i1 {a}, {b}")

    def any(self, masks: list[Operand]) -> Operand:
        result, *others = masks
        for mask in others:
            result = self.let(f"or i1 {result}, {mask}")
        return result

    def alias(self, name: str, kind: str, value: Operand) -> None:
        self.same_as[name] = value
        self.head.instructions.append(Instruction(Effect.PURE, f"bitcast {kind} {value} to {kind}", name))

    def let(self, text: str) -> str:
        name = self.graph.new_name()
        self.texts[name] = text
        self.head.instructions.append(Instruction(Effect.PURE, text, name))
        return name
