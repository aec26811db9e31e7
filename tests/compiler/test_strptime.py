"""`datetime.strptime` against CPython, on text that `strftime` writes and on damaged copies of it."""

import random
from datetime import datetime, timedelta, timezone

import pytest

rng = random.Random(2)
MOMENTS = [
    datetime(2000, 1, 1, tzinfo=timezone(timedelta(minutes=rng.randrange(-700, 700, 15))))
    + timedelta(seconds=rng.uniform(-2e9, 2e9))
    for _ in range(150)
]
FORMATS = [
    "%d/%b/%Y:%H:%M:%S %z",
    "%m/%d/%y %I:%M %p",
    "%A, %B %d, %Y",
    "%a %b %d %H:%M:%S UTC %Y",
    "%Y%m%d%H%M%S",
    "%Y-%m-%dT%H:%M:%S.%f%z",
    "%H:%M",
    "%p%I %%é",
    "%B %y",
    "%Y-%j %H",
]


def damaged(text):
    at = rng.randrange(len(text))
    return text[:at] + rng.choice(["", *"0123456789 \t:+-ZzaM٣"]) + text[at + rng.randrange(2) :]


@pytest.mark.parametrize("layout", FORMATS)
def test_values_and_errors(kernels, layout):
    def parsed(text):
        try:
            return datetime.strptime(text, layout)
        except ValueError:
            return None

    texts = [moment.strftime(layout) for moment in MOMENTS]
    others = [damaged(text) for text in texts * 4]
    kernels.check(parsed, [*texts, *(text for text in others if not parsed(text)), ""] * 9, others)


def test_other_spellings(kernels):
    texts = ["MAR  3 2024 1:02:03.5 Z", "sep 30 2024 23:59:59.000120 -05:30", "Feb 30 2024 1:1:1.1 Z"]
    odd = ["Mar 3 2024 1:02:61.5 Z", "Mar 3 2024 1:02:03.5 +010203", "Mar\t3 2024 1:02:03.5 +2500"]
    kernels.check(lambda s: datetime.strptime(s, "%b %d %Y %H:%M:%S.%f %z"), texts, odd)
    kernels.check(lambda s: datetime.strptime(s, "%Y %Z"), ["2024 UTC", "2024 gmt"], ["2024 XYZ"])


def test_one_format_after_another(kernels):
    def first(text):
        for layout in ("%Y-%m-%d", "%d/%m/%Y", "%b %d, %Y"):
            try:
                return datetime.strptime(text, layout).date().isoformat()
            except ValueError:
                pass
        return None

    kernels.check(first, ["2024-03-05", "5/3/2024", "Mar 5, 2024", "31/02/2024", "2024-13-01", "n/a", ""])
