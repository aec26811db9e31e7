"""Shows a graph to people: in the checker's errors, and in the debug log."""

from __future__ import annotations

from colspark.compiler.ir.graph import Block, Callee, Graph, Instruction, Variable


def show_graph(graph: Graph) -> str:
    lines = []
    for block in graph.blocks():
        lines.append(f"{block.label}:")
        for phi in block.phis:
            sources = ", ".join(f"{value} from {source.label}" for source, value in phi.sources.items())
            lines.append(f"  {phi.result} = phi {phi.result.kind} {sources}")
        lines += [f"  {show_instruction(instruction)}" for instruction in block.instructions]
        lines.append(f"  {_ending(block)}")
    return "\n".join(lines)


def show_instruction(instruction: Instruction) -> str:
    words = [instruction.operation, instruction.kind]
    if instruction.result:
        words.insert(0, f"{instruction.result} =")
    if instruction.lanes > 1:
        words.append(f"x{instruction.lanes}")
    match instruction.detail:
        case Variable(name=name) | Callee(symbol=name):
            words.append(f"[{name}]")
        case detail if detail is not None:
            words.append(f"[{detail}]")
    if instruction.operands:
        words.append(", ".join(map(str, instruction.operands)))
    return " ".join(words)


def _ending(block: Block) -> str:
    match block.targets:
        case (yes, no):
            return f"{'rarely ' if block.is_rare else ''}if {block.condition} go {yes.label} else {no.label}"
        case (target,):
            return f"go {target.label}"
    return "step aside" if block.status is None else f"return {block.status}"
