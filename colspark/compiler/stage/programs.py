"""Finds or writes the kernel for some functions, and binds what they capture."""

from __future__ import annotations

import threading
from collections import OrderedDict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from colspark.columns.column import Column
from colspark.columns.shapes import FLOAT
from colspark.compiler.emit.column_reads import INPUT
from colspark.compiler.model import words
from colspark.compiler.model.captures import CaptureTrace, Ref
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
    # What the frame points into.
    _held: list[Any] = field(default_factory=list)

    @cached_property
    def frame(self) -> np.ndarray:
        """A frame that holds the captured values. Each run takes a copy."""
        layout = self.kernel.layout
        frame = np.zeros(len(layout.slots), np.int64)
        packed = {
            index: words.pack(shape, self.refs[index].object, self._held)
            for index, shape in layout.captured.items()
            if shape is not None
        }
        for name in self.kernel.arguments:
            match name:
                case "texts":
                    frame[layout.slots[name]] = words.hold(
                        np.frombuffer(bytes(layout.texts), np.uint8), self._held
                    )
                case ("captured", index, part):
                    frame[layout.slots[name]] = packed[index][part]  # type: ignore[index]
                case ("buffer" | "length", root, *_) if root != INPUT:
                    frame[layout.slots[name]] = column_word(self.refs[root].object, name, self._held)
        return frame


def column_word(column: Column, name: tuple[Any, ...], held: list[Any]) -> int:
    """The word of a frame that is named after a buffer or the length of a column within `column`."""
    column = column.at(name[2])
    if name[0] == "length":
        return column.length
    return words.hold(column.buffers[name[3]], held)


def find(spec: KernelSpec, functions: Sequence[Any], conversions: dict[Hashable, Any]) -> Program | Refusal:
    """`conversions` keeps the columns made of captured containers, for these functions' other kernels."""
    root = Ref(0, tuple(functions), conversions)
    key = spec, tuple(getattr(getattr(f, "__wrapped__", f), "__code__", None) for f in functions)
    with _lock:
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
    added = [(refs[index].object.aid, shape) for index, shape in outcome.layout.accumulators.items()]
    if any(shape == FLOAT and [a for a, _ in added].count(aid) > 1 for aid, shape in added):
        return Refusal(0, "adding floats to one accumulator from several functions", None)
    return Program(outcome, refs)
