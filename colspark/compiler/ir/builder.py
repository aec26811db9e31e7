"""Writes instructions and structured control flow into a graph."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from colspark.compiler.ir.graph import Block, Callee, Graph, Variable
from colspark.compiler.ir.operands import FALSE, SIZES, TRUE, Operand, Register
from colspark.compiler.ir.operations import Effect
from colspark.compiler.refusals import TooLarge

# A kernel of this many instructions takes LLVM about a second.
MAX_INSTRUCTIONS = 12_000


class Diverged(Exception):
    """Control does not get past this point: it has jumped, or stepped aside. Open arms catch this."""


class Builder:
    """Operations are named as in `operations.py`."""

    def __init__(self, checks_bounds: bool) -> None:
        self.graph = Graph(checks_bounds)
        self.block = self.graph.entry
        # One token for each loop that is open.
        self.loops: tuple[object, ...] = ()
        self.size = 0
        # How many places have been written at which a row may step aside.
        self.ways_aside = 0
        # The least and greatest value of some operands, which spare later checks.
        self.bounds: dict[Operand, tuple[int, int]] = {}
        self._strides: dict[Operand, tuple[Operand, Operand]] = {}

    # Instructions

    def emit(
        self, operation: str, kind: str, *operands: Operand, detail: Any = None, effect: Effect | None = None
    ) -> Register:
        """Write any instruction. One that has no result gives None."""
        self.size += 1
        if self.size > MAX_INSTRUCTIONS:
            raise TooLarge
        return self.graph.append(self.block, operation, kind, operands, detail, effect)

    def op(self, name: str, a: Operand, b: Operand) -> Operand:
        """A wrapping 64-bit operation: "add", "sub", "mul", "and", "or", "xor", "shl", "lshr" or "ashr"."""
        return self.emit(name, "i64", a, b)

    def add(self, a: Operand, b: Operand) -> Operand:
        return a if b == 0 else self.emit("add", "i64", a, b)

    def divide(self, name: str, a: Operand, b: Operand) -> Operand:
        """`name` is "sdiv", "srem", "udiv" or "urem". The checks before must rule out what would trap."""
        cannot_trap = isinstance(b, int) and b not in (0, -1)
        return self.emit(name, "i64", a, b, effect=Effect.PURE if cannot_trap else None)

    def checked_op(self, name: str, a: Operand, b: Operand, kind: str = "i64") -> tuple[Operand, Operand]:
        """The wrapped result of "sadd", "umul" or the like, and whether it has overflowed."""
        result = self.emit(name, kind, a, b)
        return result, self.emit("overflowed", kind, result)

    def offset(self, base: Operand, index: Operand, stride: Operand) -> Operand:
        address = self.op("add", base, index if stride == 1 else self.op("mul", index, stride))
        self._strides[address] = base, stride
        return address

    def float_op(self, name: str, *operands: Operand, kind: str = "double") -> Operand:
        return self.emit(name, kind, *operands)

    def compare(self, predicate: str, a: Operand, b: Operand, kind: str = "i64") -> Operand:
        return self.emit("icmp " + predicate, kind, a, b)

    def compare_floats(self, predicate: str, a: Operand, b: Operand, kind: str = "double") -> Operand:
        return self.emit("fcmp " + predicate, kind, a, b)

    def both(self, a: Operand, b: Operand) -> Operand:
        return b if a is TRUE else a if b is TRUE else self.emit("and", "i1", a, b)

    def either(self, a: Operand, b: Operand) -> Operand:
        return b if a is FALSE else a if b is FALSE else self.emit("or", "i1", a, b)

    def negate(self, a: Operand) -> Operand:
        return FALSE if a is TRUE else TRUE if a is FALSE else self.emit("xor", "i1", a, TRUE)

    def select(self, condition: Operand, yes: Operand, no: Operand, kind: str = "i64") -> Operand:
        if condition is TRUE or yes == no:
            return yes
        return no if condition is FALSE else self.emit("select", kind, condition, yes, no)

    def intrinsic(self, name: str, kind: str, *operands: Operand) -> Operand:
        """One of LLVM's functions whose operands and result are of one kind, such as "smin" or "fabs"."""
        return self.emit("llvm." + name, kind, *operands)

    def cast(self, name: str, kind: str, value: Operand, target: str) -> Operand:
        return self.emit(name, kind, value, detail=target)

    def to_word(self, kind: str, value: Operand) -> Operand:
        """The bits of a value of any kind, as an i64."""
        if kind == "float":
            kind, value = "i32", self.cast("bitcast", "float", value, "i32")
        if kind == "i64":
            return value
        return self.cast("bitcast" if kind == "double" else "zext", kind, value, "i64")

    def from_word(self, kind: str, word: Operand) -> Operand:
        if kind == "float":
            return self.cast("bitcast", "i32", self.from_word("i32", word), "float")
        if kind == "i64":
            return word
        return self.cast("bitcast" if kind == "double" else "trunc", "i64", word, kind)

    def call(self, callee: Callee, *operands: Operand, writes: bool) -> Operand:
        """A call that `writes` nothing is dropped if its result is not used."""
        effect = Effect.WRITE if writes else Effect.READ
        return self.emit("call", callee.result, *operands, detail=callee, effect=effect)

    # Memory

    def load(self, kind: str, address: Operand, always_valid: bool = False) -> Operand:
        """`always_valid` says that the address can be read even where control would not have come."""
        result = self.emit("load", kind, address, effect=Effect.PURE if always_valid else None)
        base, stride = self._strides.get(address, (0, 0))
        if always_valid and stride == SIZES[kind]:
            self.graph.row_loads[result] = base, stride
        return result

    def store(self, kind: str, address: Operand, value: Operand, effect: Effect = Effect.WRITE) -> None:
        self.emit("store", kind, address, value, effect=effect)

    def variable(self, initial: Operand, kind: str = "i64") -> Variable:
        variable = self.graph.new_variable(kind)
        self.set(variable, initial)
        return variable

    def get(self, variable: Variable) -> Operand:
        return self.emit("get", variable.kind, detail=variable)

    def set(self, variable: Variable, value: Operand) -> None:
        self.emit("set", variable.kind, value, detail=variable)

    def increase(self, variable: Variable, amount: Operand = 1) -> Operand:
        """Add to a variable, and return what it was before."""
        before = self.get(variable)
        self.set(variable, self.op("add", before, amount))
        return before

    # Control

    def step_aside_if(self, condition: Operand) -> None:
        """Leave this row to CPython if the condition holds."""
        if condition is TRUE:
            raise self.step_aside()
        if condition is not FALSE:
            self.ways_aside += 1
            self.emit("guard", "i1", condition)

    def step_aside(self) -> Diverged:
        """Leave this row to CPython. Raise what this returns."""
        self.ways_aside += 1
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
        if condition is not FALSE:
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
    def count(self, start: Operand, stop: Operand) -> Iterator[Operand]:
        """Run the body for each index from `start` up to `stop`."""
        index = self.variable(start)
        with self.loop() as done:
            self.jump_if(self.compare("sge", self.get(index), stop), done)
            yield self.increase(index)
