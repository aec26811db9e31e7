"""CSV files.

`options` are what the user says, and a `dialect` is how one file separates its cells. Arrow's parser cuts
blocks into columns of text, and `readings` turn those into values. `source` puts these together.
"""
