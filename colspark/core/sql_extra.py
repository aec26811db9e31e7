"""Whether the `sql` extra is installed: Sail, and a PySpark client that it serves. This imports neither."""

from __future__ import annotations

import functools
import importlib.util
import runpy
from importlib.machinery import PathFinder
from pathlib import Path

# Sail refuses later clients, and the bridge leans on this one's insides. `pyproject.toml` pins the same.
CLIENT_RELEASE = "4.2"


@functools.cache
def client_folder() -> Path | None:
    """Where the package `pyspark` is, if it and Sail work together."""
    folder = _installed_folder()
    fits = folder and _release_in(folder) == CLIENT_RELEASE and importlib.util.find_spec("pysail")
    return folder if fits else None


def not_offered(what: str) -> str:
    """The message for a use of Spark SQL without the extra."""
    folder, advice = _installed_folder(), "pip install 'colspark[sql]'"
    if folder and (release := _release_in(folder)) != CLIENT_RELEASE:
        advice = f"pip uninstall pyspark pyspark-client; {advice}. (Sail cannot serve PySpark {release}.)"
    return (
        f"colspark does not offer {what} by itself: it has no Spark SQL of its own. DataFrames come from "
        f"Sail and PySpark's client, which need no Java: {advice}"
    )


def _installed_folder() -> Path | None:
    # Not by `find_spec`, which under `colspark run` would find colspark.
    spec = PathFinder.find_spec("pyspark")
    return Path(spec.origin).parent if spec and spec.origin else None


def _release_in(folder: Path) -> str:
    file = folder / "version.py"
    version = runpy.run_path(str(file))["__version__"] if file.exists() else "of an unknown version"
    return ".".join(version.split(".")[:2])
