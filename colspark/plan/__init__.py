"""Lineage: nodes, their operations and dependencies, steps and partitioners.

Describes work and does none. May import `columns` and `core`.
"""
