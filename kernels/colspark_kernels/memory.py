"""What routines are made of beyond arithmetic: loads, stores and the machine's bit operations.

Each is defined by its LLVM instructions and exists only inside compiled code. No access needs alignment.
`check` stands before every access; it is empty unless kernels are built with bounds checks.
"""

# mypy: disable-error-code="empty-body"

from colspark_kernels.routine import primitive

CACHE_LINE = 64


def _access(address: str, size: int | str) -> str:
    return f"call void @check(i64 %{address}, i64 {size})\n%{address}.p = inttoptr i64 %{address} to ptr\n"


def _load(size: int, extend: str) -> str:
    kind = f"i{8 * size}"
    return _access("address", size) + (
        f"%v = load {kind}, ptr %address.p, align 1\n%r = {extend} {kind} %v to i64\nret i64 %r"
    )


def _store(size: int, narrow: str) -> str:
    kind = f"i{8 * size}"
    return _access("address", size) + (
        f"%v = {narrow} i64 %value to {kind}\nstore {kind} %v, ptr %address.p, align 1\nret void"
    )


@primitive(_load(1, "zext"))
def load_u8(address: int) -> int: ...


@primitive(_load(2, "zext"))
def load_u16(address: int) -> int: ...


@primitive(_load(4, "sext"))
def load_i32(address: int) -> int: ...


@primitive(_load(4, "zext"))
def load_u32(address: int) -> int: ...


@primitive(_load(8, "bitcast"))
def load_i64(address: int) -> int: ...


@primitive(_access("address", 8) + "%v = load double, ptr %address.p, align 1\nret double %v")
def load_f64(address: int) -> float: ...


@primitive(_store(1, "trunc"))
def store_u8(address: int, value: int) -> None: ...


@primitive(_store(2, "trunc"))
def store_u16(address: int, value: int) -> None: ...


@primitive(_store(4, "trunc"))
def store_i32(address: int, value: int) -> None: ...


@primitive(_store(4, "trunc"))
def store_u32(address: int, value: int) -> None: ...


@primitive(_store(8, "bitcast"))
def store_i64(address: int, value: int) -> None: ...


@primitive(
    _access("target", "%count")
    + _access("source", "%count")
    + "call void @llvm.memmove.p0.p0.i64(ptr %target.p, ptr %source.p, i64 %count, i1 false)\nret void"
)
def copy_bytes(target: int, source: int, count: int) -> None:
    """The two runs may overlap. A small constant `count` becomes a plain load and store."""


@primitive(
    _access("target", "%count") + "%v = trunc i64 %value to i8\n"
    "call void @llvm.memset.p0.i64(ptr %target.p, i8 %v, i64 %count, i1 false)\nret void"
)
def fill_bytes(target: int, value: int, count: int) -> None: ...


@primitive(
    _access("a", "%count")
    + _access("b", "%count")
    + "%v = call i32 @memcmp(ptr %a.p, ptr %b.p, i64 %count)\n%r = sext i32 %v to i64\nret i64 %r"
)
def compare_bytes(a: int, b: int, count: int) -> int:
    """Negative, zero or positive, as `memcmp`."""


@primitive(
    _access("target", "%count") + "%d = trunc i64 %descriptor to i32\n"
    "%r = call i64 @pread(i32 %d, ptr %target.p, i64 %count, i64 %position)\nret i64 %r"
)
def read_file(descriptor: int, position: int, target: int, count: int) -> int:
    """The number of bytes read, or -1, as `pread`."""


@primitive(
    _access("address", 16)
    + (
        "%v = load <16 x i8>, ptr %address.p, align 1\n%b = trunc i64 %byte to i8\n"
        "%one = insertelement <16 x i8> poison, i8 %b, i32 0\n"
        "%all = shufflevector <16 x i8> %one, <16 x i8> poison, <16 x i32> zeroinitializer\n"
        "%m = icmp eq <16 x i8> %v, %all\n%bits = bitcast <16 x i1> %m to i16\n"
        "%r = zext i16 %bits to i64\nret i64 %r"
    )
)
def equal_mask16(address: int, byte: int) -> int:
    """Bit i is set where the i-th of the 16 bytes at `address` equals `byte`."""


@primitive(
    "%p = inttoptr i64 %address to ptr\ncall void @llvm.prefetch.p0(ptr %p, i32 0, i32 3, i32 1)\nret void"
)
def prefetch(address: int) -> None:
    """A hint only, so any address will do."""


@primitive("%n = and i64 %bits, 63\n%r = lshr i64 %value, %n\nret i64 %r")
def shift_right(value: int, bits: int) -> int:
    """Shift zeros in; `>>` shifts the sign in."""


@primitive(
    "%x = zext i64 %a to i128\n%y = zext i64 %b to i128\n%p = mul i128 %x, %y\n"
    "%h = lshr i128 %p, 64\n%r = trunc i128 %h to i64\nret i64 %r"
)
def mul_high(a: int, b: int) -> int:
    """The upper 64 bits of the unsigned product."""


@primitive("%r = udiv i64 %a, %b\nret i64 %r")
def divide_unsigned(a: int, b: int) -> int:
    """`b` must not be zero."""


@primitive("%c = icmp ult i64 %a, %b\n%r = zext i1 %c to i64\nret i64 %r")
def less_unsigned(a: int, b: int) -> int:
    """One or zero."""


@primitive("%r = call i64 @llvm.ctlz.i64(i64 %value, i1 false)\nret i64 %r")
def leading_zeros(value: int) -> int:
    """64 for zero."""


@primitive("%r = call i64 @llvm.cttz.i64(i64 %value, i1 false)\nret i64 %r")
def trailing_zeros(value: int) -> int:
    """64 for zero."""


@primitive("%r = call i64 @llvm.ctpop.i64(i64 %value)\nret i64 %r")
def count_ones(value: int) -> int: ...


@primitive("%r = call i64 @llvm.bswap.i64(i64 %value)\nret i64 %r")
def byte_swap(value: int) -> int: ...


@primitive("%r = bitcast double %value to i64\nret i64 %r")
def float_bits(value: float) -> int: ...


@primitive("%r = bitcast i64 %bits to double\nret double %r")
def bits_float(bits: int) -> float: ...
