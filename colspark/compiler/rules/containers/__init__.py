"""Tuples and other records, lists, sets, and captured dicts."""
