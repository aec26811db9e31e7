"""Hashing and comparing keys, as a dict would, for the tables that kernels probe."""

from __future__ import annotations

import builtins
import functools
import operator
from dataclasses import dataclass, field
from typing import Any

from colspark.columns.instances import goes_by_fields
from colspark.columns.shapes import BYTES, INT, STR, Nothing, NumpyScalar, Scalar
from colspark.compiler.emit.dispatch import apply
from colspark.compiler.emit.emitter import Emitter
from colspark.compiler.ir.operands import TRUE, Operand, zero
from colspark.compiler.model.values import (
    Choice,
    ChoiceType,
    HashedType,
    Record,
    RecordType,
    SequenceType,
    StoredTuple,
    Type,
    Value,
    assemble,
    describe,
    integer,
    kinds_of,
    leaves_of,
    python_class,
)
from colspark.compiler.refusals import Unsupported
from colspark.keys.kinds import are_never_equal
from colspark_kernels import text

# Two odd constants with no pattern in their bits: the golden ratio's fraction, and that of the root of 3.
_MIX = 0x9E3779B97F4A7C15 - 2**64
_SPREAD = 0xBB67AE8584CAA73B - 2**64
# A string of up to this many bytes is told from all others by its length and its two summary words.
SHORT_BYTES = 16
# Ints that differ only in this many low bits are spread evenly. The bits above are mixed, so that keys with
# an unlucky stride collide only within a range of this size.
DENSE_BITS = 20


def check_key(type: Type) -> None:
    """Refuse a type in which keys that differ in their words could be equal, or that cannot be hashed."""
    match type:
        case RecordType(kind="tuple" | "named" | "row"):
            for item in type.items:
                check_key(item)
        case RecordType(kind="object") if goes_by_fields(type.python_class, type.names):
            check_key(RecordType(type.items))
        case ChoiceType(options=options):
            # Only a stored tuple has a blank form, for when another option is held.
            has_blanks = all(isinstance(leaf, StoredTuple) for leaf in leaves_of(type) if _is_sequence(leaf))
            classes = [o.key_class if isinstance(o, Scalar) else python_class(o) for o in options]
            if not has_blanks or not are_never_equal(classes):
                raise _no_key(type)
            for option in options:
                check_key(option)
        case StoredTuple():
            check_key(type.element)
        case Scalar() | NumpyScalar() | Nothing() | SequenceType(kind="tuple"):
            pass
        case HashedType(cls=builtins.frozenset):
            pass
        case _ if type not in (STR, BYTES):
            raise _no_key(type)


def _no_key(type: Type) -> Unsupported:
    return Unsupported(
        f"{describe(type)} as a key", "text, dates, numbers of one type, `None` and tuples of those do"
    )


def _is_sequence(type: Type) -> bool:
    """A tuple of any length, or a frozen set."""
    return isinstance(type, SequenceType | HashedType)


def _key_words(type: Type) -> int:
    return type.key_words if isinstance(type, Scalar) else 0


def summary_words(type: Type) -> int:
    """How many words a stored key has after its own parts."""
    return sum(
        2 if leaf in (STR, BYTES) else _key_words(leaf) + _is_sequence(leaf) for leaf in leaves_of(type)
    )


