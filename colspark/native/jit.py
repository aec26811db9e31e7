"""Links, optimises and loads modules for this CPU. The only module besides `numba_ir` that imports LLVM."""

from __future__ import annotations

import importlib.util
import itertools
import sys
from collections.abc import Iterable, Mapping
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite
import llvmlite.binding as llvm

# The name of the one function that a module exports.
ENTRY = "entry"
# Routines of a few dozen lines are worth inlining into a row loop.
INLINE_THRESHOLD = 400

_library_numbers = itertools.count()


@cache
def _target() -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return llvm.Target.from_triple(llvm.get_process_triple())


def _machine() -> Any:
    features = llvm.get_host_cpu_features().flatten()
    return _target().create_target_machine(
        cpu=llvm.get_host_cpu_name(), features=features, opt=2, reloc="pic", codemodel="small"
    )


@cache
def _engine() -> Any:
    return llvm.create_lljit_compiler(_machine(), use_jit_link=True)


@cache
def identity() -> str:
    """All but the module's own text that machine code depends on."""
    numba = importlib.util.find_spec("numba")
    assert numba is not None and numba.origin is not None
    sources = [
        Path(numba.origin).with_name("_version.py"),
        Path(__file__),
        Path(__file__).with_name("numba_ir.py"),
    ]
    host = [llvm.get_process_triple(), llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()]
    return repr([sys.version, llvmlite.__version__, host, [path.read_bytes() for path in sources]])


def optimise(text: str, libraries: Iterable[bytes]) -> Any:
    """Link the bitcode `libraries` into the module in `text`, and keep only what its entry needs."""
    machine, context = _machine(), llvm.create_context()
    module = llvm.parse_assembly(text, context)
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    for library in libraries:
        module.link_in(llvm.parse_bitcode(library, context))
    for function in module.functions:
        if not function.is_declaration and function.name != ENTRY:
            function.linkage = "internal"
    module.verify()
    options = llvm.create_pipeline_tuning_options(speed_level=2)
    options.inlining_threshold = INLINE_THRESHOLD
    # Kernels spell their vectors out; trying to find more only adds compile time.
    options.slp_vectorization = False
    # Nor does unrolling gain anything in a stage's loops, which are short or full of checks.
    options.loop_unrolling = "%frame" not in text
    builder = llvm.create_pass_builder(machine, options)
    builder.getModulePassManager().run(module, builder)
    return module


def to_object(module: Any) -> bytes:
    return bytes(_machine().emit_object(module))


def load_object(image: bytes, symbols: Mapping[str, int]) -> Any:
    """A handle that keeps the code loaded; `handle[ENTRY]` is the entry's address."""
    builder = llvm.JITLibraryBuilder().add_object_img(image).add_current_process().export_symbol(ENTRY)
    for name, address in symbols.items():
        builder.import_symbol(name, address)
    return builder.link(_engine(), f"kernel{next(_library_numbers)}")
