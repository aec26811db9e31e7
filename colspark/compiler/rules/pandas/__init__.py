"""pandas' scalars. These rules know its objects by their names, as importing it takes too long."""
