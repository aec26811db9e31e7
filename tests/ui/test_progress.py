import contextlib
import os
import pty
import subprocess
import sys
from types import SimpleNamespace

from colspark.ui import progress

SLOW_JOB = """
import time
from colspark import SparkContext
with SparkContext("local[2]") as sc:
    print("answer", sc.range(4, numSlices=4).map(lambda x: time.sleep(0.6) or x).sum())
"""
# Its last two tasks wait for a file, or give up after a minute.
HALTING_JOB = """
import os, sys, time
from colspark import SparkContext
from colspark.ui import monitor
monitor._FLUSH_SECONDS, gate, deadline = 60, sys.argv[1], time.time() + 60
def halt(x):
    while x >= 2 and not os.path.exists(gate) and time.time() < deadline:
        time.sleep(0.02)
    return x
with SparkContext("local[2]") as sc:
    print("answer", sc.range(4, numSlices=4).map(halt).sum())
"""


def read_line(terminal):
    """A drawing begins and ends with a carriage return, and may arrive in pieces."""
    line = b""
    while line.count(b"\r") < 2:
        line += os.read(terminal, 999)
    return line


def test_a_terminal_gets_a_bar_that_is_erased_before_the_answer(tmp_path):
    (ours, theirs), gate = pty.openpty(), tmp_path / "gate"
    with subprocess.Popen([sys.executable, "-c", HALTING_JOB, gate], stdout=theirs, stderr=theirs):
        os.close(theirs)
        output = b""
        with contextlib.suppress(OSError):
            while data := os.read(ours, 4096):
                output += data
                if b"] 2/4" in output:
                    gate.touch()
    os.close(ours)
    *bars, blank, answer, _ = filter(None, output.decode().split("\r"))
    assert bars[0].startswith("Stage 0 sum at <string>:11 [")
    assert any(bar.endswith("] 2/4") for bar in bars)
    assert (blank, answer) == (" " * 79, "answer 6")


def test_a_pipe_gets_none():
    done = subprocess.run([sys.executable, "-c", SLOW_JOB], capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("answer 6\n", "")


def test_a_job_has_no_bar_until_it_has_lasted(story, monkeypatch):
    stage = story.stage(0, 4)
    story.start_job(stage)
    story.submit(stage)
    story.task(stage, 0, 0, 0.1)
    story.task(stage, 1, 0, None)
    shown, clock = [], SimpleNamespace(time=lambda: story.events[0].time + 0.4)
    monkeypatch.setattr(progress, "time", clock)
    bars = progress.Progress(story.history(), SimpleNamespace(show=shown.append))
    bars._draw()
    assert shown == []
    clock.time = lambda: story.events[0].time + 0.6
    bars._draw()
    bars.close()
    assert shown == [[progress.Bar(0, stage.name, 1, 1, 4)], []]


def test_stages_share_the_line_and_names_cannot_steer_the_terminal():
    ours, theirs = pty.openpty()
    with open(theirs, "w") as stream:
        terminal = progress.Terminal(stream)
        terminal.show([progress.Bar(1, "a\x1b[2J", 1, 1, 2)])
        assert read_line(ours).startswith(b"\rStage 1 a?[2J [###")
        terminal.show([progress.Bar(number, "map at job.py:1", 1, 0, 2) for number in range(5)])
        line = read_line(ours).strip(b"\r")
    os.close(ours)
    assert (line.count(b"Stage"), len(line)) == (2, 79)


def test_a_notebook_updates_one_output(monkeypatch):
    outputs = []

    def display(bundle, raw, display_id):
        outputs.append(bundle)
        return SimpleNamespace(update=lambda new, raw: bundle.update(new))

    shell = SimpleNamespace(kernel=object())
    ipython = SimpleNamespace(get_ipython=lambda: shell, display=SimpleNamespace(display=display))
    monkeypatch.setitem(sys.modules, "IPython", ipython)
    notebook = progress.find_display()
    for done in (1, 2):
        notebook.show([progress.Bar(0, "<b>", done, 0, 3)])
    assert "2/3 · Stage 0, &lt;b&gt;" in outputs[0]["text/html"]
    notebook.show([])
    assert [output["text/html"] for output in outputs] == [""]
