"""CPython's bytecode as one small set of instructions. Every difference between versions is here."""

from __future__ import annotations

import dis
import opcode
import operator
import sys
from collections.abc import Iterator
from types import CodeType
from typing import Any, NamedTuple

from colspark.compiler.model.names import ARITHMETIC_SYMBOLS, COMPARISON_SYMBOLS
from colspark.compiler.refusals import Place, Unsupported

NEWEST_KNOWN = (3, 15)
VERSION = sys.version_info[:2]


class Instruction(NamedTuple):
    # A method of `InlinedCall`, without its "do_".
    name: str
    argument: Any
    offset: int
    line: int
    span: tuple[Any, ...]

    def place(self, code: CodeType) -> Place:
        return Place(code.co_name, code.co_filename, self.line, self.span)


class Unknown(NamedTuple):
    """The argument of "refuse"."""

    opname: str
    construct: str
    remedy: str


class Handler(NamedTuple):
    start: int
    end: int
    target: int
    # The stack is cut to this depth, and may get the offset of the instruction before the exception.
    depth: int
    pushes_offset: bool


JUMPS = frozenset({"jump", "branch", "next", "yield_from"})
ENDINGS = frozenset({"jump", "return", "raise", "reraise", "yield_from"})

_BINARY = {symbol: getattr(operator, f"__{name}__") for name, symbol in ARITHMETIC_SYMBOLS.items()}
_BINARY |= {f"{symbol}=": getattr(operator, f"__i{name}__") for name, symbol in ARITHMETIC_SYMBOLS.items()}
_BINARY["[]"] = operator.getitem
_COMPARISONS = {symbol: getattr(operator, name) for name, symbol in COMPARISON_SYMBOLS.items()}
_CONVERSIONS = {1: str, 2: repr, 3: ascii}
_FUNCTION_PARTS = {8: "cells", 4: "annotations", 2: "keyword_defaults", 1: "defaults", 16: "annotations"}

_IGNORED = frozenset(
    {"NOP", "RESUME", "PRECALL", "EXTENDED_ARG", "COPY_FREE_VARS", "NOT_TAKEN", "GET_YIELD_FROM_ITER"}
)
_FIXED: dict[str, list[tuple[str, Any]]] = {
    "POP_TOP": [("pop", 1)],
    "POP_EXCEPT": [("pop", 1)],
    "PUSH_NULL": [("null", None)],
    "RETURN_GENERATOR": [("null", None)],
    "RETURN_VALUE": [("return", None)],
    "YIELD_VALUE": [("yield", None)],
    "RERAISE": [("reraise", None)],
    "PUSH_EXC_INFO": [("null", None), ("swap", 2)],
    "CHECK_EXC_MATCH": [("match_exception", None)],
    "LOAD_ASSERTION_ERROR": [("constant", AssertionError)],
    "UNARY_NEGATIVE": [("apply", (operator.neg, 1))],
    "UNARY_POSITIVE": [("apply", (operator.pos, 1))],
    "UNARY_INVERT": [("apply", (operator.invert, 1))],
    "UNARY_NOT": [("apply", (operator.not_, 1))],
    "TO_BOOL": [("apply", (operator.truth, 1))],
    "LIST_TO_TUPLE": [("apply", (tuple, 1))],
    "BINARY_SUBSCR": [("apply", (operator.getitem, 2))],
    "BINARY_SLICE": [("apply", (slice, 2)), ("apply", (operator.getitem, 2))],
    "STORE_SUBSCR": [("store_item", None)],
    "STORE_SLICE": [("apply", (slice, 2)), ("store_item", None)],
    "DELETE_SUBSCR": [("delete_item", None)],
    "FORMAT_SIMPLE": [("apply", (format, 1))],
    "FORMAT_WITH_SPEC": [("apply", (format, 2))],
    "INTRINSIC_UNARY_POSITIVE": [("apply", (operator.pos, 1))],
    "INTRINSIC_LIST_TO_TUPLE": [("apply", (tuple, 1))],
    "INTRINSIC_STOPITERATION_ERROR": [],
}
# Those whose argument is `argval` as it stands.
_RENAMED = {
    "LOAD_CONST": "constant", "LOAD_SMALL_INT": "constant", "LOAD_CLOSURE": "load", "LOAD_FAST": "load",
    "LOAD_FAST_CHECK": "load", "LOAD_FAST_BORROW": "load", "LOAD_FAST_AND_CLEAR": "take",
    "STORE_FAST": "store", "DELETE_FAST": "delete", "MAKE_CELL": "make_cell", "LOAD_DEREF": "load_cell",
    "STORE_DEREF": "store_cell", "STORE_GLOBAL": "store_global", "COPY": "copy", "SWAP": "swap",
    "BUILD_TUPLE": "tuple", "BUILD_LIST": "list", "BUILD_SET": "set", "BUILD_MAP": "dict",
    "BUILD_CONST_KEY_MAP": "keyed_dict", "BUILD_STRING": "string", "LIST_APPEND": "append", "SET_ADD": "add",
    "LIST_EXTEND": "extend", "SET_UPDATE": "update", "DICT_UPDATE": "update",
    "UNPACK_SEQUENCE": "unpack", "RAISE_VARARGS": "raise", "JUMP_FORWARD": "jump", "JUMP_BACKWARD": "jump",
    "JUMP_BACKWARD_NO_INTERRUPT": "jump", "DICT_MERGE": "merge_keywords", "MAP_ADD": "put",
}  # fmt: skip
# What has no instruction here, with what to write instead.
_WITH = "a `with` statement", "`try` and `finally` do"
_MATCH = (
    "a `match` statement with this pattern",
    "`if` and `elif` do, and patterns that are constants or classes",
)
_CONSTRUCTS = {
    "LOAD_BUILD_CLASS": ("defining a class inside a function", "a named tuple defined outside it does"),
    **dict.fromkeys(["BEFORE_WITH", "LOAD_SPECIAL"], _WITH),
    **dict.fromkeys(["MATCH_SEQUENCE", "MATCH_MAPPING", "MATCH_KEYS", "GET_LEN"], _MATCH),
}
_OTHER_SYNTAX = "this syntax", "expressions, assignments, `if`, `for`, `while` and `try` do"


