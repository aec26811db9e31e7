"""Compiles the routines when a wheel is built, or a checkout is installed."""

import compileall
import subprocess
import sys
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

# Not through PYTHONPATH, from which pip removes the folders of a checkout that is installed already.
_PREBUILD = """
import os, sys
sys.path[:0] = map(os.path.abspath, [".", "kernels"])
from colspark.native import prebuilt
prebuilt.main()
"""


class PrebuildRoutines(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        # A wheel may be installed anywhere, so it holds machine code for every usual kind of machine.
        targets = [] if version == "editable" else ["--all-targets"]
        subprocess.run([sys.executable, "-c", _PREBUILD, *targets], cwd=self.root, check=True)
        if version == "editable":
            # Installers do this only for the files that they copy, and Python itself may be set not to.
            for package in "colspark", "kernels":
                compileall.compile_dir(Path(self.root, package), quiet=1)
