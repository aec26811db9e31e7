import gc
import os
import subprocess
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from colspark import native
from colspark.native import bounds, cache, loader
from colspark_kernels import turns
from colspark_kernels.memory import compare_bytes, equal_mask16, load_f64, load_i64, load_u8, store_i64
from colspark_kernels.routine import routine, table

LIMIT = 40


@table
def squares():
    return bytes(i * i for i in range(16))


@routine
def capped_square(n: int) -> int:
    return min(load_u8(squares() + n), LIMIT)


@routine
def square_all(values: int, count: int) -> None:
    for i in range(count):
        store_i64(values + 8 * i, capped_square(load_i64(values + 8 * i)))


@routine
def scaled(address: int, factor: float) -> float:
    return load_f64(address) * factor


def test_routines_call_each_other_and_read_tables_and_numbers():
    values = np.arange(8)
    native.call(square_all, values, 8)
    assert values.tolist() == [0, 1, 4, 9, 16, 25, 36, 40]
    assert native.call(scaled, np.array([1.5]), 3.0) == 4.5


def test_primitives():
    text = np.frombuffer(b"a,b,,cdefghijklm", np.uint8)
    assert native.call(equal_mask16, text, ord(",")) == 0b11010
    assert native.call(compare_bytes, text, text[2:], 2) < 0


def test_bounds_checks_notice_one_element_too_many(monkeypatch):
    monkeypatch.setenv("COLSPARK_CHECK_BOUNDS", "1")
    values = np.zeros(9, np.int64)
    native.call(square_all, values[:8], 8)
    with pytest.raises(bounds.OutOfBounds):
        native.call(square_all, values[:8], 9)


def test_a_damaged_entry_is_built_again(tmp_path, monkeypatch):
    monkeypatch.setenv("COLSPARK_CACHE_DIR", str(tmp_path))
    assert cache.fetch("recipe", lambda: b"first") == b"first"
    assert cache.fetch("recipe", lambda: b"second") == b"first"
    (entry,) = tmp_path.iterdir()
    entry.write_bytes(entry.read_bytes()[:-1] + b"!")
    assert cache.fetch("recipe", lambda: b"third") == b"third"


def test_the_cache_is_bounded_and_spares_other_files(tmp_path, monkeypatch):
    monkeypatch.setenv("COLSPARK_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(cache, "MAX_BYTES", 1000)
    monkeypatch.setattr(cache, "TRIM_EVERY", 1)
    (tmp_path / "notes.txt").write_bytes(bytes(5000))
    for number in range(20):
        cache.fetch(str(number), lambda: bytes(200))
    assert 0 < sum(path.stat().st_size for path in tmp_path.glob("*.kernel")) <= 1000
    assert (tmp_path / "notes.txt").exists()


def test_a_cache_that_cannot_be_written_is_no_error(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("COLSPARK_CACHE_DIR", str(tmp_path / "file" / "below"))
    assert cache.fetch("recipe", lambda: b"code") == b"code"


def test_cached_routines_load_without_numba(tmp_path):
    script = (
        "import sys\n"
        "from colspark import native\n"
        "from colspark_kernels.routine import routine\n"
        "@routine\n"
        "def double(x: int) -> int: return 2 * x\n"
        "print(native.call(double, 21), 'numba' in sys.modules)\n"
    )
    environment = os.environ | {"COLSPARK_CACHE_DIR": str(tmp_path)}
    outputs = [
        subprocess.check_output([sys.executable, "-c", script], env=environment, text=True) for _ in "12"
    ]
    assert outputs == ["42 True\n", "42 False\n"]


def test_the_cache_is_private(tmp_path, monkeypatch):
    monkeypatch.setenv("COLSPARK_CACHE_DIR", str(folder := tmp_path / "new"))
    cache.fetch("key", lambda: b"code")
    assert [path.stat().st_mode & 0o077 for path in (folder, *folder.iterdir())] == [0, 0]


@pytest.mark.parametrize("mode", [0o720, 0o702, 0o1777, "another owner"])
def test_a_cache_that_others_can_write_is_ignored(tmp_path, monkeypatch, caplog, mode):
    monkeypatch.setenv("COLSPARK_CACHE_DIR", str(tmp_path))
    cache.fetch("key", lambda: b"stored")
    if mode == "another owner":
        monkeypatch.setattr(os, "geteuid", lambda: tmp_path.stat().st_uid + 1)
    else:
        tmp_path.chmod(mode)
    assert [cache.fetch(key, lambda: b"fresh") for key in ("key", "other")] == [b"fresh", b"fresh"]
    assert len(list(tmp_path.iterdir())) == 1
    assert caplog.text.count(f"The kernel cache {tmp_path} is ignored") == 1


def test_an_entry_that_others_can_write_is_replaced(tmp_path, monkeypatch):
    monkeypatch.setenv("COLSPARK_CACHE_DIR", str(tmp_path))
    cache.fetch("key", lambda: b"stored")
    next(tmp_path.iterdir()).chmod(0o666)
    assert [cache.fetch("key", lambda data=data: data) for data in (b"fresh", b"later")] == [b"fresh"] * 2


@pytest.mark.parametrize(
    "body", ["this is not LLVM", "%r = call i64 @nowhere_to_be_found()\nret i64 %r"], ids=["LLVM", "linker"]
)
def test_a_failure_to_build_has_one_class_of_error(body):
    with pytest.raises(native.BuildFailed, match="RuntimeError"):
        native.load(f"declare i64 @nowhere_to_be_found()\ndefine i64 @entry(i64 %x) {{\n{body}\n}}")


def test_threads_that_load_one_kernel_share_it_and_a_caller_keeps_it_loaded():
    text = "define i64 @entry(i64 %x) {\n%r = mul i64 %x, 37\nret i64 %r\n}"
    with ThreadPoolExecutor(4) as pool:
        first, *others = pool.map(native.load, [text] * 4)
    assert all(other is first for other in others)
    call, loaded = native.in_turn(first), weakref.ref(first)
    del first, others
    loader._loaded.cache_clear()
    gc.collect()
    assert loaded() is not None
    assert call(2) == 74


def test_a_thread_goes_on_though_the_turn_is_never_given_up(monkeypatch):
    text = "define i64 @entry(i64 %at) {\n%p = inttoptr i64 %at to ptr\nstore i64 1, ptr %p\nret i64 5\n}"
    monkeypatch.setattr(native.turns, "_shared", words := np.zeros(2, np.int64))
    native.turns.allow_spinning(True)
    assert native.in_turn(native.load(text))(native.address_of(words[turns.IS_TAKEN :])) == 5