def instructions(code: CodeType) -> list[Instruction]:
    if VERSION > NEWEST_KNOWN:
        raise Unsupported(
            f"the bytecode of Python {VERSION[0]}.{VERSION[1]}",
            f"that of versions up to {NEWEST_KNOWN[0]}.{NEWEST_KNOWN[1]} does",
        )
    lines = {offset: line for start, end, line in code.co_lines() for offset in range(start, end, 2)}
    result: list[Instruction] = []
    for raw in dis.get_instructions(code):
        line = lines.get(raw.offset) or code.co_firstlineno
        # Every offset keeps an instruction, since it may be the target of a jump.
        for name, argument in list(_translate(raw, code)) or [("pop", 0)]:
            if name == "branch" and _tests_for_built_in(result[-3:]):
                result[-3:] = [test._replace(name="pop", argument=0) for test in result[-3:]]
                name, argument = "jump", raw.argval
            elif raw.opname.endswith(("IF_TRUE", "IF_FALSE")) and result[-1][:2] == _FIXED["TO_BOOL"][0]:
                # A branch tests truth itself, and learns more from the value than from a bool.
                result[-1] = result[-1]._replace(name="pop", argument=0)
            result.append(Instruction(name, argument, raw.offset, line, tuple(raw.positions or ())))
    return result


def _tests_for_built_in(test: list[Instruction]) -> bool:
    """From 3.14, `any(... for ...)` and the like are written twice: as a loop, for when the name is the
    built-in's, and as a call. The call is right in any case, and lets the generator be inlined."""
    if [instruction.name for instruction in test] != ["copy", "constant", "apply"]:
        return False
    return callable(test[1].argument) and test[2].argument == (operator.is_, 2)


def handlers(code: CodeType) -> list[Handler]:
    """The code's exception handlers; none unless it has a `try`, as CPython's own handlers only tidy up."""
    listing: Any = dis.Bytecode(code)
    if not code.co_exceptiontable or not any(raw.opname == "PUSH_EXC_INFO" for raw in listing):
        return []
    return [Handler(e.start, e.end, e.target, e.depth, e.lasti) for e in listing.exception_entries]


def _translate(raw: dis.Instruction, code: CodeType) -> Iterator[tuple[str, Any]]:
    name, value, number = raw.opname, raw.argval, raw.arg or 0
    if name == "CALL_INTRINSIC_1":
        name = raw.argrepr
    if name in _IGNORED:
        return
    if name in _FIXED:
        yield from _FIXED[name]
    elif name in _RENAMED:
        yield _RENAMED[name], value
    elif name.count("_FAST") == 2:
        for verb, variable in zip((w for w in name.split("_") if w in ("LOAD", "STORE")), value, strict=True):
            yield verb.lower(), variable
    elif name.startswith("POP_JUMP_"):
        is_none_test = name.endswith("NONE")
        jumps_if = not name.endswith(("FALSE", "NOT_NONE"))
        yield "branch", (value, is_none_test, jumps_if, False)
    elif name.endswith("_OR_POP"):
        yield "branch", (value, False, "TRUE" in name, True)
    else:
        yield from _translate_rest(name, value, number, raw, code)


