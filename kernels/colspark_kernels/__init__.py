"""Hand-written Numba routines over raw memory: hashing, tables, sorting, strings and numbers as text.

Importing a module here does not import Numba. This package imports nothing of `colspark`.
"""
