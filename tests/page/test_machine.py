"""A device that starts with no model, driven from a phone alone."""

import re

import pytest
from playwright.sync_api import expect

from export.demo.data import simulate
from tests.support.page import COLOURS_DRAWN, choose, stream_on, tap

WORDS_THAT_BREAK = """() => {
    const broken = [], texts = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
    const words = /(?<![^ ])[A-Za-z]+/g; // not the parts of a long path
    while (texts.nextNode()) for (const word of texts.currentNode.data.matchAll(words)) {
        const range = new Range();
        range.setStart(texts.currentNode, word.index);
        range.setEnd(texts.currentNode, word.index + word[0].length);
        if (range.getClientRects().length > 1) broken.push(word[0]);
    }
    return broken;
}"""


def motor(state, seed, sensors=("accel",)):
    signals = simulate(state, 30, seed, site=1)
    return {name: signals[name] for name in sensors}


def show(rig, state, seed, sensors=("accel",)):
    rig.player.show(motor(state, seed, sensors))


def watch_this_machine(page):
    tap(page, "Watch this machine")
    choose(page, "2 minutes")
    expect(page.locator("#label")).to_have_text("Learning")
    expect(page.locator("#label")).to_have_text("Well", timeout=180_000)


@pytest.mark.slow
def test_watch_a_machine_get_its_alarm_and_answer_it(open_page):
    rig = open_page(motor("running", 1), speed=8)
    page, banner = rig.page, rig.page.locator("#alarm")
    watch_this_machine(page)
    expect(page.locator("#readings")).to_contain_text("mm/s")
    expect(page.locator("#comparison")).to_contain_text("No band is far from normal")
    expect(page.locator("#scores li")).to_have_count(0)

    show(rig, "heavy_load", 2)
    tap(page, "This is normal")
    choose(page, "normal")
    expect(page.locator("#toast")).to_contain_text("no longer alarms")
    expect(banner).to_be_hidden()

    show(rig, "unbalanced", 3)
    expect(page.locator("#label")).to_have_text(re.compile("Warning|Danger"))
    expect(page.locator("#comparison")).to_contain_text(re.compile(r"Up \d+ dB from"))
    assert page.locator("#comparison canvas").evaluate(COLOURS_DRAWN) > 10
    stream_on(rig, 6)
    tap(page, "Name the fault")
    page.get_by_role("dialog").get_by_label("The fault").fill("wobble")
    choose(page, "Add")
    expect(banner).to_contain_text("(wobble)")
    assert "c7" in page.locator("#class-list li", has_text="wobble").get_attribute("style")
    tap(page, "Seen")
    page.evaluate("document.documentElement.style.fontSize = '200%'")
    for screen in ("Review", "History", "Now"):
        page.get_by_role("link", name=screen).click()
        expect(banner).to_contain_text("Seen.")
        stream_on(rig, 2)
        assert page.evaluate(WORDS_THAT_BREAK) == []
        assert page.evaluate("document.documentElement.scrollWidth") == 360


@pytest.mark.slow
def test_with_one_of_two_sensors_gone_it_says_so_and_still_alarms(open_page):
    both = ("accel", "thermal")
    rig = open_page(motor("running", 1, both), speed=6)
    watch_this_machine(rig.page)
    expect(rig.page.locator("#readings")).to_contain_text("°C")
    show(rig, "running", 1)
    expect(rig.page.locator("#problems")).to_contain_text("not watching thermal")
    expect(rig.page.locator("#label")).to_have_text("Not watching")
    show(rig, "bad_bearing", 2)
    expect(rig.page.locator("#label")).to_have_text(re.compile("Warning|Danger"))


@pytest.mark.slow
def test_teach_three_classes_from_nothing_and_see_them_recognised(open_page):
    states = ("idle", "running", "unbalanced")
    rig = open_page(motor("idle", 1), speed=6)
    expect(rig.page.locator("#label")).to_have_text("Ready")
    for state in states:
        show(rig, state, 2)
        stream_on(rig, 7)
        tap(rig.page, "Teach last")
        rig.page.get_by_role("dialog").get_by_label("A new class").fill(state)
        choose(rig.page, "Add")
        expect(rig.page.locator("#toast")).to_contain_text(f"the new class “{state}”")
    for state in states:
        show(rig, state, 3)
        expect(rig.page.locator("#label")).to_have_text(state)
    expect(rig.page.locator("#alarm")).to_be_hidden()
