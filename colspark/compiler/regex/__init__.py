"""Writes a backtracking matcher for one regular expression into a kernel, from the tree that `re` parses.

`tree` reads the pattern, `analysis` says what its parts can match, `subject` writes the code that reads text,
and `matcher` puts that together. The rules in `rules/regex` stand on it. May import `emit`.
"""
