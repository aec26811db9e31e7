"""Adds what a function's own instructions do to a footprint, without following its names."""

from __future__ import annotations

import builtins
import dis
import functools
import operator
import types
from collections.abc import Callable, Collection, Iterable
from typing import Any

from colspark.compiler.python import harmless
from colspark.compiler.python.bytecode import Instruction
from colspark.compiler.python.control_flow import Run, runs_of
from colspark.compiler.python.footprint import ANY_NAME, Doubt, Footprint
from colspark.compiler.python.own_variables import MAKERS, is_in_place, own_variables, with_subjects
from colspark.compiler.refusals import Place
from colspark.core.accumulators import Accumulator

# Among the attributes that code reads: it has `+=`, `x[i] = y` or the like.
CHANGING_OPERATOR = "an operator that changes its operand"
_CONSTRUCTORS = ("__init__", "__post_init__")
# Instructions that kernels lack, by what they do.
_READING = (
    "GET_LEN",
    "MATCH_SEQUENCE",
    "MATCH_MAPPING",
    "MATCH_KEYS",
)
_ASSIGNING = ("DELETE_ATTR", "DELETE_GLOBAL")

# Gives what a global or a cell of this name holds.
Lookup = Callable[[str], Any]


class CodeReader:
    def __init__(self, attributes: Iterable[str] = ()) -> None:
        self.footprint = Footprint(attributes=set(attributes))
        # The function and line being read.
        self.place: Place | None = None

    def _doubt(self, what: str, *remedy: str) -> None:
        self.footprint.unproven = self.footprint.unproven or Doubt(what, self.place, *remedy)

    def read(
        self,
        code: types.CodeType,
        runs: Iterable[Run],
        globals: Lookup,
        cells: Lookup,
        made: Collection[str] = (),
    ) -> None:
        """Note what these runs of the code do. `globals` and `cells` visit the objects that they name.

        The code may assign to the attributes of the parameters in `made`.
        """
        found = self.footprint
        makers = [
            name for name in code.co_names if name in MAKERS and globals(name) is getattr(builtins, name)
        ]
        own = own_variables(code, tuple(makers))
        instances = {*made, *code.co_varnames[: code.co_name in _CONSTRUCTORS]}
        instances -= {
            i.argument for run in runs_of(code).values() for i in run.instructions if i.name == "store"
        }
        for run in runs:
            # The object that an `add` or a `+=` most likely belongs to.
            latest, previous = None, None
            for i, (instruction, subject) in enumerate(with_subjects(run, makers)):
                name, argument = instruction[:2]
                self.place = instruction.place(code)
                held = argument if name == "constant" else None
                if name in ("load_global", "store_global"):
                    latest = held = globals(argument)
                elif name in ("load_cell", "store_cell") and argument in code.co_freevars:
                    latest = held = cells(argument)
                elif name == "load" and argument in code.co_freevars:
                    # It is being handed to an inner function.
                    cells(argument)
                elif name == "import":
                    found.assigned.add(as_imported(argument))
                    self._doubt("an `import` inside a function", "one at the top of the file does")
                elif name == "store_attribute":
                    found.attributes.add(setter_of(argument))
                    if subject not in instances:
                        found.assigned.add(argument)
                        self._doubt("assigning to an attribute", "making a new object does")
                elif name == "refuse":
                    self._read_unknown(code, instruction)
                elif _may_mutate(name, argument) and subject not in own:
                    if subject is not None or not isinstance(latest, Accumulator):
                        is_count = _adds_a_number(previous, instruction)
                        found.may_write_array |= is_count
                        found.may_mutate |= not is_count
                    latest = None
                if is_in_place(name, argument) or name in ("store_item", "delete_item"):
                    found.attributes.add(CHANGING_OPERATOR)
                if name == "attribute":
                    self._read_attribute(argument, code)
                elif name == "call":
                    found.attributes.add(call_with(argument))
                elif isinstance(held, types.CodeType):
                    self.read(held, runs_of(held).values(), globals, _only(code.co_freevars, cells))
                elif name in ("store_global", "store_cell") and not isinstance(held, Accumulator):
                    self._read_assignment(instruction, code)
                # The names of a call's keywords are a constant tuple.
                found.may_write_array |= type(argument) is tuple and "out" in argument
                gives_set = (
                    isinstance(held, set | frozenset) or name == "add" or (name == "set" and argument > 0)
                )
                if gives_set and not _is_search(run.instructions[i + 1 : i + 3]):
                    found.shows_set_order = True
                previous = instruction
        self.place = None

    def _read_assignment(self, instruction: Instruction, code: types.CodeType) -> None:
        if instruction.name == "store_global" or instruction.argument in code.co_freevars:
            self.footprint.assigned.add(instruction.argument)
            self._doubt(f"assigning to the outer variable `{instruction.argument}`")

    def _read_attribute(self, name: str, code: types.CodeType | None = None) -> None:
        self.footprint.attributes.add(name)
        self.footprint.may_write_array |= name in harmless.ARRAY_WRITERS
        is_special = name.startswith("__") and name.endswith("__") and name not in ("__name__", "__class__")
        is_super_call = code is not None and name == code.co_name and "super" in code.co_names
        if (is_special and not is_super_call) or name in harmless.UNSAFE_ATTRIBUTES:
            self.footprint.assigned.add(ANY_NAME)
            self._doubt(f"`.{name}`, which may have effects")

    def _read_unknown(self, code: types.CodeType, at: Instruction) -> None:
        raw = _raw_instructions(code)[at.offset]
        if raw.opname not in _READING:
            if raw.opname in _ASSIGNING:
                self.footprint.assigned.add(raw.argval)
            self._doubt(at.argument.construct, at.argument.remedy)


def setter_of(name: str) -> str:
    return f"assigning to {name}"


def call_with(count: int) -> str:
    return f"a call with {count} arguments"


def as_imported(module: str) -> str:
    """The name under which a footprint has all of a package's variables."""
    return f"import {module.partition('.')[0]}"


def _only(names: tuple[str, ...], cells: Lookup) -> Lookup:
    """For an inner function, whose other cells are variables of the code around it."""
    return lambda name: cells(name) if name in names else None


@functools.lru_cache(maxsize=256)
def _raw_instructions(code: types.CodeType) -> dict[int, dis.Instruction]:
    return {raw.offset: raw for raw in dis.get_instructions(code)}


def _may_mutate(name: str, argument: Any) -> bool:
    return (
        is_in_place(name, argument)
        or name in ("store_item", "delete_item")
        or (name == "attribute" and argument in harmless.MUTATORS)
    )


def _adds_a_number(previous: Instruction | None, instruction: Instruction) -> bool:
    """Whether it is like `+= 1`, which changes an array but no other container."""
    is_number = (
        previous is not None and previous.name == "constant" and isinstance(previous.argument, int | float)
    )
    return is_number and instruction.name == "apply" and instruction.argument[0] is not operator.imul


def _is_search(following: list[Instruction]) -> bool:
    """Whether these instructions do `in` on what the one before them gave."""
    return [instruction[:2] for instruction in following] == [("swap", 2), ("apply", (operator.contains, 2))]
