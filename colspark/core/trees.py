"""Whether a copy that is made part by part is as good as `copy.deepcopy`."""

from __future__ import annotations

import copy
from typing import Any

_UNCHANGING = (int, float, str, bytes, frozenset, type(None))


def is_tree(value: Any) -> bool:
    """Whether nothing that could be changed is in two places of it, as the one list of `[[]] * 3` is."""
    seen, pending = set(), [value]
    while pending:
        if isinstance(part := pending.pop(), _UNCHANGING):
            continue
        if not isinstance(part, tuple):
            if id(part) in seen:
                return False
            seen.add(id(part))
        if isinstance(part, tuple | list | dict):
            pending += part.values() if isinstance(part, dict) else part
        elif not isinstance(part, set):
            pending += getattr(part, "__dict__", {}).values()
    return True


class Tree:
    """Holds such a value, for a function to capture. A kernel can make its copies."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def copy(self) -> Any:
        return copy.deepcopy(self.value)
