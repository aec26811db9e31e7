"""Calls kernels: gives them their frames and memory, and runs in CPython the rows that they step aside from.

`loop.StepLoop` takes chunks through `steps.FusedSteps` into a sink: `columns`, `summaries`, `ranking` or
`table`. Its functions are live objects, and all that it needs of its caller is a `host.Host`: it knows no
task, scheduler or context. `groups` makes the rows of a `groupByKey` fewer before its shuffle.

May import `compiler` and everything below it. This file imports nothing, because a Python worker loads
`interpreter` and `rows`, and should start quickly.
"""
