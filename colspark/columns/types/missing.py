"""pandas' own missing values, `pd.NA` and `pd.NaT`. Nothing here imports pandas until one is made."""

from __future__ import annotations

import importlib
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from colspark.columns.layouts import Fields, Parts, Shape


@dataclass(frozen=True, eq=False)
class Missing(Fields):
    items: tuple[Shape, ...] = ()
    # In the module `pandas`.
    name: ClassVar[str]

    def describe(self) -> str:
        return f"pd.{self.name}"

    @property
    def value(self) -> Any:
        return getattr(importlib.import_module("pandas"), self.name)

    @property
    def python_class(self) -> type:
        return type(self.value)

    @classmethod
    def takes(cls, python_class: type) -> bool:
        return python_class.__name__ == f"{cls.name}Type" and python_class is type(
            getattr(sys.modules.get("pandas"), cls.name, None)
        )

    def take_apart(self, values: Sequence[Any]) -> Parts:
        return Parts()

    def put_together(self, parts: Parts, length: int) -> list[Any]:
        return [self.value] * length


class NotAvailable(Missing):
    stored_as, name = "pandas NA", "NA"


class NotATime(Missing):
    stored_as, name = "pandas NaT", "NaT"


NA, NAT = NotAvailable(), NotATime()
