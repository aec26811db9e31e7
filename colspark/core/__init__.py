"""Settings, errors, events, and the types that tasks see.

Imports nothing else of colspark, and neither NumPy nor Arrow, so that a Python worker starts quickly.
"""
