import bz2
import codecs
import gzip
import io
import lzma
import random
import re
import zipfile
import zlib

import pytest

from colspark.api.context import inputs
from colspark.columns.decode import decode
from colspark.io import text


def partitions(source):
    return [[row for chunk in split.read() for row in decode(chunk)] for split in source.splits]


def lines(path, count=2, **options):
    return sum(split_lines(path, count, **options), [])


def split_lines(path, count, encoding="utf-8", use_unicode=True):
    return partitions(text.text_source(path, count, use_unicode, encoding, may_compile=True))


@pytest.mark.parametrize("native", [False, True])
def test_no_line_is_lost_or_doubled_wherever_splits_and_blocks_fall(tmp_path, monkeypatch, native):
    r = random.Random(5)
    monkeypatch.setattr(text, "NATIVE_MIN_BYTES", 0 if native else 1 << 30)
    monkeypatch.setenv("COLSPARK_CHECK_BOUNDS", "1")
    monkeypatch.setattr(text, "SEARCH_BYTES", 3)
    pieces = ["\n", "\r", "\r\n", "a", "é", "😀", "\ufeff", "\v\u2028\0", "x" * 63, "y" * 70, "\n" * 66]
    for _ in range(300):
        monkeypatch.setattr(text, "BLOCK_BYTES", r.choice([4, 7, 64, 4096]))
        monkeypatch.setattr(text, "BATCH_ROWS", r.choice([5, 1000]))
        content = "".join(r.choices(pieces, k=r.randrange(40)))
        (tmp_path / "t").write_bytes(content.encode())
        expected = re.split("\r\n|\r|\n", content.removeprefix("\ufeff"))
        assert lines(tmp_path / "t", r.choice([1, 2, 3, 17])) == (expected if expected[-1] else expected[:-1])


def test_a_line_that_starts_on_a_boundary_goes_to_the_earlier_split(tmp_path):
    (tmp_path / "t").write_text("a\nb\nc\nd\n")
    assert split_lines(tmp_path / "t", 2) == [["a", "b", "c"], ["d"]]


