"""The routines for strings against CPython, with every access checked against the exact buffers."""

import random

import numpy as np
import pytest

from colspark.native import call
from colspark_kernels import case, splitting, text

SPACES = [c for c in map(chr, range(0x3100)) if c.isspace()]
ALPHABETS = [
    "ab",
    "ab, ",
    "aB z@[`{\0\t\x1c\x1b!",
    "aé日😀, ",
    "ЖжÉéß中 'ǅ1",
    [*SPACES, *"aà\u200b\u2060、¡\u1681"],
]


@pytest.fixture(autouse=True)
def check_bounds(monkeypatch):
    monkeypatch.setenv("COLSPARK_CHECK_BOUNDS", "1")


def run_of(value):
    data = value.encode() if isinstance(value, str) else value
    return np.frombuffer(data, np.uint8).copy(), len(data)


def room(size):
    return np.zeros(size + text.SLACK, np.uint8)


def samples(count=600):
    """Strings of every length around the sizes of words, vectors and windows, each with a short needle."""
    rng = random.Random(1)
    for number in range(count):
        alphabet = rng.choice(ALPHABETS)
        size = rng.randrange(10) if number % 4 == 0 else number % 140
        yield "".join(rng.choices(alphabet, k=size)), "".join(rng.choices(alphabet, k=rng.randint(1, 4)))


