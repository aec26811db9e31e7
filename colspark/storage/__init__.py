"""Cached blocks, checkpoints, the memory budget and the folder of temporary files.

May import `plan`, `columns` and `core`.
"""
