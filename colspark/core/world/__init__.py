"""What a task sees: its closure as that was pickled, and modules as importing their files gives them.

A Python worker sees just that by its nature. Kernels, and the rows that step aside from them, run in the
executor's process, which may be the driver's. These modules give them the same view, and keep the driver's
live classes and modules from them.
"""
