"""Routines compiled when the package is built, so that a first run needs no Numba, and little of LLVM.

Each routine of `colspark_kernels` is there as bitcode, which serves any processor and any Python, and as
machine code for the usual ones. A file is named after all that it depends on, so a stale one is never found.

`python -m colspark.native.prebuilt` brings a checkout's files up to date.
"""

from __future__ import annotations

import argparse
import hashlib
import importlib
import pkgutil
from collections.abc import Callable, Sequence
from functools import cache, partial
from pathlib import Path

import colspark_kernels
from colspark.native import jit
from colspark.native.modules import Module, bitcode_fingerprint, compile_with_numba
from colspark.native.routines import Routine, describe, is_linkable

FOLDER = Path(__file__).with_name("built")

# What x86 processors have had since about 2015. An older one compiles the bitcode.
_MODERN_X86 = "+avx,+avx2,+bmi,+bmi2,+f16c,+fma,+lzcnt,+movbe,+popcnt,+sse4.2"
TARGETS = (
    jit.Target("x86_64-unknown-linux-gnu", "x86-64-v3", _MODERN_X86),
    jit.Target("aarch64-unknown-linux-gnu", "generic"),
    jit.Target("arm64-apple-darwin", "apple-m1"),
)


@cache
def host_targets() -> list[jit.Target]:
    return [target for target in TARGETS if target.runs_on(jit.host())]


def bitcode(routine: Routine) -> bytes | None:
    return _read(bitcode_fingerprint(routine))


def has_bitcode(routine: Routine) -> bool:
    return _path(FOLDER, bitcode_fingerprint(routine)).exists()


def machine_code(module: Module) -> bytes | None:
    return next((_read(module.fingerprint(target)) for target in host_targets()), None)


def _path(folder: Path, fingerprint: str) -> Path:
    return folder / f"{hashlib.sha256(fingerprint.encode()).hexdigest()[:32]}.bin"


def _read(fingerprint: str) -> bytes | None:
    try:
        return _path(FOLDER, fingerprint).read_bytes()
    except FileNotFoundError:
        return None


def all_routines() -> list[Routine]:
    """Those at the top level of every module of `colspark_kernels`, primitives and tables included."""
    found = pkgutil.walk_packages(colspark_kernels.__path__, "colspark_kernels.")
    values = (value for module in found for value in vars(importlib.import_module(module.name)).values())
    return list({describe(value): None for value in values if is_linkable(value)})


def build(routines: Sequence[Routine], targets: Sequence[jit.Target], folder: Path) -> None:
    """Make the files that the folder lacks, and delete all others."""
    folder.mkdir(exist_ok=True)
    wanted = set()

    def provide(fingerprint: str, make: Callable[[], bytes]) -> bytes:
        wanted.add(path := _path(folder, fingerprint))
        if not path.exists():
            unfinished = path.with_suffix(".partial")
            unfinished.write_bytes(make())
            unfinished.replace(path)
        return path.read_bytes()

    def provide_bitcode(routine: Routine) -> bytes:
        return provide(bitcode_fingerprint(routine), partial(compile_with_numba, routine))

    for routine in routines:
        if routine.written_ir() is None:
            provide_bitcode(routine)
            module = Module.of_routine(routine, checks_bounds=False)
            for target in targets:
                provide(module.fingerprint(target), partial(module.compile, target, provide_bitcode))
    for path in set(folder.iterdir()) - wanted:
        path.unlink()


def main() -> None:
    parser = argparse.ArgumentParser(description="Compile colspark's routines ahead of time.")
    parser.add_argument("--all-targets", action="store_true", help="for other kinds of machine too")
    build(all_routines(), TARGETS if parser.parse_args().all_targets else host_targets(), FOLDER)


if __name__ == "__main__":
    main()
