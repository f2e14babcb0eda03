"""The Review and History screens, on a device that has a past."""

import re
import time
from contextlib import closing

import pytest
from playwright.sync_api import expect

from edge.history.log import Log, LogRow
from edge.model.archive import pack_model
from edge.model.lesson import Lesson
from edge.service.clock import Dating
from tests.support.commands import Pi
from tests.support.disks import fill, small_disk
from tests.support.models import model_bytes, model_file, take
from tests.support.page import choose, lessons_of, stream_on, tap
from tests.support.remembering import SetClock, remembering

BOTH = ("accel", "thermal")
DAY_S = 86_400


def asked(page):
    return page.locator("#question-title"), page.locator("#asking")


def test_a_tap_labels_the_clip_that_is_shown_and_all_of_it(open_page, tmp_path):
    with remembering(
        tmp_path / "state", model_bytes(sensors=BOTH), SetClock(time.time() - 200)
    ) as run:
        for label, seconds in (("idle", 4), ("running", 20), ("bad_bearing", 20), ("running", 20)):
            run.play(take(label, seconds, sensors=BOTH))
    rig = open_page(take("running", 10, sensors=BOTH), speed=1, screen="#review")
    page, (title, asking) = rig.page, asked(rig.page)
    expect(title).to_have_text("An alarm")
    expect(page.locator("#clip-comparison canvas")).to_be_visible()
    assert page.locator("#clip-charts .thermal canvas").bounding_box()["width"] > 200
    frame = "() => document.querySelector('#clip-charts .thermal canvas').toDataURL()"
    before = page.evaluate(frame)
    tap(page, "Step forward")
    assert page.evaluate(frame) != before

    tap(page, "Open An event")
    expect(asking).not_to_contain_text("10 s")
    tap(page, "Open An alarm")
    expect(asking).to_contain_text("10 s")
    page.get_by_text("Trim").click()
    page.locator("#trim-from").fill("10")
    page.locator("#answers").get_by_role("button", name="idle").click()
    expect(page.locator("#answers")).to_contain_text("too short")
    page.locator("#trim-from").fill("0")

    page.locator("#answers").get_by_role("button", name="idle").click()
    expect(title).not_to_have_text("An alarm")
    assert lessons_of(rig)[0]["seconds"] == pytest.approx(10, abs=0.2)
    page.locator("#toast-undo").click()
    expect(title).to_have_text("An alarm")

    tap(page, "Dismiss it")
    expect(title).not_to_have_text("An alarm")
    page.locator("#toast-undo").click()
    expect(title).to_have_text("An alarm")
    assert Pi(rig.service.state)("review")["clips"][0]["reason"] == "alarm"

    page.route("**/api/teach", lambda route: (route.fetch(), route.abort()))
    page.locator("#answers").get_by_role("button", name="idle").click()
    expect(page.locator("#no-question")).to_contain_text("no longer a question")
    expect(page.locator("#question")).to_be_hidden()


def test_a_morning_alarm_is_found_among_hundreds_of_entries(open_page, tmp_path):
    began = (time.time() // DAY_S - 40) * DAY_S + 11.5 * 3600  # just past midnight in Auckland
    alarm = {"seconds": 600, "peak": 3, "change": "louder", "level": "danger"}
    rows = [LogRow(0, "alarm", None, 60.0, 660.0, alarm)]
    rows += [
        LogRow(n, "unknown", None, 9e4 + n, 9e4 + n + 1, {"seconds": 1, "nearest": "idle"})
        for n in range(1, 400)
    ]
    with remembering(tmp_path / "state", model_bytes(), SetClock(began - 100)):
        pass
    with closing(Log(tmp_path / "state", pytest.fail)) as log:
        log.write(rows, 39 * DAY_S, Dating(began, False), 10**7)
    rig = open_page(
        take("running", 10), speed=1, screen="#history", timezone_id="Etc/GMT-13", locale="en-GB"
    )
    page, entries = rig.page, rig.page.locator("#entries")
    local_day = time.strftime("%-d %b", time.gmtime(began + 13 * 3600))
    expect(entries.locator("li", has_text="Danger")).to_contain_text(
        re.compile(f"{local_day}.*0:31")
    )
    page.locator("#timeline").click(position={"x": 48, "y": 8})
    expect(entries.locator("b")).to_have_text(["Danger"])
    tap(page, "Month")
    expect(entries).not_to_contain_text("Danger")
    tap(page, "Year")
    page.get_by_label("Show").select_option("unknown")
    for count in (12, 112, 212, 312):
        expect(entries.locator("li")).to_have_count(count)
        tap(page, "Show more")
    expect(entries.locator("li")).to_have_count(399)
    expect(page.locator("#more-entries")).to_be_hidden()


def test_with_history_off_both_screens_say_so(open_page):
    page = open_page(take("running", 10), "--history-mb=0", speed=1, screen="#history").page
    expect(page.locator("#history-off")).to_be_visible()
    page.get_by_role("link", name="Review").click()
    expect(page.locator("#no-question")).to_contain_text("History is off")


@pytest.mark.slow
def test_hundreds_of_lessons_an_unset_clock_and_a_full_card(open_page, tmp_path):
    lessons = [Lesson.of("idle", take("idle", 1.5, seed)) for seed in range(300)]
    with small_disk(tmp_path / "state", 40) as card:
        with remembering(
            card, pack_model(model_file().with_lessons(lessons)), SetClock(None)
        ) as run:
            run.play(take("unbalanced", 10))
        rig = open_page(take("running", 10))
        page = rig.page
        page.locator("#more-lessons").click()
        expect(page.locator("#lessons li")).to_have_count(29)
        page.get_by_role("link", name="History").click()
        expect(page.locator("#entries li", has_text="unbalanced")).to_contain_text("Time not known")

        fill(card)
        page.get_by_role("link", name="Now").click()
        stream_on(rig, 6)
        tap(page, "Teach last")
        choose(page, "running")
        expect(page.get_by_role("dialog").get_by_role("alert")).to_contain_text(
            re.compile("full|space")
        )
        assert len(lessons_of(rig)) == 300
        expect(page.locator("#label")).to_have_text("running")
