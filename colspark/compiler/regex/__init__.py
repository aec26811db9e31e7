"""Writes a backtracking matcher for one regular expression into a kernel, from the tree that `re` parses.

`tree` reads the pattern, and `analysis` and `landmarks` say what can be told of it. `subject` writes the code
that reads text, `matcher` one attempt, `seeker` the way to the next, and `scanner` puts them together.
The rules in `rules/regex` stand on it. May import `emit`.
"""
