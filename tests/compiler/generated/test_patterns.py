"""Seeded random regular expressions, and those of CPython's `test.re_tests`, against `re` itself."""

import importlib
import os
import random
import re
import signal
import warnings

import pytest

# Many patterns share a kernel, which saves most of the cost of a job.
PATTERNS_IN_A_KERNEL = 8
# Of processor time, for one pattern on one text.
MOST_SECONDS = 0.05
LETTERS = "aaabbbcAB01 _-.\n"
WIDE_LETTERS = "éÉßſK٣日\u2003😀"
CLASSES = [".", r"\d", r"\w", r"\s", r"\D", r"\W", r"\S"]
ANCHORS = ["^", "$", r"\A", r"\Z", r"\b", r"\b", r"\B"]
REPEATS = ["*", "*", "+", "+", "+", "?", "?", "{2}", "{0}", "{,2}", "{1,3}", "{2,}"]
USES = [
    "shown(P.match(s))",
    "shown(P.search(s))",
    "shown(P.search(s))",
    "shown(P.fullmatch(s))",
    "shown(P.search(s, 1, len(s) + 1 - len(s) // 4))",
    "(lambda m: m and (m.span(), m.lastindex))(P.search(s))",
    "P.findall(s)",
    "P.split(s)",
    "P.split(s, 2)",
    "[shown(m) for m in P.finditer(s)]",
    "P.subn(TEMPLATE, s)",
    "P.sub(lambda m: m[0] * 2 + s[:1], s, 3)",
]
SHOWN = "def shown(m):\n    return m and (m.span(), m.groups())\n"


class PatternAuthor:
    def __init__(self, seed, is_text):
        self.random = random.Random(seed)
        wide = WIDE_LETTERS if is_text else "éÉ\xff"
        self.letters = LETTERS + (wide if self.random.random() < 0.4 else "")
        self.is_text = is_text
        self.opened, self.closed = 0, []

    def letter(self):
        return re.escape(self.random.choice(self.letters))

    def character(self):
        choose, dice = self.random.choice, self.random.random()
        if dice < 0.75:
            return self.letter() if dice < 0.5 else choose(CLASSES)
        ranges = ["a-c", "A-Z", "0-9", " -b", "à-ÿ", *CLASSES[1:], *["b-\U0010ffff"] * self.is_text]
        parts = [choose([self.letter(), choose(ranges)]) for _ in range(choose([1, 2, 3]))]
        return f"[{choose(['', '', '^'])}{''.join(parts)}]"

    def repeated(self, item):
        choose = self.random.choice
        return item + choose(REPEATS) + choose(["", "", "", "?", "?", "+"]) if choose([0, 1]) else item

    def group(self, depth):
        choose = self.random.choice
        opening = choose(["(", "(", "(", "(", "(?:", "(?:", "(?>", "(?=", "(?!", "(?i:", "(?s:", "(?-i:"])
        if opening != "(":
            return f"{opening}{self.alternatives(depth)})"
        number = self.opened = self.opened + 1
        body = self.alternatives(depth)
        self.closed.append(number)
        return f"({choose(['', '', f'?P<g{number}>'])}{body})"

    def item(self, depth):
        choose, dice = self.random.choice, self.random.random()
        if depth and dice < 0.35:
            return self.repeated(self.group(depth - 1))
        if self.closed and dice < 0.42:
            return self.repeated(f"(?:\\{choose(self.closed)})")
        if self.closed and dice < 0.46:
            return f"(?({choose(self.closed)}){self.sequence(0)}|{self.sequence(0)})"
        if dice > 0.98:
            words = ("".join(self.random.choices("abA", k=choose([0, 1, 2, 2, 3]))) for _ in range(6))
            return f"(?:{'|'.join(words)})"
        if dice > 0.94:
            return f"(?<{choose('=!')}{self.character()}{choose(['', self.character()])})"
        return choose(ANCHORS) if dice > 0.86 else self.repeated(self.character())

    def sequence(self, depth):
        return "".join(self.item(depth) for _ in range(self.random.choice([0, 1, 1, 1, 1, 2, 2, 2, 3])))

    def alternatives(self, depth):
        return "|".join(self.sequence(depth) for _ in range(self.random.choice([1, 1, 1, 2, 2, 3])))

    def pattern(self):
        choose = self.random.choice
        source = self.item(2) + self.alternatives(choose([0, 1, 2]))
        if self.random.random() < 0.03:
            at = self.random.randrange(len(source))
            source = source[:at] + choose("()[*\\{") + source[at + 1 :]
        flags = sum(flag for flag in (re.I, re.M, re.S, re.A) if self.random.random() < 0.15)
        return source if self.is_text else source.encode("latin-1"), int(flags)


def subjects(seed, is_text):
    """Short texts, and ones as long as a vector or a window, or about."""
    chance, wide = random.Random(seed), WIDE_LETTERS if is_text else "éÉ\xff"
    alphabets = ["ab", "abc", "aAbB ", "a01 ", LETTERS, LETTERS, LETTERS + wide, "ab" + wide]
    texts = ["", *("".join(chance.choices(own, k=k)) for own in alphabets for k in (1, 2, 3, 4, 5, 6, 7))]
    texts += ["".join(chance.choices(own, k=k)) for own in alphabets[-3:-1] for k in (31, 32, 33, 64, 65, 99)]
    texts += [chance.choice(LETTERS) * k + chance.choice(texts[:30]) for k in (30, 61, 62, 63, 64)]
    return texts if is_text else [text.encode("latin-1") for text in texts]


