"""Users' files: finding them, cutting them into splits, reading them as chunks, and saving through a commit.

May import `compiler`, `plan`, `columns` and `core`.
"""
