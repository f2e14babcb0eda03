"""Headless Chromium, the size of a phone, drives the page of a real service."""

import os
import re
from datetime import datetime

import pytest
from playwright.sync_api import expect

from tests.support.commands import Pi
from tests.support.models import model_bytes, model_file, saved_model, take
from tests.support.page import COLOURS_DRAWN, Api, choose, lessons_of, link_of, stream_on, tap
from tests.support.service import RunningService, pulled_lessons

BOTH = ("accel", "thermal")
MARKUP = '<img src=x onerror="document.body.remove()">' + "w" * 50


@pytest.fixture
def rig(open_page, tmp_path, request):
    names = getattr(request, "param", ("accel",))
    rig = open_page(
        take("running", 10, sensors=names), "--model", saved_model(tmp_path, sensors=names)
    )
    expect(rig.page.locator("#label")).to_have_text("running")
    return rig


@pytest.mark.parametrize("rig", [BOTH], indirect=True)
def test_watch_teach_a_new_class_see_it_recognised_and_undo(rig):
    page = rig.page
    expect(page.locator("#scores li")).to_have_count(3)
    expect(page.locator("#sensors li")).to_contain_text(["100 Hz", "8 Hz"])
    expect(page.locator("#model")).to_contain_text(model_file(sensors=BOTH).id)
    assert page.locator("#charts canvas.traces").evaluate(COLOURS_DRAWN) > 20
    assert page.locator(".thermal canvas").evaluate(COLOURS_DRAWN) > 20
    hottest = float(page.locator(".ticks span").first.text_content().split()[0])
    assert hottest == pytest.approx(
        take("running", 10, sensors=BOTH)["thermal"].values.max(), abs=2
    )

    rig.player.show(take("bad_bearing", 20, sensors=BOTH))
    stream_on(rig, 6)
    page.get_by_role("button", name="Teach last 5 s").click()
    page.get_by_role("dialog").get_by_label("A new class").fill(MARKUP)
    page.get_by_role("button", name="Add").click()
    expect(page.locator("#toast")).to_contain_text("Taught the new class")
    expect(page.locator("#label")).to_have_text(MARKUP)
    expect(page.locator("#events b").first).to_have_text(MARKUP)
    assert page.locator("img").count() == 1
    assert page.evaluate("document.documentElement.scrollWidth") == 360

    page.locator("#lessons").get_by_role("button", name="Undo").click()
    page.get_by_role("dialog").get_by_role("button", name="Undo").click()
    expect(page.locator("#scores li")).to_have_count(3)
    expect(page.locator("#lessons li")).to_have_count(0)
    assert rig.service.status()["lessons"] == 0
    assert page.evaluate("document.activeElement.querySelector('#lessons') !== null")


def test_teach_by_keyboard_correct_an_event_and_roll_back(rig, tmp_path):
    page = rig.page
    stream_on(rig, 2)
    rig.player.show(take("idle", 10))
    expect(page.locator("#events li").first).to_contain_text("idle")
    page.get_by_role("button", name="Relabel running").last.click()
    page.get_by_role("dialog").get_by_role("button", name="unbalanced").click()
    expect(page.locator("#lessons b")).to_have_text(["unbalanced"])
    event = next(line for line in rig.service.lines if line.get("phase") == "end")
    [lesson] = lessons_of(rig)
    assert lesson["seconds"] == pytest.approx(min(20, event["end"] - event["start"]), abs=0.6)

    for key in ("n", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("#stage")).to_contain_text("Get ready")
    expect(page.locator("#lessons b")).to_have_text(["idle", "unbalanced"])

    newer = Pi(rig.service.state)("push", saved_model(tmp_path, seed=1))["model"]
    expect(page.locator("#model b")).to_have_text(f"{newer}.felm")
    page.get_by_role("button", name="Roll back").press("Enter")
    for key in ("Tab", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("#model b")).to_have_text(f"{model_file().id}.felm")
    expect(page.locator("#lessons li")).to_have_count(2)


def test_it_says_when_the_device_or_a_sensor_is_lost(rig):
    page = rig.page
    page.get_by_role("button", name="Teach last").click()
    rig.service.stop()
    expect(page.locator("#lost")).to_contain_text("Lost the device")
    expect(page.locator("#teach-next")).to_be_disabled()
    with RunningService(rig.service.state, rig.arguments):
        expect(page.locator("#lost")).to_be_hidden()
        expect(page.locator("#toast")).to_contain_text("that moment is gone")
        expect(page.locator("#label")).to_have_text("running")
        rig.player.stop()
        expect(page.locator("#label")).to_have_text("Not watching")
        expect(page.locator("#sensors li").first).to_contain_text(re.compile("silent|offline"))