@dataclass
class Key:
    value: Value
    # Well mixed in its upper bits.
    hash: Operand = 0
    # Two words for each string, the `key_words` of each value that has some, and each sequence's hash.
    summaries: list[Operand] = field(default_factory=list)

    def store(self, out: Emitter, address: Operand, kept: Value) -> None:
        """`kept` is the key's value in memory that lasts."""
        out.store_value(address, kept)
        for i, word in enumerate(self.summaries):
            out.store("i64", out.add(address, 8 * (len(kept.parts) + i)), word)

    @classmethod
    def load(cls, out: Emitter, address: Operand, type: Type, hash: Operand) -> Key:
        value = out.load_value(address, type)
        places = range(len(value.parts), len(value.parts) + summary_words(type))
        return cls(value, hash, [out.load("i64", out.add(address, 8 * place)) for place in places])

    def equals_stored(self, out: Emitter, address: Operand) -> Operand:
        stored = out.load_value(address, self.value.type)
        same: Operand = TRUE
        for i, word in enumerate(self.summaries):
            same = out.both(
                same, out.compare("eq", word, out.load("i64", out.add(address, 8 * (len(stored.parts) + i))))
            )
        strings, sequences = [], []
        for ours, theirs in zip(_leaves(self.value), _leaves(stored), strict=True):
            if ours.type in (STR, BYTES):
                strings.append((ours, theirs))
                same = out.both(same, out.compare("eq", ours.parts[1], theirs.parts[1]))
            elif _is_sequence(ours.type):
                sequences.append((ours, theirs))
            elif not _key_words(ours.type):
                (kind,) = kinds_of(ours.type)
                test = "fcmp oeq" if kind in ("double", "float") else "icmp eq"
                same = out.both(same, out.emit(test, kind, ours.word, theirs.word))
        if not strings and not sequences:
            return same
        result = out.variable(same, "i1")
        with out.when(same):
            for ours, theirs in strings:
                with out.when(out.compare("sgt", ours.parts[1], SHORT_BYTES), is_rare=True):
                    is_same = out.run(text.same, ours.parts[0], *theirs.parts, writes=False)
                    out.set(result, out.both(out.get(result), out.compare("ne", is_same, 0)))
            for ours, theirs in sequences:
                are_equal = apply(out, operator.eq, ours, theirs).word
                out.set(result, out.both(out.get(result), are_equal))
        return out.get(result)


def prepare(out: Emitter, value: Value) -> Key:
    """A NaN steps aside, since whether it equals another depends on which object it is."""
    check_key(value.type)
    block, known = out.once("hashed keys", dict).get((value.type, value.parts), (None, None))
    if known and out.graph.dominates(block, out.block):
        return known
    return remember(out, _hashed(out, value))


def remember(out: Emitter, key: Key) -> Key:
    """Keep the key's hash, for the code that the current block dominates."""
    out.once("hashed keys", dict)[key.value.type, key.value.parts] = out.block, key
    return key


def _hashed(out: Emitter, value: Value) -> Key:
    key = Key(_canonical(out, value))
    if value.type == INT:
        # Multiples of the golden ratio keep their distance, so a run of small ints has no collisions at all.
        dense = out.op("mul", out.op("and", value.word, 2**DENSE_BITS - 1), _MIX)
        block = _mix(out, _SPREAD, out.op("lshr", value.word, DENSE_BITS))
        key.hash = out.add(dense, out.op("mul", block, _SPREAD))
        return key
    state: Operand = _SPREAD
    for leaf in _leaves(key.value):
        if leaf.type in (STR, BYTES):
            first, second = _summarise(out, *leaf.parts)
            key.summaries += [first, second]
            state = _mix(out, state, first, out.add(out.op("xor", second, _MIX), leaf.parts[1]))
            continue
        if _is_sequence(leaf.type):
            key.summaries.append(_hash_of_items(out, leaf))
            state = _mix(out, state, key.summaries[-1])
            continue
        if _key_words(leaf.type):
            key.summaries += (own := apply(out, "key words", leaf).parts)
            state = functools.reduce(functools.partial(_mix, out), own, state)
            continue
        (kind,), word = kinds_of(leaf.type), leaf.word
        if kind in ("double", "float"):
            out.step_aside_if(out.compare_floats("uno", word, word, kind))
            # Adding zero turns -0.0 into 0.0.
            word = out.float_op("fadd", word, zero(kind), kind=kind)
        state = _mix(out, state, out.to_word(kind, word))
    key.hash = out.op("mul", state, _SPREAD)
    return key


