"""The page of an application that is still running, in a real browser."""

import inspect
import os
import shlex
import signal
import threading
import time
from operator import add

import pytest
from playwright.sync_api import expect

from colspark import TaskContext
from colspark.core import events
from colspark.core.errors import JobFailed
from colspark.core.metrics import StepMetrics
from colspark.ui.history import History
from colspark.ui.server import PageServer

SLOW = {
    "rows_interpreted": 100,
    "steps": {(1, 0): StepMetrics("map", rows_interpreted=100, reason="it is odd")},
}


class Live:
    """A slow job that has ended, and a later one at 16 of 40 tasks, which the test takes further."""

    def __init__(self, story, page):
        self.story, self.page, self.told = story, page, 0
        self.server = PageServer(History(), 0)
        story.simple_job((0, 1000, {}))
        self.stage = story.stage(1, 40)
        story.start_job(self.stage, job=1, at=1000)
        story.submit(self.stage, at=1000, job=1)
        self.done = 0
        for _ in range(16):
            self.finish_task()
        self.tell()

    def finish_task(self):
        self.story.task(self.stage, self.done, 1000 + self.done, 1001 + self.done, **SLOW)
        self.done += 1

    def tell(self):
        for event in self.story.events[self.told :]:
            self.server.history.record(event)
        self.told = len(self.story.events)

    def update(self):
        """Do now what the page does every second."""
        self.tell()
        self.page.evaluate("update()")

    def stop_polling(self):
        """From its return until the test calls `poll()`, the page has no request of its own under way."""
        self.page.evaluate("""() => new Promise((resolve) => {
            const real = poll;
            poll = () => { poll = real; resolve(); };
        })""")


@pytest.fixture
def live(make_story, page):
    live = Live(make_story(epoch=time.time() - 1020), page)
    page.goto(live.server.url)
    expect(page.locator("h1").first).to_contain_text("Job 1")
    yield live
    live.server.close()


def test_bars_of_running_work_show_the_tasks_done(live, page):
    expect(page.locator("#card-1")).to_contain_text("16 of 40")
    for bar in ("#card-1 .meter > div", "#entry-1 .meter > div"):
        expect(page.locator(bar)).to_have_attribute("style", "width: 40%;")


def test_updates_leave_selection_hover_and_focus_alone(live, page, hover):
    page.locator("#card-1").focus()
    page.evaluate("""() => {
        const title = document.querySelector(".finding.python b:not(.share b)").firstChild;
        getSelection().setBaseAndExtent(title, 0, title, 17);
    }""")
    expect(hover(0.1)).to_contain_text("Partition")
    live.story.task(live.stage, 39, 1001, 1019, "failed", failure="boom")
    live.finish_task()
    live.story.start_job(live.story.stage(2, 1), job=2, at=1019)
    live.update()
    expect(page.locator(".finding.python")).to_contain_text("1,700 rows")
    assert page.evaluate("String(getSelection())") == "map ran in Python"
    expect(page.locator("#card-1")).to_be_focused()
    assert page.locator("#tooltip").is_visible()
    page.locator("summary").click()
    live.finish_task()
    live.update()
    assert page.locator("details pre").is_visible()


def test_nothing_moves_under_a_pressed_button_and_the_click_arrives(live, page):
    live.stop_polling()
    page.locator("#entry-0").hover()
    page.mouse.down()
    live.story.start_job(live.story.stage(2, 1), job=2, at=1019)
    live.tell()
    page.evaluate("poll()")
    assert page.locator("nav a").count() == 2
    page.mouse.up()
    expect(page.locator("h1").first).to_contain_text("Job 0")
    expect(page.locator("nav a")).to_have_count(3)


@pytest.mark.parametrize("is_zoomed", [False, True])
def test_a_watched_job_stays_when_it_ends_and_a_touched_one_when_the_next_starts(
    live, page, hover, is_zoomed
):
    if is_zoomed:
        hover(0.2)
        page.mouse.down()
        hover(0.4)
        page.mouse.up()
    live.story.end_stage(live.stage, 1020)
    live.story.end_job(1020, job=1)
    live.update()
    expect(page.locator("#job .pill").first).to_have_text("succeeded")
    expect(page.locator("h1").first).to_contain_text("Job 1")
    live.story.start_job(live.story.stage(2, 1), job=2, at=1020)
    live.update()
    expect(page.locator("h1").first).to_contain_text("Job 1" if is_zoomed else "Job 2")
    assert page.get_by_text("Show all").is_visible() == is_zoomed


