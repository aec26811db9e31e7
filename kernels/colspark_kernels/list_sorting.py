"""`sorted` inside a kernel, for keys that are numbers, dates, text or tuples of those."""

from colspark_kernels.memory import copy_bytes, load_i64, store_i64
from colspark_kernels.routine import called_routine, routine
from colspark_kernels.scanning import load_word
from colspark_kernels.sorting import BYTES_PER_WORD, HIGHEST, MORE_FOLLOWS, sort_pairs, text_word
from colspark_kernels.words import set_word, word_at

# A key's `fields` are two bits each, the first lowest. Text is two words, its address and its length.
INT_FIELD, FLOAT_FIELD, TEXT_FIELD = 1, 2, 3
MOST_FIELDS = 31
# The work space: pairs, their spare copy, two stacks and the counters of a digit.
SPACE_PER_ITEM, SPACE_BESIDES = 64, 256
# Up to this many leading items are found by keeping the best so far in order, which a long list repays.
MOST_SELECTED = 32


@routine
def _read_words(first: int, last: int, keys: int, stride: int, field: int, depth: int, flip: int) -> None:
    """Give each (word, row) pair the word of its key's field, or of that text's bytes from `depth` on."""
    while first < last:
        key = keys + stride * load_i64(first + 8)
        word = load_i64(key)
        if field == FLOAT_FIELD:
            word = -(word & HIGHEST) if word < 0 else word
        elif field == TEXT_FIELD:
            left = load_i64(key + 8) - depth
            word = text_word(load_word(word + depth, left if left < BYTES_PER_WORD else BYTES_PER_WORD), left)
        store_i64(first, word ^ flip)
        first += 16


@routine
def _keep_lowest(first: int, last: int, wanted: int, best: int) -> int:
    """Keep, in their order, the pairs with the `wanted` lowest words and any that tie. Returns their end."""
    for i in range(wanted):
        set_word(best, i, HIGHEST)
    bound, kept = HIGHEST, first
    while first < last:
        word = load_i64(first)
        if word <= bound:
            copy_bytes(kept, first, 16)
            kept += 16
            place = wanted - 1
            while place > 0 and word_at(best, place - 1) > word:
                set_word(best, place, word_at(best, place - 1))
                place -= 1
            set_word(best, place, word)
            bound = word_at(best, wanted - 1)
        first += 16
    return kept


@called_routine
def sort_list(
    items: int,
    stride: int,
    keys: int,
    key_stride: int,
    fields: int,
    flip: int,
    count: int,
    start: int,
    stop: int,
    space: int,
    header: int,
) -> int:
    """Copy the items, in stable order of their keys, to where `header` points, and return that.

    Only those from `start` up to `stop` are sure to be copied. `flip` is -1 for descending order. No key
    holds a NaN. The items are sorted by one word of their keys at a time, and those that tie by the next.
    """
    # The last few are the first of the opposite order, in which ties are the other way round too.
    origin, step, wanted = 0, 1, stop
    if count - start < stop:
        origin, step, wanted, flip = count - 1, -1, count - start, ~flip
    for i in range(count):
        set_word(space, 2 * i + 1, origin + step * i)
    first, last, depth = space, space + 16 * count, 0
    spare, enough = last, space + 16 * wanted
    stack = top = space + 40 * count
    while wanted:
        _read_words(first, last, keys, key_stride, fields & 3, depth, flip)
        left = (enough - first) >> 4
        if left <= MOST_SELECTED and last - first > 32 * left:
            last = _keep_lowest(first, last, left, spare)
        sort_pairs(first, last, spare, space + 60 * count, space + 32 * count)
        is_text = fields & 3 == TEXT_FIELD
        while first < last and first < enough and (is_text or fields > 3):
            word, at = load_i64(first), first + 16
            while at < last and load_i64(at) == word:
                at += 16
            goes_on = is_text and (word ^ flip) & 255 == MORE_FOLLOWS
            if at > first + 16 and (goes_on or fields > 3):
                set_word(top, 0, first)
                set_word(top, 1, at)
                set_word(top, 2, keys if goes_on else keys + (16 if is_text else 8))
                set_word(top, 3, fields if goes_on else fields >> 2)
                set_word(top, 4, depth + BYTES_PER_WORD if goes_on else 0)
                top += 40
            first = at
        if top == stack:
            break
        top -= 40
        first, last, keys = word_at(top, 0), word_at(top, 1), word_at(top, 2)
        fields, depth = word_at(top, 3), word_at(top, 4)
    target = load_i64(header)
    for i in range(wanted):
        item = items + stride * word_at(space, 2 * i + 1)
        if stride == 8:
            copy_bytes(target + 8 * (origin + step * i), item, 8)
        else:
            copy_bytes(target + stride * (origin + step * i), item, stride)
    return header
