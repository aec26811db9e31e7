"""A small control-flow graph of typed instructions, and the passes over it.

Instructions are data: `operations.py` lists them, `checker.py` checks a graph, and `printer.py` shows one.
`llvm_text.py` alone knows LLVM's syntax. Nothing here knows Python's types.
"""
