"""Writes a graph in LLVM's language. This is the last step: nothing but LLVM reads the text."""

from __future__ import annotations

from colspark.compiler.ir.graph import Block, Callee, Graph, Instruction
from colspark.compiler.ir.operands import SIZES, Operand, Real, Register
from colspark.compiler.ir.operations import CHECKED, FROM_SCALARS, OPERATIONS, TARGET, Effect

_RARELY = ", !prof !0"
# Stops LLVM from making a branch of each part of a condition.
_WHOLE = ", !unpredictable !1"
_METADATA = '!0 = !{!"branch_weights", i32 1, i32 100000}\n!1 = !{}'
_SUFFIXES = {"double": "f64", "float": "f32"}

# The operations whose form is not the usual one. {0} and so on are the operands, {r} is the result or another
# name of the instruction's own, {t} is its type, {mask} that of its conditions, and {d} is its detail.
_FORMS = {
    "select": "{r} = select {mask} {0}, {t} {1}, {t} {2}",
    "blend": "{r} = select {mask} {0}, {t} {1}, {t} {2}" + _WHOLE,
    "copy": "{r} = bitcast {t} {0} to {t}",
    "hide": '{r} = call i64 asm "", "=r,0"(i64 {0}) nounwind memory(none)',
    "need": 'call void asm sideeffect "", "r"(i64 {0}) nounwind memory(inaccessiblemem: readwrite)',
    "llvm.ctlz": "{r} = call {t} @llvm.ctlz.{t}({t} {0}, i1 false)",
    "llvm.cttz": "{r} = call {t} @llvm.cttz.{t}({t} {0}, i1 false)",
    "overflowed": "{r} = extractvalue {{{t}, {mask}}} {0}.both, 1",
    "bits": "{r}.bits = bitcast {t} {0} to i{d}\n{r} = zext i{d} {r}.bits to i64",
    "load": "{r}.at = inttoptr i64 {0} to ptr\n{r} = load {t}, ptr {r}.at, align 1",
    "width": "{r} = load i64, ptr @width.{d}",
    "load_column": "{r} = call {t} @column.{d}.{lanes}(i64 {0})",
    "store": "{r}.at = inttoptr i64 {0} to ptr\nstore {t} {1}, ptr {r}.at, align 1",
    "element": "{r}.start = inttoptr i64 {0} to ptr\n{r}.at = getelementptr {t}, ptr {r}.start, i64 {1}\n"
    "{r} = ptrtoint ptr {r}.at to i64",
    "watch": "{r}.at = inttoptr i64 {0} to ptr\n{r} = load volatile i64, ptr {r}.at",
    "read_frame": "{r}.at = getelementptr i64, ptr %frame, i64 {d}\n{r} = load i64, ptr {r}.at",
    "write_frame": "{r}.at = getelementptr i64, ptr %frame, i64 {d}\nstore i64 {0}, ptr {r}.at",
    "get": "{r} = load {t}, ptr {d.name}",
    "set": "store {t} {0}, ptr {d.name}",
    "get_item": "{r}.at = getelementptr {t}, ptr {d.name}, i64 {0}\n{r} = load {t}, ptr {r}.at",
    "set_item": "{r}.at = getelementptr {t}, ptr {d.name}, i64 {0}\nstore {t} {1}, ptr {r}.at",
    "call_host": "{r}.host = inttoptr i64 {0} to ptr\n"
    "{r} = call i64 {r}.host(ptr %frame, i64 {1}, i64 {2}, i64 {3}) cold",
    "call_kernel": "{r}.kernel = inttoptr i64 {0} to ptr\n{r}.frame = inttoptr i64 {1} to ptr\n"
    "{r} = call i64 {r}.kernel(ptr {r}.frame)",
}


def to_llvm(graph: Graph) -> str:
    """`i64 @entry(ptr %frame)`, which returns the status of the block that it ends in."""
    blocks = graph.blocks()
    # Each guard cuts its block in two, and a phi must name the last piece.
    ends = {b: f"{b.label}.{sum(i.effect is Effect.GUARD for i in b.instructions)}" for b in blocks}
    lines = ["define i64 @entry(ptr noalias %frame) nounwind {"]
    for block in blocks:
        lines.append(f"{block.label}.0:")
        if block is graph.entry:
            lines += [f"{v.name} = alloca {v.kind}, i32 {v.length}" for v in graph.variables]
        for phi in block.phis:
            sources = ", ".join(f"[{_text(v)}, %{ends[b]}]" for b, v in phi.sources.items() if b in ends)
            lines.append(f"{phi.result} = phi {phi.result.kind} {sources}")
        _write_instructions(graph, block, lines)
        lines.append(_ending(block, graph.aside))
    declarations = [_declaration(callee) for callee in graph.callees() if callee.routine is None]
    return "\n".join([*lines, "}", _METADATA, *declarations])


