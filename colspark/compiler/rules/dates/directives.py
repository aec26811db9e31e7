"""The directives of date formats, as both reading and writing know them.

Names of months and days depend on the locale, so formats that have them are compiled only in the default one.
"""

from __future__ import annotations

import locale

from colspark.compiler.emit.emitter import Emitter
from colspark.compiler.model import captures
from colspark.compiler.refusals import Unsupported

# Each directive's field and its digits.
DIRECTIVES = {
    "%Y": ("year", 4), "%m": ("month", 2), "%d": ("day", 2),
    "%H": ("hour", 2), "%M": ("minute", 2), "%S": ("second", 2), "%f": ("microsecond", 6),
}  # fmt: skip
_MONTHS = "January February March April May June July August September October November December"
_DAYS = "Monday Tuesday Wednesday Thursday Friday Saturday Sunday"
# Each directive's names, and how many of their letters it takes at most.
NAMES = {"%b": (_MONTHS, 3), "%B": (_MONTHS, 9), "%a": (_DAYS, 3), "%A": (_DAYS, 9)}

_has_default_locale = captures.pinned(lambda _: locale.setlocale(locale.LC_TIME) in ("C", "POSIX"))


def names_for(out: Emitter, directive: str) -> list[str]:
    if not out.fetch(out.knowledge.refs[0], _has_default_locale).object.value:
        raise Unsupported(
            "the name of a month or day in a locale that the program has set", "its number does"
        )
    names, letters = ("AM PM", 2) if directive == "%p" else NAMES[directive]
    return [name[:letters] for name in names.split()]
