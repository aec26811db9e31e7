"""What LLVM compiles in one go: a kernel or a routine, with the routines that are inlined into it."""

from __future__ import annotations

import gc
import hashlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from colspark.native import bounds, jit
from colspark.native.routines import Routine

# Primitives may call these functions of the C library. LLVM declares its own intrinsics by itself.
_C_LIBRARY = "declare i32 @memcmp(ptr, ptr, i64)\ndeclare i64 @pread(i32, ptr, i64, i64)"


@dataclass(frozen=True)
class Module:
    # Defines `@entry` and the primitives, and declares the other routines.
    text: str
    # The routines that are compiled with it, and those that are loaded apart and called.
    inlined: list[Routine]
    called: list[Routine]
    # Unrolling gains nothing in a stage's loops, which are short or full of checks.
    unrolls: bool

    @classmethod
    def of_kernel(cls, text: str, routines: Iterable[Routine], checks_bounds: bool) -> Module:
        """`text` calls `routines` without declaring them."""
        return cls._gather(text, routines, checks_bounds, None)

    @classmethod
    def of_routine(cls, routine: Routine, checks_bounds: bool) -> Module:
        call = f"call {routine.result} @{routine.symbol}({routine.named_parameters})"
        body = f"{call}\nret void" if routine.result == "void" else f"%.r = {call}\nret {routine.result} %.r"
        text = f"define {routine.result} @{jit.ENTRY}({routine.named_parameters}) nounwind {{\n{body}\n}}"
        return cls._gather(text, [routine], checks_bounds, routine)

    @classmethod
    def _gather(
        cls, text: str, routines: Iterable[Routine], checks_bounds: bool, own: Routine | None
    ) -> Module:
        found: dict[str, Routine] = {}
        pending = list(routines)
        while pending:
            routine = pending.pop()
            if routine.symbol not in found:
                found[routine.symbol] = routine
                if routine.is_inlined or routine is own:
                    pending += routine.callees.values()
        needed = [found[symbol] for symbol in sorted(found)]
        called = [routine for routine in needed if not routine.is_inlined and routine is not own]
        parts = [text, bounds.check_definition(checks_bounds), _C_LIBRARY]
        parts += [routine.written_ir() or routine.declaration for routine in needed]
        return cls("\n".join(parts), [r for r in needed if r not in called], called, unrolls=own is not None)

    @property
    def from_numba(self) -> list[Routine]:
        return [routine for routine in self.inlined if routine.written_ir() is None]

    def fingerprint(self, target: jit.Target) -> str:
        """All that its machine code depends on."""
        return "\n".join([toolchain(), repr(target), self.text, *map(bitcode_fingerprint, self.from_numba)])

    def compile(self, target: jit.Target, bitcode: Callable[[Routine], bytes]) -> bytes:
        libraries = map(bitcode, self.from_numba)
        return jit.to_object(jit.optimise(self.text, libraries, target, self.unrolls), target)


@cache
def toolchain() -> str:
    """LLVM's version, and a digest of the code that drives it."""
    sources = (
        Path(__file__).with_name(name).read_bytes() for name in ("jit.py", "modules.py", "numba_ir.py")
    )
    return f"{jit.VERSION} {hashlib.sha256(b''.join(sources)).hexdigest()}"


def bitcode_fingerprint(routine: Routine) -> str:
    return f"{toolchain()} {routine.fingerprint}"


def compile_with_numba(routine: Routine) -> bytes:
    # Numba makes a great many objects, and the collector would keep looking through them.
    was_collecting = gc.isenabled()
    gc.disable()
    try:
        from colspark.native.numba_ir import to_module

        return jit.simplify(to_module(routine))
    finally:
        if was_collecting:
            gc.enable()
