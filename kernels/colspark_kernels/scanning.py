"""Primitives that look at many bytes of a string at once, and never at a byte outside it.

A run that does not fill its last vector or word is covered by loads that overlap.
"""

# mypy: disable-error-code="empty-body"

from collections.abc import Callable

from colspark_kernels.routine import primitive, routine

# How many bytes one mask describes.
WINDOW = 64

# Given a vector's name and width, the instructions that define `<name>.hits`, one bit per byte.
_Test = Callable[[str, int], str]


def _load(name: str, kind: str, size: int, offset: int | str) -> str:
    return f"""
    {name}.at = add i64 %address, {offset}
    call void @check(i64 {name}.at, i64 {size})
    {name}.p = inttoptr i64 {name}.at to ptr
    {name} = load {kind}, ptr {name}.p, align 1"""


def _piece(name: str, size: int, offset: int | str) -> str:
    """A few bytes, moved to their place within a word."""
    return f"""{_load(f"{name}.raw", f"i{8 * size}", size, offset)}
    {name}.wide = zext i{8 * size} {name}.raw to i64
    {name}.bits = shl i64 {offset}, 3
    {name} = shl i64 {name}.wide, {name}.bits"""


# Defines %word from the 0 to 8 bytes at %address.
_WORD = f"""
    br label %word.start
  word.start:
    %word.long = icmp uge i64 %length, 4
    br i1 %word.long, label %word.halves, label %word.short
  word.halves:
    %back = sub i64 %length, 4
    {_piece("%front.half", 4, 0)}
    {_piece("%back.half", 4, "%back")}
    %halves = or i64 %front.half, %back.half
    br label %word.done
  word.short:
    %word.empty = icmp eq i64 %length, 0
    br i1 %word.empty, label %word.done, label %word.bytes
  word.bytes:
    %middle = lshr i64 %length, 1
    %final = sub i64 %length, 1
    {_piece("%first.byte", 1, 0)}
    {_piece("%middle.byte", 1, "%middle")}
    {_piece("%final.byte", 1, "%final")}
    %two.bytes = or i64 %first.byte, %middle.byte
    %bytes = or i64 %two.bytes, %final.byte
    br label %word.done
  word.done:
    %word = phi i64 [%halves, %word.halves], [0, %word.short], [%bytes, %word.bytes]"""


def _splat(name: str, value: int | str, width: int) -> str:
    return f"""
    {name}.byte = trunc i64 {value} to i8
    {name}.one = insertelement <{width} x i8> poison, i8 {name}.byte, i32 0
    {name} = shufflevector <{width} x i8> {name}.one, <{width} x i8> poison, <{width} x i32> zeroinitializer"""  # noqa: E501


def _within(result: str, vector: str, width: int, low: int | str, count: int | str) -> str:
    return f"""{_splat(f"{result}.low", low, width)}{_splat(f"{result}.count", count, width)}
    {result}.above = sub <{width} x i8> {vector}, {result}.low
    {result} = icmp ult <{width} x i8> {result}.above, {result}.count"""


def _in_range(vector: str, width: int) -> str:
    return _within(f"{vector}.hits", vector, width, "%low", "%count")


def _is_space(vector: str, width: int) -> str:
    return f"""{_within(f"{vector}.control", vector, width, 9, 5)}
    {_within(f"{vector}.separator", vector, width, "%low", "%count")}
    {vector}.hits = or <{width} x i1> {vector}.control, {vector}.separator"""


def _mask_of(vector: str, width: int, test: _Test, offset: int | str) -> str:
    return f"""{test(vector, width)}
    {vector}.narrow = bitcast <{width} x i1> {vector}.hits to i{width}
    {vector}.wide = zext i{width} {vector}.narrow to i64
    {vector}.mask = shl i64 {vector}.wide, {offset}"""


def _window(test: _Test) -> str:
    quarters = "".join(
        f"""
    %offset{i} = call i64 @llvm.umin.i64(i64 {16 * i}, i64 %last)
    {_load(f"%v{i}", "<16 x i8>", 16, f"%offset{i}")}
    {_mask_of(f"%v{i}", 16, test, f"%offset{i}")}
    %mask{i} = or i64 %v{i}.mask, {f"%mask{i - 1}" if i else 0}"""
        for i in range(4)
    )
    return f"""
    %has.vector = icmp uge i64 %length, 16
    br i1 %has.vector, label %vectors, label %no.vector
  vectors:
    %last = sub i64 %length, 16
    {quarters}
    ret i64 %mask3
  no.vector:
    %has.word = icmp uge i64 %length, 8
    br i1 %has.word, label %words, label %no.word
  words:
    %second = sub i64 %length, 8
    {_load("%w0", "<8 x i8>", 8, 0)}{_mask_of("%w0", 8, test, 0)}
    {_load("%w1", "<8 x i8>", 8, "%second")}{_mask_of("%w1", 8, test, "%second")}
    %both = or i64 %w0.mask, %w1.mask
    ret i64 %both
  no.word:
    {_WORD}
    %part = bitcast i64 %word to <8 x i8>
    {_mask_of("%part", 8, test, 0)}
    %beyond = shl i64 -1, %length
    %inside = xor i64 %beyond, -1
    %trimmed = and i64 %part.mask, %inside
    ret i64 %trimmed"""


