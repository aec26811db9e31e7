"""Python worker processes, which run whatever is not compiled.

`pool`, `family` and `lease` are the executor's side, `main` and `session` are the worker's, and `channel` and
`pipeline` serve both. `parent` is the process that workers are forked from.
"""
