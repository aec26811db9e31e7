"""Arrays of int64s by index. Unlike sums of addresses, these let LLVM turn a loop into vector code."""

# mypy: disable-error-code="empty-body"

from colspark_kernels.routine import primitive

_ELEMENT = """%base = inttoptr i64 %array to ptr
%element = getelementptr inbounds i64, ptr %base, i64 %index
%address = ptrtoint ptr %element to i64
call void @check(i64 %address, i64 8)
"""


@primitive(_ELEMENT + "%v = load i64, ptr %element, align 1\nret i64 %v")
def word_at(array: int, index: int) -> int: ...


@primitive(_ELEMENT + "store i64 %value, ptr %element, align 1\nret void")
def set_word(array: int, index: int, value: int) -> None: ...


@primitive("%c = icmp ne i64 %test, 0\n%r = select i1 %c, i64 %a, i64 %b, !unpredictable !{}\nret i64 %r")
def either(test: int, a: int, b: int) -> int:
    """`a` if `test` is not zero, else `b`, without a branch to mispredict."""
