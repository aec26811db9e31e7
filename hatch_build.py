"""Compiles the routines when a wheel is built, or a checkout is installed."""

import os
import subprocess
import sys
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class PrebuildRoutines(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        # A wheel may be installed anywhere, so it holds machine code for every usual kind of machine.
        targets = [] if version == "editable" else ["--all-targets"]
        paths = [self.root, os.path.join(self.root, "kernels"), os.environ.get("PYTHONPATH", "")]
        subprocess.run(
            [sys.executable, "-m", "colspark.native.prebuilt", *targets],
            env=os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, paths))},
            check=True,
        )
