"""`str` and `bytes`, and values to and from text."""
