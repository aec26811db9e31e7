"""Executors on the workers of a Dask cluster.

Dask starts workers, says which are alive, and provides connections and their TLS. It runs no task: the
driver holds one connection to each worker that it takes, and the executor lasts as long as that does.
Only `masters` imports this package, and only for a master that needs it.
"""
