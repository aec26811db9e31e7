"""Parquet files.

The driver reads the `footers`, settles each file's `fields`, and cuts the row groups into splits (`source`).
A task reads a split (`scan`). `folders` has the `key=value` names, for the reader and for the `writer`.
"""
