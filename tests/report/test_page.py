"""The page in real Chromium."""

import shutil

import pytest
from playwright.sync_api import sync_playwright

from pilot.report import private
from pilot.study.transcript import Step
from tests.report.support import record, register

HOSTILE = (
    "</pre></details></style></title><script>window.owned=1</script>"
    '<img src=missing.png onerror="window.owned=1"><iframe src=other.html></iframe>'
    "\"'><!-- {{ 7*7 }} \u202e\x00\x1b[31m " + "W" * 400
)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


def visit(lab, browser, width=1200, name="study"):
    """The page's own policy is set aside, so that escaping alone is what is tested."""
    lab.pilot("report", name, "--html", "report.html")
    page = browser.new_page(viewport={"width": width, "height": 800}, bypass_csp=True)
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.goto((lab.root / "report.html").as_uri())
    return page, requests


def wins(task, arm):
    return "passed" if arm == "memory" or task == "task-0" else "failed"


@pytest.mark.parametrize("width", [1200, 360])
def test_hostile_text_stays_text_and_inside_the_page(lab, browser, width):
    tasks = {"a" * 100: {}, "task-0": {}}
    keys = {"question": HOSTILE, "model": HOSTILE, "arms": {"control": {}, "m" * 100: {}}}
    first = register(lab.root, tasks)
    record(register(lab.root, tasks, first, HOSTILE, name="n" * 100, **keys), wins, text=HOSTILE)
    page, requests = visit(lab, browser, width, "n" * 100)
    page.evaluate("document.querySelectorAll('details').forEach(item => item.open = true)")
    assert page.evaluate("window.owned") is None
    assert page.locator("script, img, iframe").count() == 0
    assert len(requests) == 1
    for part in ("pre.patch", "pre.model", "pre.check", "pre.result", ".question"):
        text = page.locator(part).first.inner_text()
        assert "<script>window.owned=1</script>" in text and "{{ 7*7 }} \\u202e" in text
    assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_the_verdict_leads_and_a_mark_opens_its_pair_side_by_side(lab, browser):
    record(register(lab.root, 10), wins)
    page, _ = visit(lab, browser)
    assert page.locator("main p").first.inner_text().startswith("The arm memory is better")
    plot = page.locator("figure").first
    zero, interval = (plot.locator(part).first.bounding_box() for part in (".zero", ".interval"))
    assert zero["x"] < interval["x"]
    assert page.locator("#tasks a.mark").count() == 20
    page.locator("#tasks tr", has_text="task-3").locator("a.failed").click()
    pair = page.locator(".pair[open]")
    assert "task-3" in pair.locator("summary").first.inner_text()
    left, right = (side.bounding_box() for side in pair.locator("article").all())
    assert left["y"] == right["y"] and left["x"] + left["width"] <= right["x"]
    assert pair.locator("ins").last.is_visible()


def test_a_large_study_keeps_to_the_pages_allowance(lab, browser, monkeypatch):
    monkeypatch.setattr(private, "MAX_PAIRS", 3)
    monkeypatch.setattr(private, "PAGE_CHARS", 30_000)
    record(register(lab.root, 4), wins, text="long " * 4000, rounds=20)
    page, _ = visit(lab, browser)
    assert "leaves out 1 more pair" in page.locator("#pairs p").first.inner_text()
    assert "task-0" not in page.locator("#pairs").text_content()
    assert len(page.locator("#pairs").text_content()) < 35_000


def test_short_steps_leave_their_allowance_to_long_ones():
    steps = [Step("model", "", "x" * size) for size in (10, 5000, 10)]
    assert [step.text.count("x") for step in private._fit(steps, 2000)] == [10, 1980, 10]
