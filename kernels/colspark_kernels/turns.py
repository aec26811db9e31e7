"""Calling native code so that threads take turns at the GIL without sleeping for it."""

# mypy: disable-error-code="empty-body"

from colspark_kernels.routine import primitive, routine
from colspark_kernels.words import word_at

# The words that all threads share: whether one is running Python, and how many rounds another waits for it.
IS_TAKEN, PATIENCE = range(2)
# The words of a call: the address of those, that of the function, and its arguments.
SHARED, FUNCTION, ARGUMENTS = range(3)
MOST_ARGUMENTS = 16

_WORDS = range(MOST_ARGUMENTS)


@primitive(
    "%f = inttoptr i64 %function to ptr\n%p = inttoptr i64 %arguments to ptr\n"
    + "".join(f"%p{i} = getelementptr i64, ptr %p, i64 {i}\n%a{i} = load i64, ptr %p{i}\n" for i in _WORDS)
    + f"%r = call i64 %f({', '.join(f'i64 %a{i}' for i in _WORDS)})\nret i64 %r"
)
def _call(function: int, arguments: int) -> int:
    """In C's calling conventions, a function that takes fewer words ignores the others."""


@primitive("%p = inttoptr i64 %at to ptr\n%v = load atomic i64, ptr %p monotonic, align 8\nret i64 %v")
def _look(at: int) -> int: ...


@primitive("%p = inttoptr i64 %at to ptr\n%v = atomicrmw xchg ptr %p, i64 %value monotonic\nret i64 %v")
def _exchange(at: int, value: int) -> int: ...


@primitive(
    "%slot = alloca double\nstore volatile double 3.0, ptr %slot\n%x = load volatile double, ptr %slot\n"
    "%y = fdiv double %seed, %x\n%z = fdiv double %x, %y\nret double %z"
)
def _linger(seed: float) -> float:
    """Two divisions that wait for the last round's, and so leave the core to any thread that shares it."""


@routine
def call_in_turn(call: int) -> int:
    is_taken = word_at(call, SHARED) + 8 * IS_TAKEN
    _exchange(is_taken, 0)
    result = _call(word_at(call, FUNCTION), call + 8 * ARGUMENTS)
    lingered = 1.0
    for _ in range(word_at(word_at(call, SHARED), PATIENCE)):
        if (_look(is_taken) == 0 and _exchange(is_taken, 1) == 0) or lingered == 0:
            return result
        lingered = _linger(lingered)
    _exchange(is_taken, 1)
    return result
