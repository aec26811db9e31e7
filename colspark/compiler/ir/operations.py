"""Every operation: the kinds that it takes and gives, and its effect. The names are LLVM's, if it has one."""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

from colspark.compiler.ir.operands import FLOAT_KINDS, INT_KINDS, KINDS, SIZES

# In an operation's operands or result: the kind that the instruction names.
OWN = "own"
# As its result: the kind that the instruction's `detail` names.
TARGET = "target"


class Effect(Enum):
    # Cheap, and safe to run on any operands.
    PURE = auto()
    # Changes nothing, so it is dropped when unused; but it may be slow, or trap where it does not belong.
    READ = auto()
    WRITE = auto()
    # A write that nothing reads unless the code around it goes on to keep it.
    TENTATIVE = auto()
    GUARD = auto()
    # Reads or sets the `Variable` in the instruction's `detail`.
    GET = auto()
    SET = auto()


@dataclass(frozen=True)
class Operation:
    # Those that an instruction may name as its own.
    kinds: frozenset[str]
    # None where the instruction's `detail` is a `Callee`, which says.
    operands: tuple[str, ...] | None
    result: str | None
    # An instruction has this effect, unless whoever writes it knows better.
    effect: Effect = Effect.PURE
    # Whether the sieve may apply it to many rows at once: processors have vector instructions for it.
    is_lanewise: bool = False

    def result_kind(self, own: str, detail: Any) -> str | None:
        if self.result is OWN:
            return None if own == "void" else own
        return detail if self.result is TARGET else self.result


OPERATIONS: dict[str, Operation] = {}

_WORD, _CONDITION, _BITS = frozenset({"i64"}), frozenset({"i1"}), INT_KINDS | {"i1"}
_UNARY, _BINARY = (OWN,), (OWN, OWN)


def _define(names: str, operation: Operation, prefix: str = "") -> None:
    OPERATIONS.update({prefix + name: operation for name in names.split()})


# Ints wrap. A shift by the kind's width or more gives an arbitrary value, which must not reach a branch.
_define("add sub mul shl lshr ashr", Operation(INT_KINDS, _BINARY, OWN, is_lanewise=True))
_define("and or xor", Operation(_BITS, _BINARY, OWN, is_lanewise=True))
_define("sdiv udiv srem urem", Operation(INT_KINDS, _BINARY, OWN, Effect.READ))
_define("smin smax umin umax", Operation(INT_KINDS, _BINARY, OWN), "llvm.")
_define("ctpop ctlz cttz", Operation(INT_KINDS, _UNARY, OWN), "llvm.")
# These give the wrapped result. "overflowed" takes that, and says whether it differs from the true one.
CHECKED = ("sadd", "ssub", "smul", "uadd", "usub", "umul")
_define(" ".join(CHECKED), Operation(INT_KINDS, _BINARY, OWN))
_define("sadd ssub", Operation(INT_KINDS, _BINARY, OWN, is_lanewise=True))
_define("overflowed", Operation(INT_KINDS, _UNARY, "i1", is_lanewise=True))
_define("eq ne slt sle sgt sge ult ule ugt uge", Operation(_BITS, _BINARY, "i1", is_lanewise=True), "icmp ")

_define("fadd fsub fmul fdiv", Operation(FLOAT_KINDS, _BINARY, OWN, is_lanewise=True))
_define("fneg", Operation(FLOAT_KINDS, _UNARY, OWN))
_define("fabs sqrt", Operation(FLOAT_KINDS, _UNARY, OWN, is_lanewise=True), "llvm.")
_define("floor ceil trunc rint", Operation(FLOAT_KINDS, _UNARY, OWN), "llvm.")
_define("copysign", Operation(FLOAT_KINDS, _BINARY, OWN), "llvm.")
_define("fma fmuladd", Operation(FLOAT_KINDS, (OWN, OWN, OWN), OWN), "llvm.")
# With a NaN, those that begin with "o" are false, and those that begin with "u" are true.
_define(
    "oeq one olt ole ogt oge ord ueq une ult ule ugt uge uno",
    Operation(FLOAT_KINDS, _BINARY, "i1", is_lanewise=True),
    "fcmp ",
)

_define("zext sext trunc sitofp", Operation(_BITS, _UNARY, TARGET, is_lanewise=True))
_define("uitofp", Operation(_BITS, _UNARY, TARGET))
_define("fpext", Operation(FLOAT_KINDS, _UNARY, TARGET, is_lanewise=True))
_define("fptrunc fptosi", Operation(FLOAT_KINDS, _UNARY, TARGET))
_define("bitcast", Operation(KINDS, _UNARY, TARGET, is_lanewise=True))

_define("select", Operation(KINDS, ("i1", OWN, OWN), OWN, is_lanewise=True))
# A select that LLVM is asked not to turn back into a branch.
_define("blend", Operation(KINDS, ("i1", OWN, OWN), OWN))
# Each gives its operand. "freeze" makes an arbitrary value safe to branch on, and LLVM cannot see through
# "hide".
_define("copy freeze", Operation(KINDS, _UNARY, OWN))
_define("hide", Operation(_WORD, _UNARY, OWN))
# Makes LLVM compute its operand before what follows.
_define("need", Operation(_WORD, _UNARY, None, Effect.TENTATIVE))

# One value in every lane, and a word with a bit for each of a condition's `detail` lanes.
_define("splat", Operation(KINDS, _UNARY, OWN))
_define("bits", Operation(_CONDITION, _UNARY, "i64"))

# Memory, by address. "element" gives the address at an index, in a way that lets LLVM vectorise a loop.
_define("load", Operation(frozenset(SIZES), ("i64",), OWN, Effect.READ))
_define("store", Operation(frozenset(SIZES), ("i64", OWN), None, Effect.WRITE))
_define("element", Operation(frozenset(SIZES), ("i64", "i64"), "i64"))
# For the input column whose number is `detail`: the bytes of each element, and an element as a word. Both are
# settled after the kernel is written, in `column_functions.py`.
_define("width", Operation(_WORD, (), OWN))
_define("load_column", Operation(frozenset({"i64", "double"}), ("i64",), OWN))
# Reads a word that another thread may change.
_define("watch", Operation(_WORD, _UNARY, OWN))
# The word of the frame whose index is `detail`.
_define("read_frame", Operation(_WORD, (), OWN))
_define("write_frame", Operation(_WORD, _UNARY, None, Effect.WRITE))
_define("get", Operation(KINDS, (), OWN, Effect.GET))
_define("set", Operation(KINDS, _UNARY, None, Effect.SET))
# By index, in the `Variable` of several items that is `detail`.
_define("get_item", Operation(KINDS, ("i64",), OWN, Effect.READ))
_define("set_item", Operation(KINDS, ("i64", OWN), None, Effect.WRITE))

_define("call", Operation(KINDS | {"void"}, None, OWN, Effect.WRITE))
# Calls the function at an address with the frame and three words; calls a kernel with the frame at another.
_define("call_host", Operation(_WORD, (OWN,) * 4, OWN, Effect.WRITE))
_define("call_kernel", Operation(_WORD, _BINARY, OWN, Effect.WRITE))

# Steps aside if a condition holds; or if two do, of which the first seldom does.
_define("guard", Operation(_CONDITION, _UNARY, None, Effect.GUARD))
_define("guard_both", Operation(_CONDITION, _BINARY, None, Effect.GUARD))

# Their operands are scalars even where their result is a vector.
FROM_SCALARS = ("load", "load_column", "splat")
