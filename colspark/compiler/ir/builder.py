"""Writes instructions and structured control flow into a graph."""

from __future__ import annotations

import struct
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from colspark.compiler.ir.graph import Block, Effect, Graph, Instruction, Operand, Variable
from colspark.compiler.refusals import TooLarge

# A kernel of this many instructions takes LLVM about a second.
MAX_INSTRUCTIONS = 12_000

SIZES = {"i8": 1, "i16": 2, "i32": 4, "i64": 8, "float": 4, "double": 8}


class Diverged(Exception):
    """Control does not get past this point: it has jumped, or stepped aside. Open arms catch this."""


def double(value: float) -> str:
    """A float as an operand."""
    return "0x" + struct.pack(">d", value).hex().upper()


def literal(operand: Operand) -> int | None:
    """The operand's value, if it is an integer constant."""
    text = str(operand)
    return int(text) if text.lstrip("-").isdigit() else None


class Builder:
    """Kinds are LLVM's types: "i64" for ints and addresses, "double", and "i1" for conditions."""

    def __init__(self, checks_bounds: bool) -> None:
        self.graph = Graph()
        self.block = self.graph.entry
        self.checks_bounds = checks_bounds
        # One token for each loop that is open.
        self.loops: tuple[object, ...] = ()
        self.size = 0
        # The least and greatest value of some operands, which spare later checks.
        self.bounds: dict[Operand, tuple[int, int]] = {}
        self._strides: dict[Operand, tuple[Operand, int]] = {}

    # Instructions

    def emit(
        self, effect: Effect, text: str, has_result: bool = True, variable: Variable | None = None
    ) -> str:
        self.size += 1
        if self.size > MAX_INSTRUCTIONS:
            raise TooLarge("code too large to compile promptly")
        result = self.graph.new_name() if has_result else None
        self.block.instructions.append(Instruction(effect, text, result, variable))
        return result or ""

    def let(self, text: str) -> str:
        """The result of a cheap instruction that is safe on any operands."""
        return self.emit(Effect.PURE, text)

    def let_unsafe(self, text: str) -> str:
        """The result of one that is slow, or relies on the checks before it, as division does."""
        return self.emit(Effect.READ, text)

    def op(self, name: str, a: Operand, b: Operand) -> str:
        """A wrapping 64-bit operation: "add", "sub", "mul", "and", "or", "xor", "shl", "lshr" or "ashr"."""
        return self.let(f"{name} i64 {a}, {b}")

    def add(self, a: Operand, b: Operand) -> Operand:
        return a if b == 0 else self.op("add", a, b)

    def offset(self, base: Operand, index: Operand, stride: int) -> str:
        address = self.op("add", base, index if stride == 1 else self.op("mul", index, stride))
        self._strides[address] = base, stride
        return address

    def float_op(self, name: str, a: Operand, b: Operand) -> str:
        return self.let(f"{name} double {a}, {b}")

    def compare(self, predicate: str, a: Operand, b: Operand) -> str:
        return self.let(f"icmp {predicate} i64 {a}, {b}")

    def compare_floats(self, predicate: str, a: Operand, b: Operand) -> str:
        return self.let(f"fcmp {predicate} double {a}, {b}")

    def both(self, a: Operand, b: Operand) -> Operand:
        return b if a == "true" else a if b == "true" else self.let(f"and i1 {a}, {b}")

    def either(self, a: Operand, b: Operand) -> Operand:
        return b if a == "false" else a if b == "false" else self.let(f"or i1 {a}, {b}")

    def negate(self, a: Operand) -> str:
        return {"true": "false", "false": "true"}.get(str(a)) or self.let(f"xor i1 {a}, true")

    def select(self, condition: Operand, yes: Operand, no: Operand, kind: str = "i64") -> Operand:
        if condition in ("true", "false") or yes == no:
            return no if condition == "false" else yes
        return self.let(f"select i1 {condition}, {kind} {yes}, {kind} {no}")

    def intrinsic(self, name: str, kind: str, *operands: Operand) -> str:
        """One of LLVM's functions whose operands and result are of one kind, such as "smin" or "fabs"."""
        suffix = {"double": "f64", "float": "f32"}.get(kind, kind)
        return self.let(f"call {kind} @llvm.{name}.{suffix}({', '.join(f'{kind} {o}' for o in operands)})")

    def to_word(self, kind: str, value: Operand) -> Operand:
        """The bits of a value of any kind, as an i64."""
        if kind == "float":
            kind, value = "i32", self.let(f"bitcast float {value} to i32")
        if kind == "i64":
            return value
        return self.let(f"{'bitcast' if kind == 'double' else 'zext'} {kind} {value} to i64")

    def from_word(self, kind: str, word: Operand) -> Operand:
        if kind == "float":
            return self.let(f"bitcast i32 {self.from_word('i32', word)} to float")
        if kind == "i64":
            return word
        return self.let(f"{'bitcast' if kind == 'double' else 'trunc'} i64 {word} to {kind}")

    # Memory

    def load(self, kind: str, address: Operand, always_valid: bool = False) -> str:
        """`always_valid` says that the address can be read even where control would not have come."""
        text = f"{self._check(kind, address)}load {kind}, ptr {self._pointer(address)}, align 1"
        result = self.emit(Effect.PURE if always_valid else Effect.READ, text)
        base, stride = self._strides.get(address, (0, 0))
        if always_valid and stride == SIZES[kind]:
            self.graph.row_loads[result] = kind, base, stride
        return result

    def store(self, kind: str, address: Operand, value: Operand, effect: Effect = Effect.WRITE) -> None:
        text = f"{self._check(kind, address)}store {kind} {value}, ptr {self._pointer(address)}, align 1"
        self.emit(effect, text, has_result=False)

    def _pointer(self, address: Operand) -> str:
        return self.let(f"inttoptr i64 {address} to ptr")

    def _check(self, kind: str, address: Operand) -> str:
        return f"call void @check(i64 {address}, i64 {SIZES[kind]})\n" if self.checks_bounds else ""

    def variable(self, initial: Operand, kind: str = "i64") -> Variable:
        variable = self.graph.new_variable(kind)
        self.set(variable, initial)
        return variable

    def get(self, variable: Variable) -> str:
        return self.emit(Effect.GET, "", variable=variable)

    def set(self, variable: Variable, value: Operand) -> None:
        self.emit(Effect.SET, str(value), has_result=False, variable=variable)

    def increase(self, variable: Variable, amount: Operand = 1) -> str:
        """Add to a variable, and return what it was before."""
        before = self.get(variable)
        self.set(variable, self.op("add", before, amount))
        return before

    # Control

    def step_aside_if(self, condition: Operand) -> None:
        """Leave this row to CPython if the condition holds."""
        if condition == "true":
            raise self.step_aside()
        if condition != "false":
            self.emit(Effect.GUARD, str(condition), has_result=False)

    def step_aside(self) -> Diverged:
        """Leave this row to CPython. Raise what this returns."""
        self.block.targets = ()
        return Diverged()

    def jump(self, target: Block) -> Diverged:
        self.block.targets = (target,)
        return Diverged()

    def fork(self, condition: Operand, is_rare: bool = False) -> tuple[Block, Block]:
        """End the block with a branch to two new ones."""
        yes, no = self.graph.new_block(), self.graph.new_block()
        self.block.targets, self.block.condition, self.block.is_rare = (yes, no), condition, is_rare
        return yes, no

    def jump_if(self, condition: Operand, target: Block, is_rare: bool = False) -> None:
        """`target` has no phis. Nothing is ever speculated across a branch that is rare."""
        if condition != "false":
            _, after = self.fork(condition, is_rare)
            self.block.targets = (target, after)
            self.block = after

    def jump_unless(self, rare_condition: Operand, target: Block) -> None:
        """Go on here only in a case that is rare, so that LLVM gives the registers to other code."""
        self.block, usual = self.fork(rare_condition, is_rare=True)
        usual.targets = (target,)

    @contextmanager
    def at(self, block: Block) -> Iterator[None]:
        """Add instructions to another block for a while."""
        before, self.block = self.block, block
        try:
            yield
        finally:
            self.block = before

    @contextmanager
    def when(self, condition: Operand, is_rare: bool = False) -> Iterator[None]:
        """An `if` without `else`. What the body computes is visible afterwards only through variables."""
        self.block, after = self.fork(condition, is_rare)
        try:
            yield
            self.jump(after)
        except Diverged:
            pass
        self.block = after

    @contextmanager
    def loop(self) -> Iterator[Block]:
        """Repeat the body until it jumps to the block that this gives."""
        top, after = self.graph.new_block(), self.graph.new_block()
        self.jump(top)
        self.block, outer = top, self.loops
        self.loops = (*outer, top)
        try:
            yield after
            self.jump(top)
        except Diverged:
            pass
        finally:
            self.loops = outer
        self.block = after

    @contextmanager
    def count(self, start: Operand, stop: Operand) -> Iterator[Any]:
        """Run the body for each index from `start` up to `stop`."""
        index = self.variable(start)
        with self.loop() as done:
            self.jump_if(self.compare("sge", self.get(index), stop), done)
            yield self.increase(index)
