"""A context goes on after a cleaner of temporary files has been through its folder."""

import os
import shutil
from pathlib import Path

import pytest

from colspark import SparkFiles, StorageLevel
from colspark.storage.scratch import Scratch


@pytest.mark.parametrize("removed", ["scratch/*", "scratch/*/*", "scratch/*/*/*", "scratch"])
def test_what_was_lost_is_made_again(make_sc, tmp_path, removed):
    sc = make_sc(**{"spark.local.dir": str(tmp_path / "scratch")})
    (tmp_path / "rate.txt").write_text("3")
    sc.addFile(str(tmp_path / "rate.txt"))
    shuffled = sc.range(50_000).map(lambda x: x % 20_000).distinct()
    stored = sc.range(1000).persist(StorageLevel.DISK_ONLY)
    rates = sc.range(1).map(lambda _: Path(SparkFiles.get("rate.txt")).read_text())
    for _ in range(2):
        assert (shuffled.count(), stored.sum(), rates.first()) == (20_000, 499_500, "3")
        assert sc.range(10).distinct().count() == 10
        for path in list(tmp_path.glob(removed)):
            # The context removes the files of shuffles that were dropped, and may get there first.
            shutil.rmtree(path, ignore_errors=True)
            path.unlink(missing_ok=True)
    sc.stop()
    assert not list(tmp_path.glob("scratch/*"))


def test_another_task_makes_a_folder_while_they_are_checked(tmp_path, monkeypatch):
    scratch, is_folder = Scratch(str(tmp_path)), os.path.isdir
    scratch.folder("shuffle")
    with monkeypatch.context() as patch:
        patch.setattr(os.path, "isdir", lambda path: scratch.folder("spill") and is_folder(path))
        scratch.restore()
    assert sorted(os.listdir(scratch.path)) == ["shuffle", "spill"]
    scratch.close()