def _write_instructions(graph: Graph, block: Block, lines: list[str]) -> None:
    piece = 0
    for instruction in block.instructions:
        if instruction.effect is Effect.GUARD:
            piece += 1
            label, aside = f"{block.label}.{piece}", graph.aside.label
            *first, last = instruction.operands
            lines += [f"br i1 {f}, label %{label}.if, label %{label}{_RARELY}\n{label}.if:" for f in first]
            lines.append(f"br i1 {last}, label %{aside}.0, label %{label}{_RARELY}{_WHOLE}\n{label}:")
            continue
        if graph.checks_bounds and instruction.operation in ("load", "store"):
            size = SIZES[instruction.kind] * instruction.lanes
            lines.append(f"call void @check(i64 {instruction.operands[0]}, i64 {size})")
        lines.append(_instruction(instruction, f"%line{len(lines)}"))


def _instruction(instruction: Instruction, spare_name: str) -> str:
    operation, kind, lanes = instruction.operation, instruction.kind, instruction.lanes
    result, detail = instruction.result or spare_name, instruction.detail
    type, mask = type_text(kind, lanes), type_text("i1", lanes)
    operands = [_text(operand) for operand in instruction.operands]
    if lanes > 1 and operation not in FROM_SCALARS:
        operands = [
            text if isinstance(operand, Register) else f"splat ({own} {text})"
            for text, operand, own in zip(
                operands, instruction.operands, instruction.operand_kinds, strict=True
            )
        ]
    if operation in _FORMS:
        return _FORMS[operation].format(*operands, r=result, t=type, mask=mask, d=detail, lanes=lanes)
    if operation == "call":
        return _call(instruction, operands)
    if operation == "splat":
        first = f"{result}.first = insertelement {type} poison, {kind} {operands[0]}, i32 0"
        both = f"{type} {result}.first, {type} poison"
        return f"{first}\n{result} = shufflevector {both}, {type_text('i32', lanes)} zeroinitializer"
    if OPERATIONS[operation].result is TARGET:
        return f"{result} = {operation} {type} {operands[0]} to {type_text(detail, lanes)}"
    if operation in CHECKED or operation.startswith("llvm."):
        suffix = (f"v{lanes}" if lanes > 1 else "") + _SUFFIXES.get(kind, kind)
        arguments = ", ".join(f"{type} {operand}" for operand in operands)
        if operation not in CHECKED:
            return f"{result} = call {type} @{operation}.{suffix}({arguments})"
        pair = f"{{{type}, {mask}}}"
        call = f"{result}.both = call {pair} @llvm.{operation}.with.overflow.{suffix}({arguments})"
        return f"{call}\n{result} = extractvalue {pair} {result}.both, 0"
    return f"{result} = {operation} {type} {', '.join(operands)}"


def _call(instruction: Instruction, operands: list[str]) -> str:
    callee: Callee = instruction.detail
    arguments = ", ".join(map("{} {}".format, callee.parameters, operands))
    call = f"call {callee.result} @{callee.symbol}({arguments})"
    if callee.routine is None and callee.definition is None:
        # LLVM may not replace the C library's function by a near equivalent.
        call += " nobuiltin memory(none) willreturn"
    return f"{instruction.result} = {call}" if instruction.result else call


def _declaration(callee: Callee) -> str:
    return (
        callee.definition
        or f"declare {callee.result} @{callee.symbol}({', '.join(callee.parameters)}) nounwind"
    )


def _ending(block: Block, aside: Block) -> str:
    match block.targets:
        case (yes, no):
            weights = _RARELY if block.is_rare else _WHOLE if block.is_merged else ""
            return f"br i1 {block.condition}, label %{yes.label}.0, label %{no.label}.0{weights}"
        case (target,):
            return f"br label %{target.label}.0"
    return f"br label %{aside.label}.0" if block.status is None else f"ret i64 {block.status}"


def type_text(kind: str, lanes: int) -> str:
    return kind if lanes == 1 else f"<{lanes} x {kind}>"


def _text(operand: Operand) -> str:
    return "0x" + operand.bits.hex().upper() if isinstance(operand, Real) else str(operand)
