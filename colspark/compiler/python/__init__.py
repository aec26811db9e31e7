"""Reads Python functions: their bytecode, their control flow, and the objects that they call."""
