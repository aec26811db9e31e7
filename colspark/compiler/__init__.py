"""Bytecode, to typed values, to LLVM IR, to cached machine code.

May import `plan`, `columns`, `core` and `colspark_kernels`. It knows nothing of tasks: the executor's
`fusion` package gives kernels their memory and runs the rows that they step aside from.
"""