def test_nothing_seems_to_run_once_the_application_is_killed(live, page):
    live.server.shutdown()
    live.server.server_close()
    expect(page.locator("header")).to_contain_text("disconnected")
    expect(page.locator("#notice")).to_contain_text("spark.eventLog.enabled=true")
    assert page.locator(".pill").all_inner_texts() == ["disconnected", *["unfinished"] * 3]
    page.locator("#entry-0").click()
    expect(page.locator("#job")).to_have_text("That job was not loaded while the application answered.")


def test_many_tabs_all_keep_updating(live, page):
    with page.context.browser.new_context() as window:
        for _ in range(8):
            tab = window.new_page()
            tab.goto(live.server.url)
            expect(tab.locator("#card-1")).to_contain_text("16 of 40")


def test_a_real_application_from_its_first_job_to_after_its_end(make_sc, page, tmp_path):
    sc = make_sc(
        **{"spark.ui.port": 0, "spark.eventLog.enabled": True, "spark.eventLog.dir": tmp_path / "a b"}
    )
    page.goto(sc.uiWebUrl)
    expect(page.locator("#job")).to_contain_text("No job has started")
    sums = sc.range(100).map(lambda x: (x % 3, os.getpid())).reduceByKey(max).cache()
    sums.collect()
    with pytest.raises(JobFailed, match="ZeroDivisionError"):
        sums.setName("the sums").map(lambda _: 1 / 0).count()
    expect(page.locator(".error")).to_contain_text("ZeroDivisionError")
    expect(page.locator("#cached")).to_contain_text("the sums")
    sc.range(1).map(lambda _: time.sleep(600)).collectAsync()
    expect(page.locator("#job .pill").first).to_have_text("running")
    command = shlex.join(["colspark", "report", f"{tmp_path}/a b/{sc.applicationId}.jsonl"])
    sc.stop()
    expect(page.locator("#notice code")).to_have_text(command)
    expect(page.locator("#job .pill")).to_have_text(["cancelled", "cancelled"])
    assert "failed" not in page.locator("#job").inner_text()
    page.locator("#entry-0").click()
    expect(page.locator("#stage-0")).to_contain_text("Shuffle written")
    expect(page.locator("header .pill")).to_have_text("ended")


def test_a_cluster_shows_its_executors_a_speculative_copy_and_a_loss(make_sc, page):
    speculation = {"spark.speculation": True, "spark.speculation.quantile": 0.5}
    sc = make_sc("local-cluster[2,1,512]", **speculation, **{"spark.ui.port": 0})

    def dawdle(x):
        if x == 3 and TaskContext.get().attemptNumber() == 0:
            time.sleep(600)
        return x % 2, x

    sums = sc.range(4, numSlices=4).map(dawdle).reduceByKey(add, 2)
    assert sorted(sums.collect()) == [(0, 2), (1, 4)]
    page.goto(f"{sc.uiWebUrl}/#job-0")
    expect(page.locator("#tasks")).to_contain_text("speculative copy")
    expect(page.locator("#tasks")).to_contain_text("stopped")
    assert sorted(page.evaluate("timeline.groups.map((group) => group.name)")) == ["0", "1"]
    expect(page.locator("#stage-0")).to_contain_text("4 of 4")

    has_started = threading.Event()
    sc.addSparkListener(lambda event: isinstance(event, events.TaskStarted) and has_started.set())
    stuck = sc.range(2, numSlices=2).map(lambda _: time.sleep(600)).collectAsync()
    assert has_started.wait(60)
    page.locator("#entry-1").click()
    page.wait_for_function("() => timeline.job.id === 1 && timeline.taskCount === 2")
    sc._jobs.driver._backend._cluster._workers[0].send_signal(signal.SIGKILL)
    expect(page.locator("#job summary")).to_contain_text("was lost")
    expect(page.locator("#executors")).to_contain_text("died or could no longer be reached")
    expect(page.locator("#tasks")).to_contain_text("retry")
    stuck.cancel()


def test_reducers_are_shown_with_their_lines(make_sc, page):
    sc = make_sc(**{"spark.ui.port": 0, "colspark.compile": "always"})
    line = inspect.currentframe().f_lineno + 1
    sums = sc.range(100).map(lambda x: (x % 3, x)).reduceByKey(lambda a, b: a + b + 0 * os.getpid())
    sums.map(lambda pair: (0, pair[1])).reduceByKey(add).collect()
    page.goto(sc.uiWebUrl)
    expect(page.locator("#stage-0")).to_contain_text(f"reduceByKey <lambda> (test_live_page.py:{line})")
    expect(page.locator("#stage-0 pre").first).to_contain_text(f"test_live_page.py:{line}")
    expect(page.locator("#stage-2")).to_contain_text(f"reduceByKey add at test_live_page.py:{line + 1}")
