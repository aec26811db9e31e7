"""The `datetime` module."""
