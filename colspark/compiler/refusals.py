"""Why some code does not compile."""

from __future__ import annotations

from dataclasses import dataclass


class Unsupported(Exception):
    """The code cannot be compiled. The message names the construct."""

    # The function and line that hold it, once known.
    place: str | None = None


class TooLarge(Unsupported):
    pass


@dataclass
class Refusal:
    # The function that stopped it; the sink's comes after the steps'.
    step: int
    construct: str
    place: str | None

    @property
    def reason(self) -> str:
        return (
            f"{self.place}: cannot compile {self.construct}"
            if self.place
            else f"cannot compile {self.construct}"
        )
