"""Ints, floats, `math` and `random`."""
