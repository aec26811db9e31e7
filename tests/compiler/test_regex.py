"""Regular expressions as programs spell them. `generated/test_patterns.py` covers their syntax."""

import re
import string
import threading
from re import IGNORECASE, findall

import pytest

from colspark.errors import JobFailed

LINES = [
    "",
    "a",
    '10.0.0.1 - ann [03/Mar/2026] "GET /index.html" 200 512',
    '10.0.0.2 - - [04/Mar/2026] "POST /café" 304 -',
    "The cat's hat; THE END. 12 cats, 3.5 hats\n",
    "ERROR disk full\nWARN low memory",
    "Съешь ещё этих булок, да выпей 2 чаю 😀",
    "mail ann@example.org or bob_2@mail.example.com",
    "key=value, other = 7 , " * 40,
]
ENTRY = re.compile(r'(?P<host>\S+) - (?:-|(?P<user>\w+)) \[([^]]+)\] "(?P<method>\w+) (\S+)" (\d{3}) (\d+|-)')
WORD, NUMBER = re.compile(r"\w+"), re.compile(r"\d+(\.\d+)?")
STOP_WORDS, KEYWORD, FLAGS = ["the", "cat's", "a.b", "ещё"], "cat", re.I | re.M
SOURCES = [r"\d+", r"^ERROR", r"(\w)\1", "@"]
NAMED = [(source, re.compile(source)) for source in [*SOURCES, "GET|POST", r"(c)(a)t", "hat", r"\s$"]]
BY_NAME = {"number": NUMBER, "word": WORD, "entry": ENTRY}
CLEANUPS = [(r"\s+", " "), (r"\d", "#"), (r"(\w)'s", r"\1")]
TOKEN = re.compile(r"(?P<number>\d+)|(?P<word>[^\W\d]+)|(?P<space>\s+)|.")
find_words = WORD.findall


def each(*functions):
    return pytest.mark.parametrize("function", functions, ids=lambda f: f"line {f.__code__.co_firstlineno}")


def entry(s):
    if (m := ENTRY.match(s)) is None:
        return None
    fields = m.groupdict("nobody")
    fields["status"] = int(m[6])
    return fields, m.group("user"), m.group(1, "method"), m.span("user"), m.start(5), m.end(), m.lastgroup


def first_number(s):
    try:
        return re.search(r"(\d+)", s).group(1)
    except AttributeError:
        return "none"


def tokens(s):
    at, found = 0, []
    while m := TOKEN.match(s, at):
        found.append((m.lastgroup, m.group()))
        at = m.end()
    return found


def first_rule(s):
    for name, pattern in NAMED:
        if m := pattern.search(s):
            return name, m.group(0), m.start()
    return None


def cleaned(s):
    for source, replacement in CLEANUPS:
        s = re.sub(source, replacement, s)
    return s


def two_of(s):
    matches = NUMBER.finditer(s)
    first, second = next(matches, None), next(matches, None)
    return first and first[0], second and second.expand(r"<\g<0>|\1>")


def absent_group(s):
    try:
        return WORD.search("x" + s).group(2)
    except IndexError:
        return "no such group"


@each(
    entry,
    first_number,
    tokens,
    two_of,
    absent_group,
    lambda s: (find_words(s), findall("the", s, IGNORECASE), re.findall("^w|t$", s, flags=FLAGS)),
    lambda s: (re.match("a", s) != None, bool(WORD.fullmatch(s)), not re.search(WORD, s)),  # noqa: E711
    lambda s: [m.group(i) for m in [ENTRY.match(s)] if m for i in range(1, 4)],
    lambda s: (re.sub("t", "T", s, count=re.I), re.split(pattern=r"\s*(,)|=", string=s, maxsplit=3)),
    lambda s: (NUMBER.sub(lambda m: str(float(m[0]) * 2), s), WORD.sub(s[:2], s), re.escape(s)),
    lambda s: re.findall(rb"[^\x00-\x7f]+|\d", s.encode()),
)
def test_functions_and_matches(kernels, function):
    kernels.check(function, LINES)