def _flip(vector: str, width: int) -> str:
    return f"""{_within("%letter", vector, width, "%first", 26)}{_splat("%bit", 32, width)}
    %change = select <{width} x i1> %letter, <{width} x i8> %bit, <{width} x i8> zeroinitializer
    %flipped = xor <{width} x i8> {vector}, %change"""


@primitive(_WORD + "\nret i64 %word")
def load_word(address: int, length: int) -> int:
    """The 0 to 8 bytes at `address`, the first one lowest, with zeros above them."""


@primitive(_window(_in_range))
def range_mask(address: int, length: int, low: int, count: int) -> int:
    """Bit i is set where byte i is one of the `count` values from `low` up; for the first `WINDOW` bytes."""


@primitive(_window(_is_space))
def space_mask(address: int, length: int, low: int, count: int) -> int:
    """As `range_mask`, with tab, line feed, vertical tab, form feed and carriage return as well."""


@primitive(f"""
    {_load("%v", "<16 x i8>", 16, 0)}{_flip("%v", 16)}
    call void @check(i64 %target, i64 16)
    %target.p = inttoptr i64 %target to ptr
    store <16 x i8> %flipped, ptr %target.p, align 1
    %high = icmp slt <16 x i8> %v, zeroinitializer
    %bits = bitcast <16 x i1> %high to i16
    %r = zext i16 %bits to i64
    ret i64 %r""")
def flip_case16(target: int, address: int, first: int) -> int:
    """Copy 16 bytes, changing the case of the 26 letters from `first` up. Not zero if any is not ASCII."""


@primitive(f"""
    %v = bitcast i64 %word to <8 x i8>{_flip("%v", 8)}
    %r = bitcast <8 x i8> %flipped to i64
    ret i64 %r""")
def flip_case8(word: int, first: int) -> int:
    """The word's bytes, with the case of the 26 letters from `first` up changed."""


@primitive("""
    %ones = call i64 @llvm.umin.i64(i64 %count, i64 64)
    %wide = zext i64 %ones to i128
    %beyond = shl i128 -1, %wide
    %narrow = trunc i128 %beyond to i64
    %r = xor i64 %narrow, -1
    ret i64 %r""")
def low_bits(count: int) -> int:
    """A mask of the lowest `count` bits; all of them from 64 up."""


@primitive("%r = call i64 @llvm.smin.i64(i64 %a, i64 %b)\nret i64 %r")
def smaller(a: int, b: int) -> int:
    """As `min`, which takes Numba far longer to compile."""


@primitive("%r = call i64 @llvm.smax.i64(i64 %a, i64 %b)\nret i64 %r")
def larger(a: int, b: int) -> int: ...


def _ends_plain_json(vector: str, width: int) -> str:
    return f"""{_within(f"{vector}.quote", vector, width, ord('"'), 1)}
    {_within(f"{vector}.backslash", vector, width, 0x5C, 1)}
    {_within(f"{vector}.odd", vector, width, "%low", "%count")}
    {vector}.marks = or <{width} x i1> {vector}.quote, {vector}.backslash
    {vector}.hits = or <{width} x i1> {vector}.marks, {vector}.odd"""


@primitive(_window(_ends_plain_json))
def json_string_mask(address: int, length: int, low: int, count: int) -> int:
    """As `range_mask`, with the double quote and the backslash as well."""


def _is_line_break(vector: str, width: int) -> str:
    return f"""{_within(f"{vector}.feed", vector, width, 10, 1)}
    {_within(f"{vector}.return", vector, width, 13, 1)}
    {_within(f"{vector}.other", vector, width, "%other", 1)}
    {vector}.breaks = or <{width} x i1> {vector}.feed, {vector}.return
    {vector}.hits = or <{width} x i1> {vector}.breaks, {vector}.other"""


@primitive(_window(_is_line_break))
def line_break_mask(address: int, length: int, other: int) -> int:
    """As `range_mask`, for one `other` byte, line feed and carriage return."""


def _is_either(vector: str, width: int) -> str:
    return f"""{_within(f"{vector}.first", vector, width, "%first", 1)}
    {_within(f"{vector}.second", vector, width, "%other", 1)}
    {vector}.hits = or <{width} x i1> {vector}.first, {vector}.second"""


@primitive(_window(_is_either))
def either_mask(address: int, length: int, first: int, other: int) -> int:
    """As `range_mask`, for two bytes."""


@primitive(f"""{_load("%v", f"<{WINDOW} x i8>", WINDOW, 0)}{_is_either("%v", WINDOW)}
    %r = bitcast <{WINDOW} x i1> %v.hits to i64
    ret i64 %r""")
def full_either_mask(address: int, first: int, other: int) -> int:
    """As `either_mask`, where there are `WINDOW` bytes to read, with the widest vectors."""


@routine
def odd_so_far(bits: int) -> int:
    """Bit i is set where an odd number of the bits up to i are: of a mask of quotes, what they enclose."""
    bits ^= bits << 1
    bits ^= bits << 2
    bits ^= bits << 4
    bits ^= bits << 8
    bits ^= bits << 16
    return bits ^ (bits << 32)
