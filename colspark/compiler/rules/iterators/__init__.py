"""Functions that make iterators, or reduce one to a value."""
