"""NumPy's scalars and arrays."""
