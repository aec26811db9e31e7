"""SipHash-1-3 of several runs of bytes at once, each in a lane of the processor's vectors."""

# mypy: disable-error-code="empty-body"

from colspark_kernels.routine import primitive

LANES = 8
# The lanes all take as many rounds as the longest run, so a longer one is better hashed by itself.
LONGEST_RUN = 64
# The four words of the state, under a key of zero.
_START = {"a": 0x736F6D6570736575, "b": 0x646F72616E646F6D, "c": 0x6C7967656E657261, "d": 0x7465646279746573}
# A round, in steps: add the second word to the first, rotate the second by so many bits, and xor the first
# into it. With no second word, a step only rotates the first.
_ROUND = [("a", "b", 13), ("c", "d", 16), ("a", None, 32), ("a", "d", 21), ("c", "b", 17), ("c", None, 32)]
_WORDS, _MASK = f"<{LANES} x i64>", f"<{LANES} x i1>"


class _Writer:
    """Writes LLVM's instructions on vectors of words. An int stands for itself in every lane."""

    def __init__(self) -> None:
        self.lines: list[str] = []

    def emit(self, text: str) -> str:
        self.lines.append(f"%v{len(self.lines)} = {text}")
        return f"%v{len(self.lines) - 1}"

    def op(self, name: str, a: str | int, b: str | int) -> str:
        return self.emit(f"{name} {_WORDS} {_operand(a)}, {_operand(b)}")

    def select(self, mask: str, yes: str | int, no: str | int) -> str:
        return self.emit(f"select {_MASK} {mask}, {_WORDS} {_operand(yes)}, {_WORDS} {_operand(no)}")

    def intrinsic(self, result: str, name: str, *operands: str | int) -> str:
        return self.emit(
            f"call {result} @llvm.{name}({', '.join(f'{_WORDS} {_operand(o)}' for o in operands)})"
        )

    def spread(self, word: str) -> str:
        first = self.emit(f"insertelement {_WORDS} poison, i64 {word}, i32 0")
        return self.emit(f"shufflevector {_WORDS} {first}, {_WORDS} poison, <{LANES} x i32> zeroinitializer")

    def pointer(self, address: str) -> str:
        self.lines.append(f"call void @check(i64 {address}, i64 {8 * LANES})")
        return self.emit(f"inttoptr i64 {address} to ptr")

    def gather(self, addresses: str) -> str:
        for lane in range(LANES):
            address = self.emit(f"extractelement {_WORDS} {addresses}, i32 {lane}")
            self.lines.append(f"call void @check(i64 {address}, i64 8)")
        pointers = f"<{LANES} x ptr> align 1 " + self.emit(
            f"inttoptr {_WORDS} {addresses} to <{LANES} x ptr>"
        )
        return self.emit(
            f"call {_WORDS} @llvm.masked.gather({pointers}, {_MASK} splat (i1 true), {_WORDS} poison)"
        )

    def rounds(self, state: dict[str, str], count: int) -> dict[str, str]:
        state = state.copy()
        for first, second, bits in _ROUND * count:
            rotated = self.intrinsic(_WORDS, "fshl", *[state[second or first]] * 2, bits)
            if second is None:
                state[first] = rotated
            else:
                state[first] = self.op("add", state[first], state[second])
                state[second] = self.op("xor", rotated, state[first])
        return state


def _operand(value: str | int) -> str:
    return f"splat (i64 {value})" if isinstance(value, int) else value


def _absorb(out: _Writer, starts: str, lengths: str, longest: str) -> tuple[dict[str, str], str]:
    """The loop over the runs' words. Gives the state after it, and all the words' bits."""
    whole_bytes = out.op("and", lengths, -8)
    tail_mask = out.op("xor", out.op("shl", -1, out.op("and", out.op("shl", lengths, 3), 63)), -1)
    out.lines += ["br label %round", "round:", "%done = phi i64 [0, %begin], [%done.next, %round]"]
    for name, first in (*_START.items(), ("seen", 0)):
        out.lines.append(f"%{name} = phi {_WORDS} [{_operand(first)}, %begin], [%{name}.next, %round]")
    done = out.spread("%done")
    is_whole, is_past = out.op("icmp slt", done, whole_bytes), out.op("icmp sgt", done, whole_bytes)
    loaded = out.gather(out.op("add", starts, out.select(is_whole, done, whole_bytes)))
    # The last word has the bytes that are left over, and the length.
    word = out.select(
        is_whole, loaded, out.op("or", out.op("and", loaded, tail_mask), out.op("shl", lengths, 56))
    )
    state = out.rounds({"a": "%a", "b": "%b", "c": "%c", "d": out.op("xor", "%d", word)}, 1)
    state |= {"a": out.op("xor", state["a"], word), "seen": out.op("or", "%seen", word)}
    for name, value in state.items():
        out.lines.append(f"%{name}.next = select {_MASK} {is_past}, {_WORDS} %{name}, {_WORDS} {value}")
    out.lines.append("%done.next = add i64 %done, 8")
    goes_on = out.emit(f"icmp ule i64 %done.next, {longest}")
    out.lines += [f"br i1 {goes_on}, label %round, label %finish", "finish:"]
    return {name: f"%{name}.next" for name in _START}, "%seen.next"


def _body() -> str:
    out = _Writer()
    starts, ends = (out.emit(f"load {_WORDS}, ptr {out.pointer(at)}, align 1") for at in ("%starts", "%ends"))
    lengths = out.op("sub", ends, starts)
    longest = out.intrinsic("i64", "vector.reduce.umax", lengths)
    fits = out.emit(f"icmp ule i64 {longest}, {LONGEST_RUN}")
    out.lines += [f"br i1 {fits}, label %begin, label %refuse", "refuse:", "ret i64 -1", "begin:"]
    is_empty = out.op("icmp eq", lengths, 0)
    # An empty run may have no address, so any memory is read in its place.
    addresses = out.select(is_empty, out.spread("%hashes"), out.op("add", starts, out.spread("%base")))
    state, seen = _absorb(out, addresses, lengths, longest)
    a, b, c, d = out.rounds(state | {"c": out.op("xor", state["c"], 255)}, 3).values()
    value = out.op("xor", out.op("xor", a, b), out.op("xor", c, d))
    value = out.select(is_empty, 0, out.select(out.op("icmp eq", value, -1), -2, value))
    out.lines.append(f"store {_WORDS} {value}, ptr {out.pointer('%hashes')}, align 1")
    high_bits = out.intrinsic("i64", "vector.reduce.or", out.op("and", seen, 0x8080808080808080))
    is_high = out.emit(f"icmp ne i64 {high_bits}, 0")
    out.lines.append(f"ret i64 {out.emit(f'zext i1 {is_high} to i64')}")
    return "\n".join(out.lines)


@primitive(_body())
def hash_lanes(starts: int, ends: int, base: int, hashes: int) -> int:
    """CPython's hashes of `LANES` runs of bytes. Eight bytes may be read past the end of each.

    Gives zero if they are all ASCII and one if not; or -1, and no hashes, if one is too long.
    """