def is_quick(source, text):
    """Whether it is likely not to backtrack for long."""
    spelled = source if isinstance(source, str) else source.decode("latin-1")
    return len(text) < 9 or (not re.search(r"\)[*+{]", spelled) and len(re.findall("[*+]|,}", spelled)) <= 3)


def function_for(cases):
    """Given a case's number and a text, it gives a tuple with that case's result in that place."""
    lines = [SHOWN]
    for i, (source, flags, use) in enumerate(cases):
        template = r"<\g<0>\n>" if "(?P<g1>" not in str(source) else r"\g<g1>-\1"
        use = use.replace("TEMPLATE", repr(template if isinstance(source, str) else template.encode()))
        use = use.replace("P.", f"re.compile({source!r}, {flags}).")
        lines.append(f"def case{i}(s):\n try:\n  return {use}\n except re.error:\n  return 'error'")
    results = "".join(f"case{i}(s) if i == {i} else None, " for i in range(len(cases)))
    lines.append(f"def function(row):\n i, s = row\n return ({results})")
    scope = {"re": re, "__name__": "generated"}
    exec(compile("\n".join(lines), "generated.py", "exec"), scope)
    return scope["function"]


def in_cpython(function, rows):
    """Each row's result. A case gives no more once it has backtracked for long, as a few do on any text."""

    def give_up(_, frame):
        # The garbage collector may be what takes the time.
        if frame.f_code.co_filename == "generated.py":
            raise TimeoutError

    results, slow, before = {}, set(), signal.signal(signal.SIGVTALRM, give_up)
    for i, s in rows:
        try:
            signal.setitimer(signal.ITIMER_VIRTUAL, MOST_SECONDS, MOST_SECONDS)
            if i not in slow:
                results[i, s] = repr(function((i, s)))
        except TimeoutError:
            slow.add(i)
        except SystemError as error:
            # A fault of `re` itself, so this case must be one that is refused.
            results[i, s] = str(error)
    signal.setitimer(signal.ITIMER_VIRTUAL, 0)
    signal.signal(signal.SIGVTALRM, before)
    return results


def compare(kernels, cases, rows):
    """Gives how many of the cases compile. Every row of those finishes in the kernel, but for a few."""
    function = function_for(cases)
    expected = in_cpython(function, rows)
    rows = list(expected)
    rdd = kernels.sc.parallelize(rows, 1).map(function)
    try:
        results = kernels.run(rdd.collect)
    except Exception as error:
        if len(cases) > 1:
            halves = [range(len(cases) // 2), range(len(cases) // 2, len(cases))]
            return sum(
                compare(kernels, [cases[i] for i in half], [(i - half[0], s) for i, s in rows if i in half])
                for half in halves
            )
        assert re.search("gets wrong|has not ended|LOCALE|begins with", str(error)), cases
        return 0
    for (i, s), result in zip(rows, results, strict=True):
        assert repr(result) == expected[i, s], (cases[i], s)
    assert kernels.metrics.rows_compiled >= 0.9 * len(rows), cases
    return len(cases)


@pytest.fixture(autouse=True)
def without_warnings_of_future_syntax():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FutureWarning)
        yield


def test_generated_patterns_match_as_in_cpython(kernels, seeds):
    chosen, compiled = seeds(64), 0
    for first in chosen[::PATTERNS_IN_A_KERNEL]:
        number = first // PATTERNS_IN_A_KERNEL
        is_text, use = number % 5 > 0, USES[number % len(USES)]
        own_seeds = range(first, min(first + PATTERNS_IN_A_KERNEL, chosen.stop))
        cases = [(*PatternAuthor(seed, is_text).pattern(), use) for seed in own_seeds]
        texts = subjects(first, is_text)
        rows = [(i, s) for s in texts for i, (source, *_) in enumerate(cases) if is_quick(source, s)]
        compiled += compare(kernels, cases, rows)
    print(f"{compiled} of {len(chosen)} patterns compile")
    assert compiled >= 0.95 * len(chosen)


@pytest.mark.skipif(not os.environ.get("COLSPARK_TEST_RE_TESTS"), reason="docs/testing.md has the command")
def test_the_patterns_that_cpython_tests_itself_with(kernels):
    listed, compiled = importlib.import_module("test.re_tests").tests, 0
    for first in range(0, len(listed), PATTERNS_IN_A_KERNEL):
        some = listed[first : first + PATTERNS_IN_A_KERNEL]
        cases = [(source, 0, "shown(P.search(s))") for source, *_ in some]
        compiled += compare(kernels, cases, [(i, s) for _, s, *_ in some for i in range(len(some))])
    print(f"{compiled} of {len(listed)} patterns compile")
    assert compiled >= 0.99 * len(listed)