def test_a_rollback_is_refused_if_a_push_went_first(rig, tmp_path):
    (second := tmp_path / "second.felm").write_bytes(model_bytes(seed=1))
    os.utime(second, (0, datetime(2026, 3, 1, 12).timestamp()))
    Pi(rig.service.state)("push", second)
    expect(rig.page.locator("#model")).to_contain_text(re.compile("second.felm.*Mar 1"))
    tap(rig.page, "Roll back")
    newest = Pi(rig.service.state).push(model_bytes(seed=2))["model"]
    choose(rig.page, "Roll back")
    expect(rig.page.locator("#toast")).to_contain_text("nothing was rolled back")
    assert rig.service.status()["model"] == newest


@pytest.mark.parametrize("rig", [BOTH], indirect=True)
@pytest.mark.slow
def test_samples_are_held_from_the_tap_and_a_lesson_lists_its_true_length(rig):
    stream_on(rig, 6)
    tap(rig.page, "Teach last")
    expect(rig.page.locator("#held canvas")).to_be_visible()
    stream_on(rig, 80)
    choose(rig.page, "idle")
    expect(rig.page.locator("#toast")).to_contain_text("from 5 s")
    tap(rig.page, "Teach last")
    rig.page.get_by_label("Seconds").fill("120")
    choose(rig.page, "running")
    expect(rig.page.locator("#lessons li")).to_have_count(2)
    assert 60 < lessons_of(rig)[1]["seconds"] < 85


def test_a_second_relabel_replaces_the_first_and_a_double_tap_only_opens(rig):
    page = rig.page
    stream_on(rig, 2)
    rig.player.show(take("idle", 10))
    expect(page.locator("#events li").first).to_contain_text("idle")
    page.get_by_role("button", name="Relabel running").last.dblclick(delay=80)
    expect(page.locator("#choosing")).to_be_visible()
    choose(page, "unbalanced")
    expect(page.locator("#events li").last).to_contain_text("relabelled, was “running”")
    page.locator("#events li").last.get_by_role("button").click()
    choose(page, "idle")
    expect(page.locator("#toast")).to_contain_text("in place of the earlier lesson")
    assert [lesson["label"] for lesson in lessons_of(rig)] == ["idle"]
    page.locator("#toast-undo").click()
    expect(page.locator("#lessons b")).to_have_text(["unbalanced"])


def test_teach_next_can_be_cancelled_and_ages_go_on_without_a_sensor(rig):
    page = rig.page
    tap(page, "Teach next")
    page.get_by_label("Seconds").fill("0.3")
    choose(page, "idle")
    expect(page.get_by_role("dialog").get_by_role("alert")).to_contain_text("at least 1 s")
    page.get_by_label("Seconds").fill("20")
    choose(page, "idle")
    expect(page.locator("#stage")).to_contain_text("Show it")
    choose(page, "Cancel")
    expect(page.locator("#toast")).to_contain_text("nothing was kept")
    assert lessons_of(rig) == []
    rig.player.stop()
    expect(page.locator("#events li").first).to_contain_text(re.compile(r"([5-9]|\d\d) s ago"))


def test_a_lesson_that_is_tapped_as_unknown_appears_starts_with_the_unknown_part(rig):
    stream_on(rig, 6)
    rig.player.show(take("bad_bearing", 30))
    rig.page.wait_for_function(
        """() => document.getElementById("label").textContent === "Unknown"
            && (document.getElementById("teach-last").click(), true)"""
    )
    expect(rig.page.locator("#teach-hint")).to_contain_text("from where the unknown part began")
    rig.page.get_by_role("dialog").get_by_label("A new class").fill("rattle")
    choose(rig.page, "Add")
    expect(rig.page.locator("#lessons li")).to_have_count(1)
    [lesson] = pulled_lessons(rig.service.state)
    each_second = lesson.signals["accel"].values[:500, 2].reshape(5, 100).std(axis=1)
    assert each_second.min() > 0.15  # running alone shakes by half of that


