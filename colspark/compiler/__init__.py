"""Bytecode, to typed values, to LLVM IR.

May import `native`, `plan`, `columns`, `core` and `colspark_kernels`. It knows nothing of tasks: whoever
calls a kernel gives it its memory, and runs the rows that it steps aside from.
"""
