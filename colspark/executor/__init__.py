"""Runs one task. The entry point is `executor.Executor`.

The `planner` turns a stage into `operators`, which run on a task's `state`, in kernels or in a `worker`.
May import `runtime`, `shuffle`, `storage`, `io` and everything below them. This file imports nothing, because
a Python worker loads it and should start quickly.
"""
