"""Optimises modules, makes machine code of them, and loads it. Only this and `numba_ir` import LLVM."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any

import llvmlite
import llvmlite.binding as llvm

# The name of the one function that a module exports.
ENTRY = "entry"
# Routines of a few dozen lines are worth inlining into a row loop.
INLINE_THRESHOLD = 400
# Releases of llvmlite that differ only after this have the same LLVM, and read each other's bitcode.
VERSION = llvmlite.__version__.split(".")[:2]

# Their microcode keeps any jump that touches a 32-byte boundary out of the cache of decoded instructions, and
# a loop that has such a jump is decoded anew in every round.
_SKYLAKES = ("skylake", "skylake-avx512", "cascadelake", "cooperlake")

_library_numbers = itertools.count()


@dataclass(frozen=True)
class Target:
    triple: str
    cpu: str
    # As in "+avx2,-avx512f".
    features: str = ""

    @property
    def platform(self) -> tuple[str, str | None]:
        """The architecture and the operating system, however the triple spells them."""
        system = next((name for name in ("linux", "darwin") if name in self.triple), None)
        return self.triple.partition("-")[0].replace("arm64", "aarch64"), system

    def runs_on(self, other: Target) -> bool:
        has_features = set(filter(None, self.features.split(","))) <= set(other.features.split(","))
        return self.platform == other.platform and has_features


@cache
def host() -> Target:
    return Target(llvm.get_process_triple(), llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten())


@cache
def _keep_jumps_within_lines() -> None:
    """Have LLVM pad x86 code. That is an option of the whole process, which may be set only once."""
    llvm.set_option("colspark", "-x86-branches-within-32B-boundaries")


def _new_machine(target: Target) -> Any:
    if target.cpu in _SKYLAKES:
        _keep_jumps_within_lines()
    if target.platform == host().platform:
        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
    else:
        llvm.initialize_all_targets()
        llvm.initialize_all_asmprinters()
    return llvm.Target.from_triple(target.triple).create_target_machine(
        cpu=target.cpu, features=target.features, opt=2, reloc="pic", codemodel="small"
    )


_machine = cache(_new_machine)


@cache
def _engine() -> Any:
    return llvm.create_lljit_compiler(_new_machine(host()), use_jit_link=True)


def simplify(module: Any) -> bytes:
    """Numba's module as bitcode for any 64-bit processor, without the clutter that each use would clear."""
    builder = llvm.create_pass_builder(_machine(host()), llvm.create_pipeline_tuning_options(speed_level=0))
    passes = llvm.create_new_module_pass_manager()
    passes.add_always_inliner_pass()
    passes.add_global_dead_code_eliminate_pass()
    passes.add_sroa_pass()
    passes.add_simplify_cfg_pass()
    passes.add_instruction_combine_pass()
    passes.add_simplify_cfg_pass()
    passes.run(module, builder)
    module.triple = module.data_layout = ""
    return bytes(module.as_bitcode())


def optimise(text: str, libraries: Iterable[bytes], target: Target, unrolls: bool) -> Any:
    """Link the bitcode `libraries` into the module in `text`, and keep only what its entry needs."""
    machine, context = _machine(target), llvm.create_context()
    module, *others = llvm.parse_assembly(text, context), *(llvm.parse_bitcode(b, context) for b in libraries)
    for part in module, *others:
        part.triple, part.data_layout = machine.triple, str(machine.target_data)
    for part in others:
        module.link_in(part)
    for function in module.functions:
        if not function.is_declaration and function.name != ENTRY:
            function.linkage = "internal"
    module.verify()
    options = llvm.create_pipeline_tuning_options(speed_level=2)
    options.inlining_threshold = INLINE_THRESHOLD
    # Kernels spell their vectors out; trying to find more only adds compile time.
    options.slp_vectorization = False
    options.loop_unrolling = unrolls
    builder = llvm.create_pass_builder(machine, options)
    builder.getModulePassManager().run(module, builder)
    return module


def to_object(module: Any, target: Target) -> bytes:
    return bytes(_machine(target).emit_object(module))


def load_object(image: bytes, symbols: Mapping[str, int]) -> Any:
    """A handle that keeps the code loaded; `handle[ENTRY]` is the entry's address."""
    builder = llvm.JITLibraryBuilder().add_object_img(image).add_current_process().export_symbol(ENTRY)
    for name, address in symbols.items():
        builder.import_symbol(name, address)
    return builder.link(_engine(), f"kernel{next(_library_numbers)}")
