"""A graph as the text of an LLVM function."""

from __future__ import annotations

from colspark.compiler.ir.graph import Block, Effect, Graph

_RARELY = ", !prof !0"
# Stops LLVM from making a branch of each part of a condition.
_WHOLE = ", !unpredictable !1"
_METADATA = '!0 = !{!"branch_weights", i32 1, i32 100000}\n!1 = !{}'


def to_text(graph: Graph) -> str:
    """`i64 @entry(ptr %frame)`, which returns the status of the block that it ends in."""
    blocks = graph.blocks()
    # Each guard cuts its block in two, and a phi must name the last piece.
    ends = {b: f"{b.label}.{sum(i.effect is Effect.GUARD for i in b.instructions)}" for b in blocks}
    lines = ["define i64 @entry(ptr noalias %frame) nounwind {"]
    for block in blocks:
        lines.append(f"{block.label}.0:")
        if block is graph.entry:
            lines += [f"{variable.name} = alloca {variable.kind}" for variable in graph.variables]
        for phi in block.phis:
            sources = ", ".join(f"[{value}, %{ends[b]}]" for b, value in phi.sources.items() if b in ends)
            lines.append(f"{phi.result} = phi {phi.kind} {sources}")
        lines += _instructions(block, graph.aside)
        lines.append(_ending(block, graph.aside))
    return "\n".join([*lines, "}", _METADATA])


def _instructions(block: Block, aside: Block) -> list[str]:
    lines = []
    piece = 0
    for instruction in block.instructions:
        text, result, variable = instruction.text, instruction.result, instruction.variable
        if instruction.effect is Effect.GUARD:
            piece += 1
            label = f"{block.label}.{piece}"
            *first, last = text.split()
            lines += [f"br i1 {f}, label %{label}.if, label %{label}{_RARELY}\n{label}.if:" for f in first]
            lines.append(f"br i1 {last}, label %{aside.label}.0, label %{label}{_RARELY}{_WHOLE}\n{label}:")
        elif variable and result:
            lines.append(f"{result} = load {variable.kind}, ptr {variable.name}")
        elif variable:
            lines.append(f"store {variable.kind} {text}, ptr {variable.name}")
        elif result:
            before, newline, last = text.rpartition("\n")
            lines.append(f"{before}{newline}{result} = {last}")
        else:
            lines.append(text)
    return lines


def _ending(block: Block, aside: Block) -> str:
    match block.targets:
        case (yes, no):
            weights = _RARELY if block.is_rare else _WHOLE if block.is_merged else ""
            return f"br i1 {block.condition}, label %{yes.label}.0, label %{no.label}.0{weights}"
        case (target,):
            return f"br label %{target.label}.0"
    return f"br label %{aside.label}.0" if block.status is None else f"ret i64 {block.status}"
