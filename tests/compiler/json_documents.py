"""Seeded JSON text in every spelling that the grammar allows, some of it damaged."""

import json

KEYS = ["id", "name", "tags", "user", "", "é", 'a"b', "a long key that fills two words", "id ", "\U0001f600"]
STRINGS = [
    *KEYS,
    "x" * 63,
    "x" * 64,
    "y" * 70 + '"' + "z" * 70,
    "\\",
    "a\nb\tc\x00\x1f\x7f/",
    "日本語",
    "\u2028",
]
NUMBERS = ["0", "-0", "7", "-12", "1234567890123", "9223372036854775807", "0.0", "-0.0", "2.5", "1e5", "1E+2"]
NUMBERS += ["-1.25e-7", "0.1", "1e308", "123456789.123456789", "0e0", "NaN", "Infinity", "-Infinity"]
# Only CPython holds these.
RARE = [
    "1e999",
    "5e-324",
    "123456789012345678901234567890",
    "9" * 5000,
    '"\\ud800"',
    '"\\udc00\\ud800x"',
    '{"\\ud800": 1}',
]
DAMAGE = [
    *"{}[],:\"\\-+.eE0 \t\n\r\x00\x0b\x1funN\ufeff'",
    "\\u12",
    "\\x41",
    "nul",
    "tru",
    "01",
    "1.",
    "//",
    "\xa0",
]


def spaces(rng):
    return rng.choice(["", "", "", " ", " ", "\t\r\n  "])


def string(rng, choices):
    text = rng.choice(choices)
    if rng.random() < 0.8:
        return json.dumps(text, ensure_ascii=rng.random() < 0.5)
    units = text.encode("utf-16-be").hex()
    units = units.upper() if rng.random() < 0.5 else units
    return (
        '"'
        + "".join("\\u" + units[i : i + 4] for i in range(0, len(units), 4))
        + '\\/"'[2 * (text == "id") :]
    )


def value(rng, depth, kind=None):
    kind = kind or rng.choice(
        ["word", "number", "number", "string", "string"] + ["list", "dict"] * (depth > 0)
    )
    if rng.random() < 0.001:
        text = rng.choice(RARE)
    elif kind == "word":
        text = rng.choice(["null", "true", "false"])
    elif kind == "number":
        text = rng.choice(
            [*NUMBERS, repr(rng.uniform(-1e6, 1e6)), str(rng.randrange(10 ** rng.randrange(18)))]
        )
    elif kind == "string":
        text = string(rng, STRINGS)
    elif kind == "list":
        text = "[" + (",".join(value(rng, depth - 1) for _ in range(rng.randrange(4))) or spaces(rng)) + "]"
    else:
        text = members(rng, [(string(rng, KEYS), value(rng, depth - 1)) for _ in range(rng.randrange(5))])
    return spaces(rng) + text + spaces(rng)


def members(rng, pairs):
    return (
        "{"
        + (",".join(f"{spaces(rng)}{key}{spaces(rng)}:{text}" for key, text in pairs) or spaces(rng))
        + "}"
    )


def damaged(rng, text):
    at = rng.randrange(len(text) + 1)
    return rng.choice(
        [
            text[:at],
            text[:at] + text[at + 1 :],
            text[:at] + rng.choice(DAMAGE) + text[at + rng.randrange(2) :],
        ]
    )


def documents(rng, count):
    """Objects and arrays of anything."""
    texts = [value(rng, 3, rng.choice(["dict", "dict", "list"])) for _ in range(count)]
    return [damaged(rng, text) if rng.random() < 0.25 else text for text in texts]


def records(rng, count):
    """Objects whose fields have a few types each, and may be missing, null or repeated."""

    def field(name):
        if name == "user":
            return members(rng, [(string(rng, [key]), field(key)) for key in rng.sample(["id", "name"], 2)])
        if name == "tags":
            return "[" + ",".join(value(rng, 0, "string") for _ in range(rng.randrange(4))) + "]"
        return "null" if rng.random() < 0.1 else value(rng, 0, "number" if name == "id" else "string")

    texts = [
        members(
            rng, [(string(rng, [name]), field(name)) for name in rng.choices(KEYS[:5], k=rng.randrange(7))]
        )
        for _ in range(count)
    ]
    return [damaged(rng, text) if rng.random() < 0.1 else text for text in texts]
