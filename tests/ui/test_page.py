"""Reports in a real browser."""

import pytest
from playwright.sync_api import expect

from colspark.core.metrics import OperatorMetrics, StepMetrics
from colspark.ui import page as pages
from colspark.ui import views


def test_skipped_stages_retries_and_copies_show(story, show, page, hover):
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
    expect(hover(0.1)).to_contain_text("failed, 1.00 s")
    expect(hover(0.5)).to_contain_text("Partition 0, attempt 2, a retry, on one")
    expect(hover(0.9)).to_contain_text("a speculative copy")
    expect(hover(0.5, lane=1)).to_contain_text("killed")


def test_users_text_stays_text(make_story, show, page, hover):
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
    expect(hover(0.2)).to_contain_text(text)
    assert (page.locator("img").count(), page.locator("script").count()) == (0, 3)


def test_a_stage_shows_the_plan_that_ran(story, show, page):
    plan = [
        OperatorMetrics(text="range"),
        OperatorMetrics(7, 2, text="compiled and fused: <b>", position=(1, 0)),
    ]
    show(story.simple_job((0, 1, {"plan": plan}), (0, 1, {"plan": plan})))
    page.get_by_text("The plan that ran").click()
    expect(page.locator("#stage-0 details pre")).to_have_text(
        "range\ncompiled and fused: <b>  [rows: 14 compiled, 4 stepped aside]"
    )


def test_a_crashed_application_shows_what_was_running(story, show, page, hover):
    stage = story.stage(0, 2)
    story.start_job(stage)
    story.submit(stage)
    story.task(stage, 0, 0, None)
    story.task(stage, 1, 0.1, 2)
    show(story)
    expect(page.locator("header")).to_contain_text("cut short")
    expect(page.locator("#stage-0")).to_contain_text("unfinished")
    expect(hover(0.5)).to_contain_text("running, 2.00 s")


def test_a_hundred_thousand_tasks_take_few_elements_and_each_can_be_reached(story, page, hover, tmp_path):
    history = story.simple_job(*((i // 2, i // 2 + 1, {}) for i in range(100_000))).history()
    routes = {"application": views.application(history, None), "jobs/0": views.job(history, 0, None)}
    (tmp_path / "big.html").write_text(pages.render(routes), encoding="utf-8")
    page.goto((tmp_path / "big.html").as_uri())
    expect(page.locator("#job")).to_contain_text("100,000 tasks")
    assert page.locator("*").count() < 500
    for _ in range(2):
        hover(0.49)
        page.mouse.down()
        hover(0.51)
        page.mouse.up()
    expect(hover(0.525)).to_contain_text("Partition 50000,")
    page.get_by_text("Show all").click()
    expect(page.get_by_text("Show all")).to_be_hidden()


def many_jobs(story, failed):
    for job in range(300):
        story.start_job(story.stage(job, 1), job=job, at=job)
        story.end_job(job + (0.9 if job == 7 else 0.5), job, "ValueError: boom" if job == failed else None)
    return story


def test_one_failure_among_many_jobs_is_shown_first_and_can_be_listed_alone(story, show, page):
    show(many_jobs(story, failed=42))
    expect(page.locator("#failure")).to_contain_text("boom")
    expect(page.locator("#entry-42")).to_be_in_viewport()
    page.get_by_text("1 failed").click()
    expect(page.locator("nav a")).to_have_count(1)
    page.get_by_text("1 failed").click()
    expect(page.locator("nav a")).to_have_count(300)


def test_a_link_scrolls_the_list_and_the_keyboard_goes_from_there_to_the_details(story, show, page):
    show(many_jobs(story, failed=None), "#job-137")
    expect(page.locator("#entry-137")).to_be_in_viewport()
    for key in ("Tab", "Tab", "ArrowDown", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("h1").first).to_contain_text("Job 136")
    page.keyboard.press("Tab")
    expect(page.locator("main")).to_be_focused()
    for key in ("Tab", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("#stage-136")).to_be_focused()


def test_the_error_comes_before_its_traceback(story, show, page):
    frames = "".join(f'  File "job.py", line {n}, in f{n}\n    return f{n + 1}(x)\n' for n in range(40))
    story.start_job(story.stage(0, 1))
    story.end_job(
        1, failure=f"Job 0 failed:\nTraceback (most recent call last):\n{frames}KeyError: 'oak'\nA note"
    )
    show(story)
    expect(page.locator(".error")).to_have_text("KeyError: 'oak' A note")
    expect(page.locator(".error")).to_be_in_viewport()
    expect(page.locator("#failure pre")).to_contain_text("line 39, in f39")


@pytest.mark.parametrize("width", [390, 641, 780, 901])
def test_reasons_stay_readable_in_a_narrow_window(story, show, page, width):
    reason = "<lambda> (a_rather_long_file_name.py:12): `re.split` does not compile"
    step = StepMetrics("map", 12_345_678, 1_234_567, 123_456_789, reason.partition(": ")[0], reason)
    page.set_viewport_size({"width": width, "height": 800})
    show(story.simple_job((0, 1, {"rows_interpreted": 9, "steps": {(0, 0): step}})))
    for place in (".finding pre", "#stage-0 pre"):
        box = page.locator(place).bounding_box()
        assert box["width"] > 240 and box["x"] + box["width"] <= width
    assert page.evaluate("document.documentElement.scrollWidth") <= width
