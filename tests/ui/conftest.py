"""`story` tells an application's events by hand, with times of the test's choosing.

`page` is in a real browser. Any script error, or request to anywhere but its own source, fails a test.
"""

import itertools
import os
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from colspark.core import events as e
from colspark.core.metrics import TaskMetrics
from colspark.ui import views
from colspark.ui.event_log import EventLogWriter
from colspark.ui.history import History
from colspark.ui.report import write_report

EPOCH = 1_700_000_000.0

expect.set_options(timeout=60_000)


class Story:
    def __init__(self, name="story", executors=("one",), cores=2, settings=None, epoch=EPOCH):
        self.epoch = epoch
        self.events = [e.ApplicationStarted(epoch, "app-1", name, "local[2]", settings or {})]
        self.events += [e.ExecutorAdded(epoch, executor, "host", cores) for executor in executors]
        self.executor = executors[0]
        self.task_ids = itertools.count()

    def add(self, kind, time, *fields):
        self.events.append(kind(self.epoch + time, *fields))

    def stage(self, number, tasks, parents=(), steps=("map",), name="collect at job.py:3"):
        node = e.NodeInfo(number, steps[-1], "job.py:2", "Narrow", steps, tasks, parents, None)
        return e.StageInfo(number, name, tasks, parents, (node,), None, False)

    def start_job(self, *stages, job=0, at=0.0, skipped=(), description=None):
        fields = "collect", "job.py:3", None, description, (), "default", stages, skipped
        self.add(e.JobStarted, at, job, *fields)

    def submit(self, stage, at=0.0, job=0):
        self.add(e.StageSubmitted, at, job, stage, 0, stage.num_tasks)

    def task(self, stage, partition, start, end, outcome="succeeded", *, failure=None, attempt=0, **more):
        """With no `end`, it never ends. `more` holds metrics, `executor` and `speculative`."""
        where = more.pop("executor", self.executor), "ANY", more.pop("speculative", False)
        self.add(e.TaskStarted, start, next(self.task_ids), stage.id, 0, partition, attempt, *where)
        if end is not None:
            self.add(e.TaskEnded, end, self.events[-1], outcome, failure, TaskMetrics(**more))

    def end_stage(self, stage, at):
        self.add(e.StageEnded, at, stage.id, 0, None)

    def end_job(self, at, job=0, failure=None):
        self.add(e.JobEnded, at, job, "failed" if failure else "succeeded", failure)

    def simple_job(self, *tasks, job=0):
        """One stage, from (start, end, metrics) for each partition."""
        stage, last = self.stage(job, len(tasks)), max(end for _, end, _ in tasks)
        self.start_job(stage, job=job)
        self.submit(stage, job=job)
        for partition, (start, end, metrics) in enumerate(tasks):
            self.task(stage, partition, start, end, **metrics)
        self.end_stage(stage, last)
        self.end_job(last, job)
        return self

    def history(self, retained_jobs=None):
        history = History(retained_jobs)
        for event in self.events:
            history.record(event)
        return history

    def job_view(self, job=0):
        return views.job(self.history(), job, now=None)

    def write(self, folder):
        writer = EventLogWriter(str(folder))
        for event in self.events:
            writer(event)
        writer.close()
        return writer.path


@pytest.fixture
def make_story():
    return Story


@pytest.fixture
def story():
    return Story()


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium")
    if chromium is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def page(browser):
    page = browser.new_page(viewport={"width": 1200, "height": 1000})
    errors, requests = [], []
    page.on("pageerror", lambda error: errors.append(error))
    page.on("console", lambda message: "Security Policy" in message.text and errors.append(message.text))
    page.on("request", lambda request: requests.append(request.url))
    yield page
    page.close()
    assert errors == []
    assert all(url.startswith(requests[0]) for url in requests)


@pytest.fixture
def show(page, tmp_path):
    def show(story, fragment=""):
        write_report(story.write(tmp_path), tmp_path / "report.html")
        page.goto((tmp_path / "report.html").as_uri() + fragment)

    return show


@pytest.fixture
def hover(page):
    def hover(share, lane=0):
        """Point at a lane of the first executor, this far along the time axis."""
        canvas = page.locator("canvas")
        x = 96 + share * (canvas.bounding_box()["width"] - 96)
        canvas.hover(position={"x": x, "y": 50 + 24 * lane})
        return page.locator("#tooltip")

    return hover
