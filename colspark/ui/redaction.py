"""Hides secrets from the page, the event log and reports, as these get passed around."""

from __future__ import annotations

import re
from typing import Any

HIDDEN = "(hidden)"

# Found anywhere in a name, so that `dbPassword` and `authtoken` count, but not `tokenizer` or `max_tokens`.
_NAME = (
    r"(?:pass(?:word|wd|phrase)|pwd|secret(?!ar)|(?<!max.)token(?!i[sz])|credential|authorization|signature"
    r"|(?:access|account|api|encryption|private|signing).?key|(?<![a-z])(?:pass|auth|sas|sig)(?![a-z]))"
)
_SECRET_NAME = re.compile(_NAME, re.IGNORECASE)
# A setting's value that has a secret somewhere in it is hidden whole, as its syntax is anyone's guess.
_SECRET_VALUE = re.compile(
    rf"""{_NAME}[\w.-]{{0,40}}["']?\s*[=:]|--[\w-]{{0,40}}{_NAME}|bearer\s|private key-"""
    # A URL's password with a space in it.
    r"|://[^\s:/]{0,200}:[^\s@/]{0,200} [^@/]{0,200}@",
    re.IGNORECASE,
)
# In any text, what follows the first group of each of these is hidden. Lengths are bounded to keep it linear.
_SECRETS_IN_TEXT = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        # postgresql://name:secret@host, whose password may itself hold @ or /; but not host:8080/@name.
        r"(://[^\s:/]{0,200}:)(?!\d{1,5}/)\S{1,2000}(?=@)",
        # postgresql://name:secr..., in a row that was cut short.
        r"(://[^\s:/]{0,200}:)(?!\d{1,5}[/.])[^\s@]{1,300}(?=\.\.\.)",
        # https://token@host
        r"(https?://)[^\s:/@]{1,2000}(?=@)",
        # jdbc:oracle:thin:name/secret@host, and name:secret@tcp(host)
        r"(:(?:thin|oci):\w{1,200}/|\w:(?=\S{1,200}@tcp\())\S{1,200}(?=@)",
        # password="secret", and {"password": "secret"}
        rf"""({_NAME}\w{{0,40}}(?:["']\s*:|\s*=)\s*["'])[^"'\n]+""",
        # password=secret, and ?key=secret
        rf"""((?:{_NAME}\w{{0,40}}|[?&]key)=)(?!\(hidden\))[^\s&;"'=][^\s&;"']*""",
        r"(authorization: *(?:bearer|basic) +)[^\s\"']+",
    )
]


def redact_settings(settings: dict[str, str]) -> dict[str, str]:
    def is_secret(name: str, value: str) -> bool:
        is_variable = name.startswith("spark.executorEnv.")
        return bool(is_variable or _SECRET_NAME.search(name) or _SECRET_VALUE.search(value))

    return {name: HIDDEN if is_secret(name, value) else redact(value) for name, value in settings.items()}


def redact(value: Any) -> Any:
    """A copy of some text, or of lists, tuples and dicts of it, with the secrets hidden."""
    if isinstance(value, str):
        # Every pattern needs one of these, and most text has none.
        if "@" in value or "=" in value or ": " in value or '":' in value or "':" in value or "..." in value:
            for pattern in _SECRETS_IN_TEXT:
                value = pattern.sub(rf"\1{HIDDEN}", value)
        return value
    if isinstance(value, dict):
        return {key: redact(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return (list if isinstance(value, list) else tuple)(map(redact, value))
    return value
