"""How the operators that work by key hold their rows: in segments, cut into units that fit the cache."""
