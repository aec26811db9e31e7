"""Generated functions are given rows of the wrong types, and no refusal may show the compiler's insides."""

import re
import sys
import warnings
from decimal import Decimal

import numpy as np
import pyarrow as pa

from colspark.columns.arrow_in import from_batch
from colspark.columns.encode import shape_of
from colspark.columns.shapes import Struct
from colspark.compiler.emit.missing_rules import PHRASES
from colspark.compiler.refusals import Refusal
from colspark.compiler.stage import programs, sinks
from colspark.plan.steps import Kind

QUICK_RUN = 200
KINDS = ["int", "float", "number", "maybe", "bool", "str", "ints", "floats", "strs", "pair", "any"]
VALUES = [1, 0.5, "a", b"a", None, True, [1], ["a"], (1, 2.0), {"n": 1}, np.float32(1), np.ones(2)]
# Our classes that share a name with one of Python's, or of the generated code's.
PUBLIC = {"Row", "Counter", "Point"}
JARGON = r"\b(opaque|carried|kernel|scratch|operand|marker|register|shape of|i64|llvm|colspark|instruction)\b"


def internal_words():
    """Our classes, opcodes, the functions behind operators, reprs, and unfilled templates."""
    ours = [
        module
        for name, module in sys.modules.items()
        if name.startswith(("colspark.compiler", "colspark.columns"))
    ]
    classes = {
        name
        for module in ours
        for name, held in vars(module).items()
        if isinstance(held, type) and held.__module__ == module.__name__
    }
    operators = {operation.__name__ for operation in PHRASES if callable(operation)} - {"pow"}
    named = rf"\b({'|'.join(classes - PUBLIC)})\b|[`.]({'|'.join(operators)})[`(]"
    return re.compile(
        rf"{named}|(?i:{JARGON})|\b[A-Z]+_[A-Z_]+\b"
        r"|<\w+ (object|at) |\{\d\}|  |``"
    )


def test_refusals_speak_the_user_s_language(author, seeds):
    decimals = from_batch(pa.record_batch({"d": [Decimal("1.5")]}))
    shapes = [*map(shape_of, VALUES), *decimals.shape.children]
    refusals = []
    for seed in seeds(QUICK_RUN):
        writer = author(seed)
        fields = writer.fields()
        source = writer.helper() + writer.function("subject", fields, writer.random.choice(KINDS))
        with warnings.catch_warnings(action="ignore", category=SyntaxWarning):
            function = writer.run(source + "of_row = lambda row: subject(*row)")["of_row"]
        row = Struct(tuple(writer.random.choice(shapes) for _ in fields))
        sink = writer.random.choice([sinks.Columns(), sinks.Sum(False), sinks.Keyed(None)])
        functions = [function, None, None] if isinstance(sink, sinks.Keyed) else [function]
        outcome = programs.find(programs.KernelSpec(row, (Kind.MAP,), sink, False), functions, {})
        if isinstance(outcome, Refusal):
            refusals.append(outcome)
    forbidden = internal_words()
    print(*sorted({refusal.reason.partition("): ")[2] for refusal in refusals}), sep="\n")
    assert len(refusals) > len(seeds(QUICK_RUN)) / 2
    for refusal in refusals:
        assert re.match(r"\S+ \(generated.py:\d+\): .* does not compile; .* (do|does)\b", refusal.reason)
        assert not forbidden.search(refusal.reason), refusal.reason
