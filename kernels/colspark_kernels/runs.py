"""Cuts each key's rows into the runs that came from one map task."""

from colspark_kernels.routine import routine
from colspark_kernels.words import set_word, word_at

NO_OWNER = 2**63 - 1


@routine
def cut_runs(
    keys: int,
    seed_starts: int,
    seed_owners: int,
    value_starts: int,
    value_owners: int,
    key_ends: int,
    seed_ends: int,
    value_ends: int,
) -> int:
    """Cut each key's seeds and values into runs of one owner, with at most one seed each. Gives their number.

    Both are in the order of their keys, and then of their owners. The three `ends` get offsets.
    """
    runs = seed = value = 0
    set_word(key_ends, 0, 0)
    set_word(seed_ends, 0, 0)
    set_word(value_ends, 0, 0)
    for key in range(keys):
        last_seed, last_value = word_at(seed_starts, key + 1), word_at(value_starts, key + 1)
        while seed < last_seed or value < last_value:
            owner = word_at(value_owners, value) if value < last_value else NO_OWNER
            if seed < last_seed and word_at(seed_owners, seed) <= owner:
                owner = word_at(seed_owners, seed)
                seed += 1
            while value < last_value and word_at(value_owners, value) == owner:
                value += 1
            runs += 1
            set_word(seed_ends, runs, seed)
            set_word(value_ends, runs, value)
        set_word(key_ends, key + 1, runs)
    return runs