def _translate_rest(
    name: str, value: Any, number: int, raw: dis.Instruction, code: CodeType
) -> Iterator[tuple[str, Any]]:
    # From 3.15 an iterator takes two places on the stack.
    iterator_places = 2 if VERSION >= (3, 15) else 1
    match name:
        case "RETURN_CONST":
            yield from [("constant", value), ("return", None)]
        case "LOAD_COMMON_CONSTANT":
            yield "constant", opcode._common_constants[number]  # type: ignore[attr-defined]
        case "LOAD_GLOBAL":
            null = [("null", None)] * (number & 1)
            yield from [*null, ("load_global", value)][:: 1 if VERSION < (3, 13) else -1]
        case "LOAD_ATTR" | "LOAD_METHOD":
            yield "attribute", value
            yield from [("null", None)] * (name == "LOAD_METHOD" or (VERSION >= (3, 12) and number & 1))
        case "MATCH_CLASS":
            yield from [("constant", number), ("apply", ("class pattern", 4))]
        case "STORE_ATTR":
            yield "store_attribute", value
        case "LOAD_SUPER_ATTR":
            yield from [("apply", (operator.call, 3)), ("attribute", value), *[("null", None)] * (number & 1)]
        case "BINARY_OP":
            yield "apply", (_BINARY[raw.argrepr], 2)
        case "COMPARE_OP":
            yield "apply", (_COMPARISONS[value], 2)
            yield from [("apply", (operator.truth, 1))] * raw.argrepr.startswith("bool")
        case "IS_OP":
            yield "apply", (operator.is_not if number else operator.is_, 2)
        case "CONTAINS_OP":
            yield from [("swap", 2), ("apply", (operator.contains, 2)), ("apply", (operator.truth, 1))]
            yield from [("apply", (operator.not_, 1))] * number
        case "IMPORT_NAME":
            yield "import", value
        case "IMPORT_FROM":
            yield from [("copy", 1), ("attribute", value)]
        case "BUILD_SLICE":
            yield "apply", (slice, number)
        case "UNPACK_EX":
            yield "unpack_star", (number & 0xFF, number >> 8)
        case "KW_NAMES":
            yield "keywords", code.co_consts[number]
        case "CALL_KW":
            yield from [("keywords", None), ("call", number)]
        case "CALL":
            yield "call", number
        case "CALL_FUNCTION_EX":
            yield "call_unpacked", VERSION >= (3, 14) or bool(number & 1)
        case "MAKE_FUNCTION":
            yield "function", None
            yield from (("function_part", part) for bit, part in _FUNCTION_PARTS.items() if number & bit)
        case "SET_FUNCTION_ATTRIBUTE":
            yield "function_part", _FUNCTION_PARTS[number]
        case "CONVERT_VALUE":
            yield "apply", (_CONVERSIONS[number], 1)
        case "FORMAT_VALUE":
            has_spec = bool(number & 4)
            if number & 3:
                yield from [
                    ("swap", 1 + has_spec),
                    ("apply", (_CONVERSIONS[number & 3], 1)),
                    ("swap", 1 + has_spec),
                ]
            yield "apply", (format, 1 + has_spec)
        case "GET_ITER":
            # With an argument of 3, it is for `yield from`, which takes its operand as it is.
            yield from [("apply", (iter, 1))] * (number != 3)
            yield from [("null", None)] * (iterator_places - 1)
        case "FOR_ITER":
            # Until 3.12 the iterator is popped at the end; since then, by the instructions that follow.
            yield "next", (value, iterator_places, -1 if VERSION < (3, 12) else 1)
        case "SEND":
            yield "yield_from", (value, iterator_places + 1, VERSION < (3, 12))
        case "END_FOR" | "POP_ITER":
            yield "pop", -dis.stack_effect(raw.opcode)
        case "END_SEND":
            yield from [("pop", 1 - dis.stack_effect(raw.opcode)), ("constant", None)]
        case _:
            yield "refuse", Unknown(name, *_CONSTRUCTS.get(name, _OTHER_SYNTAX))
