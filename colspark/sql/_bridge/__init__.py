"""Joins PySpark's client, and Sail behind it, to RDDs. Only this package and `_client` know their insides.

Tables cross in Arrow IPC files, since gRPC takes twenty times as long. Importing this needs the `sql` extra.
"""

from colspark.sql import _client

# Before anything here imports the client by its own name.
_client.module("pyspark.sql", "DataFrames")
