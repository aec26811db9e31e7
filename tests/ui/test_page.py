"""The page in a real browser. Any script error, or request to anywhere but its own source, fails a test."""

import os
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from colspark.core.metrics import StepMetrics
from colspark.ui import page as pages
from colspark.ui import views
from colspark.ui.report import write_report

expect.set_options(timeout=30_000)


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
    def show(story):
        write_report(story.write(tmp_path), tmp_path / "report.html")
        page.goto((tmp_path / "report.html").as_uri())

    return show


def hover(page, share, lane=0):
    """Point at a lane of the first executor, this far along the time axis."""
    canvas = page.locator("canvas")
    x = 96 + share * (canvas.bounding_box()["width"] - 96)
    canvas.hover(position={"x": x, "y": 50 + 24 * lane})
    return page.locator("#tooltip")


def test_skipped_stages_retries_and_copies_show(story, show, page):
    first, second = story.stage(0, 2), story.stage(1, 2, parents=(0,))
    story.start_job(first, second, skipped=(0,))
    story.submit(second)
    story.task(second, 0, 0, 1, "failed", failure="ValueError: boom")
    story.task(second, 1, 0.1, 4, "killed")
    story.task(second, 0, 1, 3, attempt=1, shuffle_read_bytes=2048, spill_bytes=3 * 2**20)
    story.task(second, 1, 3, 4, attempt=1, speculative=True)
    story.end_stage(second, 4)
    story.end_job(4)
    show(story)
    expect(page.locator(".stage.skipped")).to_contain_text("Stage 0")
    for words in ("2.0 KiB", "3.0 MiB", "ValueError: boom"):
        expect(page.locator("#stage-1")).to_contain_text(words)
    expect(hover(page, 0.1)).to_contain_text("failed, 1.00 s")
    expect(hover(page, 0.5)).to_contain_text("Partition 0, attempt 2, a retry, on one")
    expect(hover(page, 0.9)).to_contain_text("a speculative copy")
    expect(hover(page, 0.5, lane=1)).to_contain_text("killed")


def test_users_text_stays_text(make_story, show, page):
    text = '</script><!--<script><img src=x> "$style" &amp; 山'
    story = make_story(name=text, executors=(text,), settings={text: text})
    stage = story.stage(0, 1, steps=(text,), name=text)
    story.start_job(stage, description=text)
    story.submit(stage)
    story.task(stage, 0, 0, 1, "failed", failure=text)
    story.task(stage, 0, 1, 2, rows_interpreted=1, steps={(0, 0): StepMetrics(text, 0, 0, 1, text, text)})
    story.end_job(2, failure=text)
    show(story)
    for part in ("header", "nav a", "h1 >> nth=0", ".stage", ".finding.python", "#stage-0", "#resources"):
        expect(page.locator(part)).to_contain_text(text)
    expect(hover(page, 0.2)).to_contain_text(text)
    assert (page.locator("img").count(), page.locator("script").count()) == (0, 3)


def test_a_crashed_application_shows_what_was_running(story, show, page):
    stage = story.stage(0, 2)
    story.start_job(stage)
    story.submit(stage)
    story.task(stage, 0, 0, None)
    story.task(stage, 1, 0.1, 2)
    show(story)
    expect(page.locator("header")).to_contain_text("cut short")
    expect(page.locator("#stage-0")).to_contain_text("unfinished")
    expect(hover(page, 0.5)).to_contain_text("running, 2.00 s")


def test_a_hundred_thousand_tasks_take_few_elements_and_each_can_be_reached(story, page, tmp_path):
    history = story.simple_job(*((i // 2, i // 2 + 1, {}) for i in range(100_000))).history()
    routes = {"application": views.application(history, None), "jobs/0": views.job(history, 0, None)}
    (tmp_path / "big.html").write_text(pages.render(routes), encoding="utf-8")
    page.goto((tmp_path / "big.html").as_uri())
    expect(page.locator("#job")).to_contain_text("100,000 tasks")
    assert page.locator("*").count() < 500
    for _ in range(2):
        hover(page, 0.49)
        page.mouse.down()
        hover(page, 0.51)
        page.mouse.up()
    expect(hover(page, 0.525)).to_contain_text("Partition 50000,")
    page.get_by_text("Show all").click()
    expect(page.get_by_text("Show all")).to_be_hidden()


def test_the_live_page_follows_a_real_application(make_sc, page):
    sc = make_sc(**{"spark.ui.port": 0})
    page.goto(sc.uiWebUrl)
    expect(page.locator("#job")).to_contain_text("No job has started")
    sums = sc.range(100).map(lambda x: (x % 3, os.getpid())).reduceByKey(max).cache()
    sums.collect()
    with pytest.raises(Exception, match="ZeroDivisionError"):
        sums.map(lambda _: 1 / 0).count()
    expect(page.locator("#job")).to_contain_text("ZeroDivisionError")
    expect(page.locator("#resources")).to_contain_text("Cached RDDs")
    page.locator('a[href="#job-0"]').click()
    expect(page.locator("#stage-0")).to_contain_text("Shuffle written")
    sc.stop()
    expect(page.locator("header")).to_contain_text("disconnected")