def test_folders_globs_lists_and_uris(tmp_path):
    for name in ("d/b.txt", "d/a.txt", "d/_hidden", "d/.crc", "e/c.log", "odd[1], 50%.txt"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(name)
    (tmp_path / "d/empty").touch()
    assert split_lines(tmp_path / "d", 1) == [["d/a.txt"], ["d/b.txt"]]
    assert lines(f"{tmp_path}/?") == ["d/a.txt", "d/b.txt", "e/c.log"]
    assert lines(f"{tmp_path}/{{e,d}}/[^a].*") == ["d/b.txt", "e/c.log"]
    assert lines(f"{tmp_path}/e,file://{tmp_path}/d/a.txt,file:{tmp_path}/e") == [
        "e/c.log",
        "d/a.txt",
        "e/c.log",
    ]
    assert lines(tmp_path / "odd[1], 50%.txt") == ["odd[1], 50%.txt"]
    for path, error, message in [
        (tmp_path, IsADirectoryError, "use a glob"),
        (tmp_path / "none", FileNotFoundError, "does not exist.*none"),
        (tmp_path / "*.csv", FileNotFoundError, "matches no files"),
        (tmp_path / "d/_hidden", FileNotFoundError, "are skipped"),
    ]:
        with pytest.raises(error, match=message):
            lines(path)


@pytest.mark.parametrize("suffix, module", [(".gz", gzip), (".bz2", bz2)])
def test_compressed_files_of_several_members(tmp_path, suffix, module):
    path = tmp_path / f"t{suffix}"
    path.write_bytes(module.compress(codecs.BOM_UTF8 + b"a\r\nb") + module.compress(b"c\nd\n"))
    assert split_lines(path, 4) == [["a", "bc", "d"]]
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(OSError, match=f"t{suffix}"):
        lines(path)


def test_bytes_that_are_not_utf8_warn_once(tmp_path):
    path = tmp_path / "old.txt"
    path.write_bytes(b"caf\xe9\n\xc3\n\xa9\n" * 50)
    with pytest.warns(UnicodeWarning, match="old.txt.*encoding=") as caught:
        assert lines(path, 5) == ["caf\ufffd", "\ufffd", "\ufffd"] * 50
    assert [warning.category for warning in caught].count(UnicodeWarning) == 1
    assert lines(path, 5, encoding="latin-1") == ["café", "Ã", "©"] * 50
    with pytest.raises(ValueError, match="old.txt is not in the encoding ascii"):
        lines(path, encoding="ascii")
    with pytest.raises(LookupError):
        lines(path, encoding="klingon")


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-be", "shift_jis", "utf-8-sig", "iso2022_jp"])
def test_other_encodings(tmp_path, encoding):
    (tmp_path / "t").write_bytes(("日本\r\n語\n" * 99).encode(encoding))
    assert lines(tmp_path / "t", 7, encoding=encoding) == ["日本", "語"] * 99
    assert lines(tmp_path / "t", encoding=encoding, use_unicode=False)[1] == "語".encode()


def test_whole_files_and_records(tmp_path):
    (tmp_path / "a").write_bytes(codecs.BOM_UTF8 + b"x\r\n")
    (tmp_path / "b.gz").write_bytes(packed := gzip.compress(b"y"))
    (tmp_path / "c").touch()
    (tmp_path / "inner").mkdir()
    keys = [f"file:{tmp_path}/{name}" for name in ("a", "b.gz", "c")]
    found = sum(partitions(inputs.whole_text_files(tmp_path, 2, True, "utf-8")), [])
    assert found == list(zip(keys, ["\ufeffx\r\n", "y", ""], strict=True))
    assert partitions(inputs.binary_files(tmp_path, 2))[0][1] == (keys[1], packed)
    assert partitions(inputs.binary_records(tmp_path / "a", 3)) == [[codecs.BOM_UTF8, b"x\r\n"]]
    with pytest.raises(ValueError, match="leaves 2 over"):
        inputs.binary_records(tmp_path / "a", 4)


@pytest.mark.parametrize("name", ["take[2]", "take{2,3}", "take*", "take2,take3"])
def test_a_folder_that_exists_is_no_pattern(tmp_path, monkeypatch, name):
    for folder in (name, "take2", "take3"):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "a.txt").write_text(folder)
    assert lines(tmp_path / name) == lines(tmp_path / name / "*.txt") == [name]
    monkeypatch.chdir(tmp_path / name)
    assert lines("a.txt") == lines("{a,b}.tx?") == [name]


def zipped(*names):
    def compress(content):
        with zipfile.ZipFile(out := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
            for name in names:
                archive.writestr(name, content)
        return out.getvalue()

    return compress


@pytest.mark.parametrize(
    "name, compress",
    [("t.xz", lzma.compress), ("t.deflate", zlib.compress), ("t.ZIP", zipped("d/", "d/t", "__MACOSX/._t"))],
)
def test_other_compressions(tmp_path, name, compress):
    path = tmp_path / name
    path.write_bytes(compress(b"oak\r\nash\n" * 500))
    assert split_lines(path, 4) == [["oak", "ash"] * 500]
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(OSError, match=name):
        lines(path)


def test_a_zip_of_several_files_is_refused(tmp_path):
    (tmp_path / "t.zip").write_bytes(zipped("a", "b")(b"x"))
    with pytest.raises(OSError, match="t.zip: it holds 2 files"):
        lines(tmp_path)


def test_the_warning_names_the_encoding_of_a_byte_order_mark(tmp_path):
    (tmp_path / "t").write_text("oak\nash\n", encoding="utf-16")
    with pytest.warns(UnicodeWarning, match='encoding="utf-16"'):
        lines(tmp_path)


def test_a_file_may_grow_under_an_rdd_but_not_be_replaced(tmp_path):
    path = tmp_path / "log"
    path.write_text("a\nb\n")
    as_lines, as_records = text.text_source(path, 2, True, "utf-8", False), inputs.binary_records(path, 2)
    path.write_text("a\nb\nc\n")
    assert sum(partitions(as_lines) + partitions(as_records), []) == ["a", "b", b"a\n", b"b\n"]
    for content in ("x\ny\nz\n", "a\n"):
        path.write_text(content)
        for source in (as_lines, as_records):
            with pytest.raises(OSError, match="log: it has changed"):
                partitions(source)
