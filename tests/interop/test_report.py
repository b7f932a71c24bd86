"""keyway-trace report, in headless Chromium."""

import json
import shutil

import pytest
from playwright.sync_api import sync_playwright


@pytest.fixture
def open_report(keyway_trace, tmp_path):
    """Opens the report of these traces. It must neither fail nor ask for anything but itself."""
    path = tmp_path / "report.html"
    requests, errors = [], []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1400, "height": 900}, offline=True)
        page.on("request", lambda request: requests.append(request.url))
        page.on("pageerror", lambda error: errors.append(error))

        def run(*traces):
            keyway_trace("report", *traces, f"--output={path}")
            assert path.stat().st_size < 2_000_000
            page.goto(path.as_uri())
            return page

        yield run
        browser.close()
    assert (requests, errors) == ([path.as_uri()], [])


def write_trace(path, names):
    events = [
        {
            "ph": "X",
            "cat": "cpu_op",
            "name": name,
            "pid": 1,
            "tid": 1,
            "ts": 100 * i,
            "dur": 1 + i % 50,
        }
        for i, name in enumerate(names)
    ]
    path.write_text(json.dumps(events))
    return path


def names_in_table(page):
    return page.locator("#rows td.name").all_text_contents()


def test_a_real_job_has_every_part(open_report, gpu_traces, tmp_path, monkeypatch, request):
    (tmp_path / "training").mkdir()
    for trace in gpu_traces.glob("training_rank*.json.gz"):
        shutil.copy(trace, tmp_path / "training")
    monkeypatch.chdir(tmp_path)
    page = open_report("training")
    if path := request.config.getoption("--report-screenshot"):
        page.screenshot(
            path=path, full_page=True, clip={"x": 0, "y": 0, "width": 1400, "height": 900}
        )

    assert page.locator("#steps .bars div").count() == 2
    assert page.locator("#devices tbody tr").count() == 2
    assert "The slowest rank is" in page.locator("#devices .note").text_content()
    page.fill("#rows input", "NCCLKERNEL")
    assert {name[:10] for name in names_in_table(page)} == {"ncclKernel"}

    frame = page.locator("#flame .frames button", has_text="ProfilerStep*")
    whole = page.locator("#flame .frames button").first
    assert frame.bounding_box()["width"] < whole.bounding_box()["width"]
    frame.click()
    assert frame.bounding_box()["width"] == whole.bounding_box()["width"]
    whole.click()
    assert frame.bounding_box()["width"] < whole.bounding_box()["width"]


def test_names_stay_text_and_columns_sort(open_report, tmp_path):
    names = ["</script><img src=x onerror=fail()>", '"DATA"', "<!--<script>", "a&amp;b"]
    trace = write_trace(tmp_path / "<b>.json", names)
    page = open_report(trace, trace)
    assert names_in_table(page) == names[::-1]
    assert "<b>.json has the same events" in page.locator("#warnings").text_content()
    assert page.locator("img, b").count() == 0
    assert page.locator("#devices").is_hidden()
    page.get_by_role("button", name="Self CPU", exact=True).click()
    assert names_in_table(page) == names
    page.get_by_role("button", name="Name").click()
    assert names_in_table(page) == sorted(names)


def test_the_page_stays_small_and_says_what_it_left_out(open_report, tmp_path):
    page = open_report(
        write_trace(tmp_path / "many.json", [f"{i}{'<' * 300}" for i in range(10_000)])
    )
    assert f"{10_000 - len(names_in_table(page)):,} more short rows" in page.text_content(
        "#rows .note"
    )
    assert "more narrow frames" in page.text_content("#flame .note")
