"""The module `re`: its patterns, their methods, and matches."""
