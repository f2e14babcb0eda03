"""An untaught exercise between known ones is found after a restart, taught, and recognised."""

from collections import Counter
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from playwright.sync_api import expect

from edge.model.archive import pack_model
from edge.signals.signal import Signal
from export.datasets import Dataset
from export.fitting.settings import Settings
from export.training.trainer import train_model
from firmware_bridge.simulator import Player, Track, open_virtual_port
from tests.support.cli import fieldelm, fieldelm_json, wait_for
from tests.support.page import LISTEN, chromium, link_of, opened_through_ssh
from tests.support.service import RunningService
from tests.support.watch import watch_recordings

NEW, PERSON = "ROW", "01"


@cache
def model(window):
    known = [one for one in watch_recordings() if one.label != NEW]
    if window == "take":
        parts = [(one, start) for one in known for start in (2, 6, 10)]
        known = [
            replace(one, signals={"accel": one.signals["accel"].between(at, at + 3)})
            for one, at in parts
        ]
    settings = Settings(window=window, channels=("ax", "ay", "az"))
    return pack_model(train_model(Dataset(known, [], []), settings, score=False).file)


def exercise(label):
    return next(x for x in watch_recordings() if (x.label, x.group) == (label, PERSON)).signals[
        "accel"
    ]


@contextmanager
def streaming(folder, window, labels, *options):
    (folder / "m.felm").write_bytes(model(window))
    values = np.concatenate([exercise(label).values for label in labels])
    signal = Signal(exercise(NEW).layout, np.arange(len(values)) / 50, values)
    with ExitStack() as stack:
        port = stack.enter_context(open_virtual_port(folder / "port"))
        track = Track("accel", signal.layout, signal.times, signal.values, 50)
        stack.enter_context(Player({"accel": port}, [track], speed=12, loop=True))
        arguments = [
            f"--sensor=accel={port.address},rate=50",
            "--model",
            folder / "m.felm",
            *options,
        ]
        service = stack.enter_context(RunningService(folder / "state", arguments))
        wait_for(lambda: service.windows and service.windows[-1]["time"] > signal.seconds - 2, "it")
        yield service


def is_recognised(service):
    answers = Counter(x["label"] for x in service.next_windows(60) if not x["unknown"])
    return answers["rowing"] > 45


@pytest.mark.slow
@pytest.mark.parametrize("window", [2.0, "take"])
@pytest.mark.parametrize("how", ["commands", "page", "ssh"])
def test_an_untaught_exercise_is_remembered_asked_about_and_learned(tmp_path, window, how):
    with streaming(tmp_path, window, ["ABD", NEW, "FEL"]):
        pass
    with streaming(tmp_path, window, [NEW], *LISTEN) as service, ExitStack() as stack:
        state = "--state", service.state
        first_run = [x for x in fieldelm_json("history", *state)["entries"] if x["run"] == 1]
        assert {"unknown", "alarm"} & {entry["type"] for entry in first_run}
        clip = fieldelm_json("review", *state)["clips"][0]
        assert clip["reason"] in ("unknown", "alarm")
        if how == "commands":
            assert clip["id"][:8] in fieldelm("review", *state).stdout
            fieldelm("teach", "rowing", "--new", "--clip", clip["id"][:8], *state)
        else:
            link = (
                link_of(service)
                if how == "page"
                else stack.enter_context(opened_through_ssh(tmp_path, service.state))
            )
            page = stack.enter_context(chromium()).new_page(viewport={"width": 360, "height": 720})
            page.goto(link)
            page.get_by_role("link", name="History").click()
            page.get_by_label("Show").select_option("unknown")
            expect(page.locator("#entries")).to_contain_text("Unknown", timeout=60_000)
            page.get_by_role("link", name="Review").click()
            expect(page.locator("#asking")).to_contain_text("What was it", timeout=60_000)
            page.locator("#answers").get_by_label("A new class").fill("rowing")
            page.locator("#answers").get_by_role("button", name="Add").click()
            expect(page.locator("#toast")).to_contain_text("Taught the new class", timeout=60_000)
        assert is_recognised(service)
