"""Python worker processes, which run whatever is not compiled.

`pool`, `fork_server` and `lease` are the executor's side; `main`, `session` and `handover` are the worker's;
and `channel` and `pipeline` serve both. `parent` is the process that workers are forked from.
"""