def test_a_bad_name_gets_a_reason_that_is_on_the_screen(rig):
    page = rig.page
    for number in range(14):
        Pi(rig.service.state).teach(f"bearing fault of the outer race {number}", "bad_bearing", 2)
    expect(page.locator("#scores li")).to_have_count(17)
    assert page.locator("#scores li span").first.evaluate("x => x.scrollWidth <= x.clientWidth")
    tap(page, "Teach last")
    for name, reason in {
        "w" * 122: "122 characters",
        "   ": "Type a name",
        "\u200b": "Type a name",
        "id\u200ble": "looks just like “idle”",
        "two  spaces": "two spaces",
        "Unknown": "Choose another name",
    }.items():
        page.get_by_role("dialog").get_by_label("A new class").fill(name)
        choose(page, "Add")
        expect(page.get_by_role("dialog").get_by_role("alert")).to_contain_text(reason)
        expect(page.get_by_role("dialog").get_by_role("alert")).to_be_in_viewport()
    assert len(lessons_of(rig)) == 14


def test_back_closes_the_sheet_and_a_cancel_while_offline_still_holds(rig):
    page = rig.page
    tap(page, "Teach next")
    choose(page, "idle")
    expect(page.locator("#stage")).to_contain_text("Get ready")
    page.go_back()
    expect(page.get_by_role("dialog")).to_be_hidden()

    def taught_but_unanswered(route):
        route.fetch()
        page.route("**/api/**", lambda route: route.abort())
        route.abort()

    stream_on(rig, 16)  # past the end of the countdown
    assert lessons_of(rig) == []
    page.route("**/api/teach", taught_but_unanswered)
    tap(page, "Teach last")
    choose(page, "idle")
    expect(page.locator("#lost")).to_be_visible()
    choose(page, "Cancel")
    assert len(lessons_of(rig)) == 1
    page.unroute_all()
    expect(page.locator("#toast")).to_contain_text("nothing was kept")
    assert lessons_of(rig) == []


def test_rename_relabel_and_undo_show_on_a_second_phone(rig, browser):
    page, api = rig.page, Api(link_of(rig.service))
    stream_on(rig, 8)
    api.post("teach", {"label": "ratle", "new": True, "last": 4, "ticket": "moment#1"})
    with browser.new_page() as second:
        second.goto(link_of(rig.service))
        expect(second.locator("#lessons b")).to_have_text(["ratle"])
        api.post("teach", {"label": "ratle", "last": 7, "ticket": "moment#2"})
        expect(second.locator("#lessons")).to_contain_text("7 s")
        tap(page, "Rename ratle")
        page.get_by_role("dialog").get_by_label("A new name").fill("rattle")
        choose(page, "Rename")
        expect(second.locator("#class-list b").last).to_have_text("rattle")
    page.locator("#toast-undo").click()
    tap(page, "Change ratle")
    choose(page, "idle")
    expect(page.locator("#toast")).to_contain_text("That lesson is now “idle”")
    assert [lesson["label"] for lesson in lessons_of(rig)] == ["idle"]


def test_the_second_half_of_a_double_tap_on_a_confirmation_hits_nothing(rig):
    page = rig.page
    Pi(rig.service.state).teach("idle", "idle")
    tap(page, "Undo idle")
    page.locator("#confirm-yes").hover()
    page.wait_for_function("() => !document.querySelector('.appearing')")
    box = page.locator("#confirm-yes").bounding_box()
    under = page.locator("#teach-next").bounding_box()
    assert under["y"] < box["y"] + box["height"] / 2 < under["y"] + under["height"]
    page.mouse.dblclick(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2, delay=40)
    expect(page.locator("#toast")).to_contain_text("Undid")
    expect(page.get_by_role("dialog")).to_be_hidden()


def test_a_change_between_known_states_invites_no_lesson(rig):
    rig.page.evaluate(
        """() => new MutationObserver(() => (window.said ??= []).push(label.textContent))
            .observe(label, { childList: true })"""
    )
    for state in ("unbalanced", "idle", "running"):
        rig.player.show(take(state, 10))
        expect(rig.page.locator("#label")).to_have_text(state)
        stream_on(rig, 3)
    assert {"Unknown", "idle"} & set(rig.page.evaluate("said")) == {"idle"}


def test_without_its_token_the_page_says_how_to_get_the_link(rig):
    assert rig.page.goto(link_of(rig.service) + "old").status == 401
    expect(rig.page.locator("main")).to_contain_text("fieldelm open --link")