@each(
    lambda s: re.sub(f"[{re.escape(string.punctuation)}]", "", s),
    lambda s: re.sub("[%s]" % re.escape(string.punctuation), " ", s),  # noqa: UP031
    lambda s: re.findall(r"\b" + KEYWORD.upper() + r"s?\b", s, re.I + re.S),
    lambda s: re.sub(r"\b(" + "|".join(map(re.escape, STOP_WORDS)) + r")\b", "", s),
    lambda s: [bool(re.search(source, s)) for source in SOURCES],
    lambda s: [word for word in STOP_WORDS if re.search(rf"\b{re.escape(word)}\b", s, re.I)],
    lambda s: [len(re.findall(source, s)) for source in ("a", "b+", "[c-e]", r"\s", "t.")],
    lambda s: [(name, m[0]) for name, pattern in BY_NAME.items() for m in pattern.finditer(s)],
    lambda s: (BY_NAME["word"].pattern, (WORD if len(s) % 2 else NUMBER).split(s)[:2]),
    lambda s: re.sub("|".join(re.escape(word) for word in STOP_WORDS), "", s),
    lambda s: re.findall("|".join([rf"\b{name}" for name in STOP_WORDS]), s),
    lambda s: re.findall(r"\d+" if s.startswith("1") else "[a-z]+", s),
    first_rule,
    cleaned,
)
def test_patterns_that_are_put_together_or_chosen(kernels, function):
    kernels.check(function, LINES)


def test_errors_are_cpythons(kernels):
    kernels.check(lambda s: WORD.match(s).group(), LINES[:3], [None, b"bytes"])
    kernels.check(lambda s: s and re.search("(", s), ["", "a"])
    kernels.check(lambda s: s and re.sub("x", r"\2", s), ["", "a"])


def test_rare_rows_step_aside(kernels):
    kernels.check(lambda s: re.findall(r"\w+", s), LINES * 9, ["a\U00020000b\U000e0001"])
    kernels.check(lambda s: re.findall(r"(?i)(.)\1", s), LINES[:3] * 9, ["éÉ kK"])
    kernels.check(lambda s: re.sub("a", s, "banana"), LINES * 9, [r"\g<0>\n"])


def test_a_changed_pattern_gets_another_kernel(kernels):
    for source, flags in ("a", re.A), ("b", re.A), ("b", re.I):
        pattern = re.compile(source, flags)
        kernels.check(lambda s, p=pattern: p.findall(s), ["abAB"])
        kernels.check(lambda s, p=source, f=flags: re.findall(p + "+", s, f), ["abAB"])


def test_a_pattern_from_the_rows_is_refused(kernels):
    with pytest.raises(JobFailed, match="a pattern that is not known before the rows are"):
        kernels.sc.parallelize(["a"]).map(lambda s: bool(re.match(s, "a"))).collect()


def test_a_million_rounds_need_no_machine_stack(kernels):
    kernels.check(lambda n: re.fullmatch(r"(?:(a)|bc?)*", "ab" * n).span(1), [500_000])


@pytest.mark.parametrize("source", ["(a+)+b", "(?:a|a)" * 50 + "b", "a*" * 25 + "b", "a*?" * 25 + "b"])
def test_a_pattern_that_backtracks_for_ever_is_cancelled(kernels, source):
    sc, pattern = kernels.sc, re.compile(source)

    def job(text):
        return sc.parallelize([text], 1).filter(pattern.match).count()

    assert job("a" * 50 + "b") == 1
    timer = threading.Timer(0.5, sc.cancelAllJobs)
    timer.start()
    with pytest.raises(Exception, match="cancel"):
        job("a" * 60)
    # The context has one thread, which is free again.
    assert job("c") == 0
