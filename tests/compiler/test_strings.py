"""The rules for `str` and `bytes`, against CPython."""

import random

import pytest

rng = random.Random(1)
LINES = [
    "",
    " ",
    "a",
    "ab",
    "Row 12 of the Table",
    " a,b,,c ",
    "naïve café, Œuvre",
    "日本語\u3000of text",
    "a😀b",
]
LINES += ["Съешь ещё ЭТИХ булок", "-12", "+x", "a\0b", "it's 2nd", "one\r\ntwo\n\nthree\u2028", "ab, " * 700]
LINES += ["".join(rng.choices("abé日 ,", k=rng.randrange(90))) for _ in range(60)]
ODD = ["ΟΔΟΣ ΣΟΦΟΣ", "ǅ ﬃ ΐ", "\U00020000a", "\U00010400", "\udc80"]
PAIRS = [
    (s, piece) for s in LINES[:40] for piece in ("a", ", ", "é", "日本", "ab, ab, ab, ab, ab, a", s or "x")
]
ENDS = [None, -(2**63), -70, -3, -1, 0, 1, 2, 5, 65, 2**63 - 1]
SLICES = [(s, a, b) for s in [*LINES[:9], "é" * 70] for a in ENDS for b in ENDS]
SEPARATOR = ","


def encoded(rows):
    return [tuple(item.encode() if isinstance(item, str) else item for item in row) for row in rows]


def each(*functions):
    return pytest.mark.parametrize("function", functions, ids=lambda f: f"line {f.__code__.co_firstlineno}")


def spaced(s):
    result = ""
    for character in s:
        result += character + " "
    return result


def shared_prefix(s):
    base = s + "-"
    return base + "a", base + "b", base


def first_or_reason(s):
    try:
        return s[3] + s[s.index("b")]
    except IndexError:
        return "short"
    except ValueError:
        return "no b"


def changed_words(s):
    words = s.split(None, 2)
    words.append(None)
    return words


@each(
    lambda s: (len(s), bool(s), s == "ab", s != "", s < "b", "of" in s, s in "abc", s or "none", s.isascii()),
    lambda s: (
        s[:3],
        s[2:],
        s[-2:],
        s[1:-1],
        s[::-1],
        s[::2],
        s + "!" + s,
        s * 2,
        0 * s,
        "".join(reversed(s)),
    ),
    lambda s: (s.lower(), s.upper(), s.title(), s.capitalize(), s.casefold(), s.swapcase()),
    lambda s: (s.islower(), s.isupper(), s.istitle(), s.isalpha(), s.isalnum(), s.isdigit(), s.isspace()),
    lambda s: (
        s.strip(),
        s.lstrip(None),
        s.rstrip(),
        s.strip("a,日 "),
        s.removeprefix("a"),
        s.removesuffix(" "),
    ),
    lambda s: (
        s.split(),
        s.split(","),
        s.split(SEPARATOR),
        s.split(", "),
        s.split(",", 1),
        s.splitlines(True),
    ),
    lambda s: (
        s.split(None, 1),
        s.split(maxsplit=0),
        s.rsplit(None, 1),
        s.rsplit(),
        s.rsplit(",", maxsplit=2),
    ),
    lambda s: (s.ljust(8), s.rjust(8, "é"), s.center(7, "*"), s.center(6), s.zfill(5), s.rjust(-(2**63))),
    lambda s: (
        "-".join(s.split()),
        "é".join(s),
        "".join(w[0] for w in s.split()),
        ", ".join([s, s]),
        s.join(()),
    ),
    lambda s: (s.encode(), s.encode("utf8").decode(), [ord(c) for c in s], s.startswith(("a", "日", "Row"))),
    spaced,
    shared_prefix,
    first_or_reason,
    changed_words,
)
def test_one_string(kernels, function):
    kernels.check(function, LINES, ODD)


def searches(pair):
    s, piece = pair
    return s.find(piece), s.rfind(piece), s.count(piece), s.startswith(piece), s.endswith(piece), piece in s


def edits(pair):
    s, piece = pair
    replaced = s.replace(piece, piece + piece), s.replace(piece, piece[:0], 2)
    return (
        replaced,
        s.partition(piece),
        s.rpartition(piece),
        s.split(piece),
        s.rsplit(piece, 1),
        s.strip(piece),
    )


@each(searches, edits, lambda p: (p[0] == p[1], p[0] != p[1], p[0] < p[1], p[0] >= p[1], max(p)))
def test_two_strings(kernels, function):
    kernels.check(function, PAIRS, [("abc", ""), ("", "")])
    kernels.check(function, encoded(PAIRS), [(b"abc", b"")])


def test_slices(kernels):
    def cuts(row):
        s, a, b = row
        return s[a:b], s[a:b:2], s[a:b:-1], s[a:b:-3]

    kernels.check(cuts, SLICES)
    kernels.check(cuts, encoded(SLICES))


def test_searches_between_ends(kernels):
    def between(row):
        s, a, b = row
        return s.find("a", a, b), s.rfind("é", a, b), s.count("a", a), s.endswith("b", a, b)

    kernels.check(between, SLICES)
    kernels.check(lambda r: (r[0].find(r[1], 4), r[0].startswith(r[1], 4)), [("abcdef", "e")], [("abc", "")])


def test_indexes(kernels):
    rows = [(s, i) for s in LINES[:12] for i in range(-22, 22, 3)]
    kernels.check(lambda r: r[0][r[1]], rows)
    kernels.check(lambda r: r[0][r[1]], encoded(rows))


def test_bytes(kernels):
    rows = [s.encode() for s in LINES] + [b"\x1c\x85 a\xa0\xff"]
    kernels.check(
        lambda b: (len(b), b.lower(), b.upper(), b.strip(), b.split(), sum(b), b"-".join([b, b])), rows
    )
    kernels.check(lambda b: b.decode("utf-8", "replace"), rows[:-1], [b"\xff", b"\xed\xa0\x80", b"a\xc3"])


@pytest.mark.parametrize(
    ("function", "rows", "odd"),
    [
        (lambda n: chr(n), [0, 65, 233, 0x65E5, 0x1F600], [0xD800, -1, 0x110000]),
        (ord, ["a", "é", "😀"], ["", "ab", "é!"]),
        (lambda s: s.encode("ascii"), ["a"], ["é"]),
        (lambda s: "x".center(4, s), ["é"], ["", "ab"]),
        (lambda n: "ab" * n, [-1, 0, 3], [2**62]),
        (lambda s: ",".join([s, "a"]), ["b"], [None, 1]),
        (lambda s: s.rindex("b"), ["éb b"], ["a"]),
    ],
)
def test_errors(kernels, function, rows, odd):
    kernels.check(function, rows, odd)


def test_a_string_built_piece_by_piece_needs_only_its_own_room(kernels):
    def rebuilt(s):
        result = ""
        for character in s:
            result += character
        return len(result)

    kernels.check(rebuilt, ["é" * 300_000])


def test_translate(kernels):
    kernels.check(lambda s: s.translate(str.maketrans("aé日a ", "1本é2_", ", ")), LINES, ODD)
    kernels.check(lambda s: s.translate(str.maketrans(s[:2], "xy")), LINES, ODD)
    for table in (str.maketrans("é", "E", "a"), str.maketrans({",": "<,>"}), {ord("😀"): 0x110000}, {}):
        kernels.check(lambda s, table=table: s.translate(table), LINES, ODD)
