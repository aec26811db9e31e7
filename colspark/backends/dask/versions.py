"""What the driver and its executors must have in common."""

from __future__ import annotations

import logging
import sys
from importlib import metadata

from colspark.core.errors import ColsparkError

log = logging.getLogger("colspark")

# Closures travel as bytecode, and plans as pickles of our own classes.
_MUST_MATCH = ("Python", "colspark")
# These can change a pickle, or the last bit of a result.
_SHOULD_MATCH = ("numpy", "pyarrow", "cloudpickle")


class UnfitWorker(ColsparkError):
    """A Dask worker cannot host an executor for this driver."""


def versions() -> dict[str, str]:
    found = {"Python": f"{sys.version_info.major}.{sys.version_info.minor}"}
    for package in ("colspark", *_SHOULD_MATCH):
        try:
            found[package] = metadata.version(package)
        except metadata.PackageNotFoundError:
            found[package] = "(not installed)"
    return found


def compare(address: str, ours: dict[str, str], theirs: dict[str, str]) -> None:
    def differences(names: tuple[str, ...]) -> str:
        return "; ".join(
            f"{name} {theirs.get(name)} where the driver has {ours[name]}"
            for name in names
            if theirs.get(name) != ours[name]
        )

    if fatal := differences(_MUST_MATCH):
        raise UnfitWorker(f"The Dask worker {address} has {fatal}. Install the same versions on both.")
    if risky := differences(_SHOULD_MATCH):
        log.warning("The Dask worker %s has %s.", address, risky)