def _mix(out: Emitter, state: Operand, word: Operand, factor: Operand = _MIX) -> Operand:
    """Both halves of a full product, folded together."""
    x, y = (out.cast("zext", "i64", side, "i128") for side in (out.op("xor", state, word), factor))
    product = out.emit("mul", "i128", x, y)
    low, high = (
        out.cast("trunc", "i128", half, "i64") for half in (product, out.emit("lshr", "i128", product, 64))
    )
    return out.op("xor", low, high)


def _hash_of_items(out: Emitter, sequence: Value) -> Operand:
    length = sequence.type.length(out, sequence)
    state = out.variable(length)
    if isinstance(sequence.type, HashedType):
        # A sum is the same in any order. A table does not keep the lowest bit of its members' hashes.
        sequence.type.each(
            out,
            sequence,
            lambda member: out.increase(
                state, _mix(out, _SPREAD, out.op("or", prepare(out, member).hash, 1))
            ),
        )
        return out.get(state)
    with out.count(0, length) as index:
        item = prepare(out, sequence.type.item(out, sequence, index))
        out.set(state, _mix(out, out.add(out.get(state), _SPREAD), item.hash))
    return out.get(state)


def _canonical(out: Emitter, value: Any) -> Value:
    """The value with zeros in the options that it does not hold."""
    if isinstance(value, Record):
        return value.with_items([_canonical(out, item) for item in value.items])
    if not isinstance(value, Choice):
        return value
    options = []
    for i, option in enumerate(value.options):
        is_held = out.compare("eq", value.tag, i)
        pairs = zip(_canonical(out, option).parts, kinds_of(option.type), strict=True)
        options.append(
            assemble(option.type, iter([out.select(is_held, p, zero(kind), kind) for p, kind in pairs]))
        )
    return Choice(value.tag, options)


def strings_in(value: Value) -> list[Value]:
    return [leaf for leaf in _leaves(value) if leaf.type in (STR, BYTES)]


def _leaves(value: Value) -> list[Value]:
    if isinstance(value, Record):
        return [leaf for item in value.items for leaf in _leaves(item)]
    if isinstance(value, Choice):
        return [integer(value.tag), *(leaf for option in value.options for leaf in _leaves(option))]
    return [value] if value.parts else []


def _summarise(out: Emitter, address: Operand, length: Operand) -> tuple[Operand, Operand]:
    """Two words that cover every byte of a short string, and hash a long one. Nothing outside it is read."""

    def piece(kind: str, at: Operand, shift: int) -> Operand:
        return out.op("shl", out.to_word(kind, out.load(kind, out.add(address, at))), shift)

    def tiny() -> Value:
        # The first, middle and last of one to three bytes.
        ends = out.op("or", piece("i8", 0, 0), piece("i8", out.add(length, -1), 8))
        return Record([integer(out.op("or", ends, piece("i8", out.op("lshr", length, 1), 16))), integer(0)])

    def short() -> Value:
        # Four pieces of four bytes, which overlap as far as they need to.
        inset, last = out.op("shl", out.op("lshr", length, 3), 2), out.add(length, -4)
        first = out.op("or", piece("i32", 0, 0), piece("i32", inset, 32))
        second = out.op("or", piece("i32", last, 0), piece("i32", out.op("sub", last, inset), 32))
        return Record([integer(first), integer(second)])

    def long() -> Value:
        state = out.variable(0)
        with out.count(0, out.op("lshr", out.add(length, -1), 3)) as i:
            out.set(state, _mix(out, out.add(out.get(state), _SPREAD), piece("i64", out.op("shl", i, 3), 0)))
        return Record([integer(out.get(state)), integer(piece("i64", out.add(length, -8), 0))])

    def other() -> Value:
        return out.branch(out.compare("eq", length, 0), lambda: Record([integer(0), integer(0)]), long)

    def not_short() -> Value:
        return out.branch(out.compare("uge", out.add(length, -1), 3), other, tiny, is_rare=True)

    first, second = out.branch(
        out.compare("ule", out.add(length, -4), SHORT_BYTES - 4), short, not_short
    ).parts
    return first, second
