"""Parquet files.

The driver reads the `footers`, settles each file's `fields`, and cuts the row groups into splits (`source`).
A task reads a split (`scan`): the row groups that their `statistics` do not rule out, and of those the
`pages` that it needs. `folders` has the `key=value` names, for the reader and for the `writer`.
"""
