"""Compiles one routine to LLVM IR. The only module that imports Numba, so import it only on a cache miss."""

from __future__ import annotations

import re
import types
from typing import Any

import llvmlite.binding as llvm
from numba.core import codegen, compiler, compiler_lock, registry
from numba.core import types as numba_types

from colspark.native.routines import Routine

_TYPES = {"i64": numba_types.int64, "double": numba_types.float64, "void": numba_types.void}


class _WrappingLibrary(codegen.JITCodeLibrary):
    """Numba promises LLVM that signed arithmetic never overflows, but routines rely on its wrapping."""

    def add_ir_module(self, ir_module: Any) -> None:
        text = re.sub(r"\b(add|sub|mul|shl) nsw\b", r"\1", str(ir_module))
        self._final_module.link_in(llvm.parse_assembly(text))


class _Remembering:
    """Numba's typing context. Routines use a few operators over and over, and it resolves each use anew."""

    def __init__(self) -> None:
        self._resolved: dict[Any, Any] = {}

    def __getattr__(self, name: str) -> Any:
        return getattr(registry.cpu_target.typing_context, name)

    def resolve_function_type(self, func: Any, args: Any, kws: Any) -> Any:
        key = func, tuple(args), tuple(dict(kws).items())
        if key not in self._resolved:
            self._resolved[key] = registry.cpu_target.typing_context.resolve_function_type(func, args, kws)
        return self._resolved[key]


_TYPING = _Remembering()


def _signature(routine: Routine) -> Any:
    return _TYPES[routine.result](*(_TYPES[kind] for kind in routine.parameters))


def to_module(routine: Routine) -> Any:
    """A module that defines the routine with the C calling convention, and only declares its callees."""
    callees = {
        name: numba_types.ExternalFunction(callee.symbol, _signature(callee))
        for name, callee in routine.callees.items()
    }
    function = types.FunctionType(
        routine.function.__code__, {"__name__": "routine"} | routine.numbers | callees
    )
    flags: Any = compiler.Flags()
    # Only the IR is wanted: no wrappers, no reference counting, no machine code, no exceptions.
    flags.no_cpython_wrapper = flags.no_cfunc_wrapper = flags.no_compile = flags.no_rewrites = True
    flags.nrt = False
    flags.error_model = "numpy"
    target, signature = registry.cpu_target.target_context, _signature(routine)
    with compiler_lock.global_compiler_lock:
        result = compiler.compile_extra(
            _TYPING,
            target,
            function,
            signature.args,
            signature.return_type,
            flags,
            {},
            library=_WrappingLibrary(target.codegen(), routine.symbol),
        )
        module = llvm.parse_assembly(_wrapper(routine, result.fndesc.mangled_name))
        module.link_in(result.library._final_module, preserve=True)
        for library in set(result.library._linking_libraries):
            if library.name != "nrt":
                module.link_in(library._get_module_for_linking(), preserve=True)
    for value in [*module.functions, *module.global_variables]:
        if not value.is_declaration and value.name != routine.symbol and not value.name.startswith("llvm."):
            value.linkage = "internal"
    return module


def _wrapper(routine: Routine, inner: str) -> str:
    """Numba's functions return a status, and their result through a pointer."""
    result = "ptr" if routine.result == "void" else routine.result
    types_ = ", ".join(["ptr", "ptr", *routine.parameters])
    arguments = ", ".join(filter(None, ["ptr %.result", "ptr %.error", routine.named_parameters]))
    return f"""
declare i32 @"{inner}"({types_})
define {routine.result} @{routine.symbol}({routine.named_parameters}) inlinehint {{
  %.result = alloca {result}
  %.error = alloca ptr
  call i32 @"{inner}"({arguments}) alwaysinline
  %.value = load {result}, ptr %.result
  {"ret void" if routine.result == "void" else f"ret {result} %.value"}
}}"""
