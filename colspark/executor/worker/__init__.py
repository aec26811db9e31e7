"""Python worker processes, which run whatever is not compiled.

`pool` and `lease` are the executor's side, `main` is the worker's, and `channel` and `pipeline` serve both.
"""
