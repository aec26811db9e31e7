"""A small control-flow graph of LLVM instructions, the passes over it, and its text.

It knows nothing of Python's types, and imports nothing else of the compiler.
"""
