"""Finds or writes the kernel for some functions, and binds what they capture."""

from __future__ import annotations

import threading
from collections import OrderedDict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import numpy as np

from colspark import native
from colspark.columns.shapes import FLOAT
from colspark.compiler.model import slots, words
from colspark.compiler.model.captures import CaptureTrace, Ref
from colspark.compiler.model.frame import Frame, Narrow
from colspark.compiler.model.json_sample import JsonSample
from colspark.compiler.refusals import Refusal
from colspark.compiler.stage.kernel import Kernel, KernelSpec, write

# Enough for the stages of a long script; an entry holds some text, and code objects and classes.
MAX_SPECS = 1024
# Versions of one function that differ in the types that it captures.
MAX_VARIANTS = 16

_known: OrderedDict[Hashable, list[tuple[CaptureTrace, Kernel | Refusal]]] = OrderedDict()
_lock = threading.RLock()


@dataclass
class Program:
    """A kernel with the objects that it was found for."""

    kernel: Kernel
    refs: list[Ref]
    # The steps by which each of `refs` was reached.
    trace: CaptureTrace
    # What the frame points into.
    _held: list[Any] = field(default_factory=list)

    def load(self, narrow: Narrow = ()) -> Refusal | None:
        """Make the machine code, or say why that failed. From then on, `find` gives that refusal.

        Call it before the kernel first runs. `find` does not, as callers may want only a kernel's types.
        """
        try:
            _ = self.frame, self.kernel.is_idle or self.kernel.code.entry(narrow)
        except native.BuildFailed as error:
            self.kernel.failure = Refusal(0, "this code", f"making machine code of it failed with {error}")
        return self.kernel.failure

    @cached_property
    def frame(self) -> Frame:
        """A frame that holds the captured values. Each run takes a copy."""
        layout = self.kernel.layout
        frame = Frame(layout)
        frame[slots.TEXTS] = words.hold(np.frombuffer(bytes(layout.texts), np.uint8), self._held)
        for index, shape in layout.captured.items():
            captured = self.refs[index].object
            if shape is None:
                frame.set_column(index, captured, self._held)
            else:
                parts = words.pack(shape, captured, self._held)
                assert parts is not None
                frame.set_words(partial(slots.Captured, index), parts)
        return frame


class _Functions(tuple[Any, ...]):
    """The root of all that a kernel captures. Guesses about its rows are traced as captured values are."""

    sample: JsonSample


def find(
    spec: KernelSpec,
    functions: Sequence[Any],
    conversions: dict[Hashable, Any],
    sample: JsonSample | None = None,
) -> Program | Refusal:
    """`conversions` keeps the columns made of captured containers, for these functions' other kernels."""
    root = Ref(0, _Functions(functions), conversions)
    root.object.sample = sample or JsonSample()
    key = spec, tuple(getattr(getattr(f, "__wrapped__", f), "__code__", None) for f in functions)
    with native.costs.compiling(), _lock:
        variants = _known.setdefault(key, [])
        _known.move_to_end(key)
        for trace, outcome in variants:  # noqa: B007
            if (refs := trace.replay(root)) is not None:
                break
        else:
            trace, refs, outcome = write(spec, root)
            variants[:] = [(trace, outcome), *variants[: MAX_VARIANTS - 1]]
            if len(_known) > MAX_SPECS:
                _known.popitem(last=False)
    if isinstance(outcome, Refusal):
        return outcome
    if outcome.failure:
        return outcome.failure
    added = [(refs[index].object.aid, shape) for index, shape in outcome.layout.accumulators.items()]
    if any(shape == FLOAT and [a for a, _ in added].count(aid) > 1 for aid, shape in added):
        return Refusal(
            0, "adding floats to one accumulator from several functions", "an accumulator for each does"
        )
    return Program(outcome, refs, trace)
