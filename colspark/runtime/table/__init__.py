"""Folding by key: `keyed` holds the states, `entries` is its native part, and `sink` puts rows into it."""
