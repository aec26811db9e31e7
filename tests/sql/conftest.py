"""Programs run in processes of their own, since the client and Sail cannot be unloaded."""

import os
import subprocess
import sys
import textwrap

import pytest


@pytest.fixture
def run(tmp_path):
    """`run(source, "colspark", "run")` gives what it prints. Without a command, plain Python runs it."""

    def run(source, *command, **environment):
        (tmp_path / "job.py").write_text(textwrap.dedent(source))
        line = [sys.executable, *(["-m", *command] if command else []), "job.py"]
        done = subprocess.run(
            line, cwd=tmp_path, env=os.environ | environment, capture_output=True, text=True, timeout=300
        )
        assert (done.returncode, done.stderr) == (0, "")
        return done.stdout.splitlines()

    return run
