import re
from dataclasses import replace

from export.demo.data import training_recordings
from tests.support.page import chromium
from tests.support.tones import SMALL, saved, take, takes

DAYS = ("mon", "tue", "wed", "thu", "fri")
MARKUP = "<b id=x>$a$ & é"
CUT_OFF_TABLES = "[...document.querySelectorAll('table')].filter(x => x.offsetWidth > 328).length"


def test_the_report_stands_alone_and_finds_the_mislabelled_recording(run, tmp_path):
    marked = [replace(one, label=MARKUP) for one in takes(["shrill"])]
    data = saved(tmp_path / "data", [*takes(), *marked, take("slow", "dee", kind="fast")])
    report = tmp_path / "report.html"
    run("evaluate", data, *SMALL, "--report", report)
    assert str(tmp_path) not in report.read_text()

    with chromium() as browser:
        page, requests = browser.new_page(viewport={"width": 360, "height": 800}), []
        page.on("request", lambda request: requests.append(request.url))
        page.goto(report.as_uri())
        assert [url for url in requests if not url.startswith("data:")] == [report.as_uri()]
        assert page.locator("#confusion tbody th").first.inner_text() == MARKUP
        slow = page.locator("#confusion tbody tr").last.locator("td")
        assert slow.all_inner_texts() == ["0", "6", "0", "18"]
        [suspect] = page.locator("#suspects li").all_inner_texts()
        assert re.match(r"Labelled slow, looks like fast .*\nslow.dee__take\.csv", suspect)
        assert page.locator("#groups tbody th").first.inner_text() == "dee"
        assert "“slow” and “fast”" in page.locator("#advice").inner_text()
        assert page.evaluate("[...document.images].filter(i => i.naturalWidth).length") == 12
        assert page.evaluate("document.documentElement.scrollWidth") == 360
        assert page.evaluate(CUT_OFF_TABLES) == 0
        verdict = page.locator("#verdict").inner_text()
        assert verdict.startswith("Not good enough yet")
        assert "It misses “slow” (1 of 4)" in verdict


def test_train_reports_traces_and_frames_for_each_class(run, tmp_path, out):
    data = saved(tmp_path / "data", training_recordings(days=2, takes=1, seconds=1.0))
    report = tmp_path / "report.html"
    run("train", data, "--out", out, *SMALL, "--window", "take", "--report", report)
    page = report.read_text()
    assert page.count('class="traces"') == page.count('class="frames"') == 6
    assert "Fewer than 3 groups" in page


def test_no_timeline_is_drawn_of_background_in_which_nothing_happened(run, tmp_path):
    data, report = saved(tmp_path / "data", takes(["slow", "fast"])), tmp_path / "report.html"
    run("evaluate", data, *SMALL, "--background", "slow", "--report", report)
    timelines = report.read_text().split('<div class="timeline">')[1:]
    assert timelines
    assert all("<i title" in timeline for timeline in timelines)


def test_a_watchers_report_names_the_worst_day_and_draws_it_first(run, tmp_path):
    days = [take("pump", day, "fast" if day == "fri" else "mid", seconds=12) for day in DAYS]
    report = tmp_path / "report.html"
    run("evaluate", saved(tmp_path / "data", days), *SMALL, "--report", report)
    page = report.read_text()
    assert "The worst group is fri" in page
    assert "Find what was different in fri." in page
    assert re.findall(r'"quiet">(\w+): ', page)[0] == "fri"
    assert all(len(points.split()) > 10 for points in re.findall('<polyline points="(.*?)"', page))