def pieces(routine, value, *arguments):
    data, length = run_of(value)
    out = np.zeros(2 * length + splitting.WINDOW_ROOM // 8, np.int64)
    count = call(routine, data, length, *arguments, out, out.ctypes.data + out.nbytes)
    spans = out[: 2 * count].reshape(-1, 2) - [data.ctypes.data, 0]
    found = [data[start : start + size].tobytes() for start, size in spans]
    return [piece.decode() for piece in found] if isinstance(value, str) else found


def test_characters_are_counted_and_found():
    for s, _ in samples():
        assert call(text.char_count, *run_of(s)) == len(s)
        assert call(text.is_ascii, *run_of(s)) == s.isascii()
        for index in {0, 1, 31, 63, 64, 65, len(s) - 1, len(s), 2**62, -1, -2, -len(s), -len(s) - 1}:
            expected = -1 if index < -len(s) else len(s[:index].encode())
            assert call(text.char_offset, *run_of(s), index) == expected


def test_code_points_both_ways():
    for code in [
        0,
        0x7F,
        0x80,
        0x7FF,
        0x800,
        0xD7FF,
        0xE000,
        0xFFFF,
        0x10000,
        0x10FFFF,
        *range(1, 0xD000, 97),
    ]:
        out = room(0)
        assert out[: call(text.write_char, code, out)].tobytes() == chr(code).encode()
        assert call(text.code_point, run_of(chr(code))[0]) == code
    assert {call(text.write_char, code, room(0)) for code in (-1, 0xD800, 0xDFFF, 0x110000)} == {-1}


def test_validation_agrees_with_the_decoder():
    rng = random.Random(2)
    edges = b"a\x7f\x80\x8f\x90\x9f\xa0\xbf\xc0\xc1\xc2\xdf\xe0\xed\xef\xf0\xf4\xf5\xff"
    for _ in range(6000):
        data = b"x" * rng.choice([0, 63, 70]) + bytes(
            [rng.choice(edges), *rng.choices(edges[:9], k=rng.randrange(4))]
        )
        assert call(text.is_utf8, *run_of(data)) == (data.decode(errors="ignore").encode() == data)


def test_comparison():
    rng = random.Random(3)
    for s, needle in samples():
        cut = rng.randint(0, len(s))
        for other in (s, s[:cut], s[:cut] + needle + s[cut + len(needle) :], s + "\0"):
            a, b = run_of(s), run_of(other)
            assert np.sign(call(text.order, *a, *b)) == (s > other) - (s < other)
            if a[1] == b[1]:
                assert call(text.same, a[0], *b) == (s == other)


def test_search_and_replace():
    for s, short in samples():
        for needle in (short, s[-20:] or short):
            data, wanted, arguments = s.encode(), needle.encode(), (*run_of(s), *run_of(needle))
            assert call(text.find, *arguments) == data.find(wanted)
            assert call(text.find_last, *arguments) == data.rfind(wanted)
            assert call(text.occurrences, *arguments) == s.count(needle)
            expected = s.replace(needle, "→x").encode()
            out = room(len(expected))
            call(text.replace, *arguments, *run_of("→x"), s.count(needle), out)
            assert out[: len(expected)].tobytes() == expected


@pytest.mark.parametrize("step", [1, 2, 5, -1, -3])
def test_steps(step):
    for s, _ in samples(150):
        out = room(4 * len(s))
        assert out[: call(text.take_every, *run_of(s), step, 1, out)].tobytes() == s[::step].encode()
        assert out[: call(text.take_every, *run_of(s), step, 0, out)].tobytes() == s.encode()[::step]


def test_every_whitespace_character_is_known():
    everything = "x".join(chr(code) for code in range(0x110000) if not 0xD800 <= code < 0xE000)
    assert pieces(splitting.split_spaces, everything[:140_000], 1) == everything[:140_000].split()
    assert not any(map(str.isspace, everything[140_000:]))


def test_stripping():
    for s, chars in samples():
        for given, argument in [(None, (0, -1)), (chars, run_of(chars))]:
            assert (
                s.encode()[call(splitting.strip_start, *run_of(s), *argument, 1) :]
                == s.lstrip(given).encode()
            )
            assert call(splitting.strip_end, *run_of(s), *argument, 1) == len(s.rstrip(given).encode())


def test_splitting():
    for s, separator in samples():
        assert pieces(splitting.split_spaces, s, 1) == s.split()
        assert pieces(splitting.split_spaces, s.encode(), 0) == s.encode().split()
        assert pieces(splitting.split_lines, s, 0) == s.splitlines()
        assert pieces(splitting.split_lines, s, 1) == s.splitlines(True)
        for byte in "a\0":
            assert pieces(splitting.split_byte, s, ord(byte)) == s.split(byte)
        for most in (-1, 0, 2):
            assert pieces(splitting.split, s, *run_of(separator), most) == s.split(separator, most)
            assert pieces(splitting.split_from_end, s, *run_of(separator), most) == s.rsplit(separator, most)


def test_splitting_stops_when_there_is_no_room():
    out = np.zeros(200, np.int64)
    source, space = run_of("a\n" * 500), (out, out.ctypes.data + out.nbytes)
    results = {
        call(splitting.split_spaces, *source, 1, *space),
        call(splitting.split_byte, *source, ord("a"), *space),
        call(splitting.split_lines, *source, 0, *space),
        call(splitting.split, *source, *run_of("a"), -1, *space),
        call(splitting.split_from_end, *source, *run_of("a"), -1, *space),
    }
    assert results == {splitting.NO_ROOM}


WAYS = {
    case.LOWER: str.lower,
    case.UPPER: str.upper,
    case.FOLD: str.casefold,
    case.TITLE: str.title,
    case.CAPITALIZE: str.capitalize,
    case.SWAP: str.swapcase,
}


def recased(s, way):
    data, length = run_of(s)
    out = room(2 * length)
    size = call(case.recase, data, length, way, out)
    return None if size == case.UNKNOWN else out[:size].tobytes().decode()


def test_ascii_case():
    for s, _ in samples():
        for first, change in [("A", bytes.lower), ("a", bytes.upper)]:
            data, length = run_of(s)
            out = room(length)
            assert call(case.recase_ascii, data, length, ord(first), out) == s.isascii()
            assert out[:length].tobytes() == change(s.encode())


@pytest.mark.parametrize("way", WAYS)
def test_case_of_every_character(way):
    def check(characters):
        s = "".join(f"{c}a{c} " for c in characters)
        if (result := recased(s, way)) is not None:
            assert result == WAYS[way](s)
        elif len(characters) > 1:
            check(characters[: len(characters) // 2])
            check(characters[len(characters) // 2 :])

    check([chr(code) for code in range(case.TABLE_CHARS) if not 0xD800 <= code < 0xE000])
    for s in ["L'été à Besançon, Œuvre", "Съешь ещё ЭТИХ булок", "中文，Ａ。😀", "Straße", ""]:
        assert recased(s, way) == WAYS[way](s)


def test_predicates():
    rng = random.Random(4)
    singles = [
        chr(code) for code in [*range(0x250), *rng.sample(range(0x250, 0xD800), 500), 0x1D7D8, 0x10400]
    ]
    for s in [*singles, *(needle for _, needle in samples()), "", "Ab Cd", "Ab cd", "ǅa", "AǅB", "1²½"]:
        for kind, test in [
            (case.IS_LOWER, s.islower),
            (case.IS_UPPER, s.isupper),
            (case.IS_TITLE, s.istitle),
        ]:
            assert call(case.has_case, *run_of(s), kind) == test()
        for wanted, test in [
            (case.ALPHA, s.isalpha),
            (case.DECIMAL, s.isdecimal),
            (case.DIGIT, s.isdigit),
            (case.NUMERIC, s.isnumeric),
            (case.SPACE, s.isspace),
            (case.ALPHA | case.NUMERIC, s.isalnum),
        ]:
            assert call(case.all_in_classes, *run_of(s), wanted) == test()
    assert call(case.all_in_classes, *run_of("\U00020000"), case.ALPHA) == case.UNKNOWN
