"""Runs one task: its source, its steps and its sink. The entry point is `executor.Executor`.

May import `shuffle`, `storage`, `io` and everything below them. This file imports nothing, because a
Python worker loads it and should start quickly.
"""
