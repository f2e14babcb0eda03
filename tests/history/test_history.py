"""What a device remembers, and the clips that it asks about."""

import csv
import shutil
import subprocess
import time
from contextlib import closing
from dataclasses import replace
from datetime import datetime

import pytest
from msgspec import structs

from edge.history.clips import ClipStore
from edge.protocol.history import (
    Dismiss,
    GetClip,
)
from fieldelm import FieldelmError, connect
from tests.support.cli import fieldelm, fieldelm_json
from tests.support.commands import Pi
from tests.support.damage import files_in, fill_page
from tests.support.models import model_bytes, saved_take, take
from tests.support.released import program_in, python_in, unpack_released
from tests.support.remembering import NOON, SetClock, remembering


def a_fault_between(run, seconds=20):
    for label, length in (("running", 20), ("bad_bearing", seconds), ("running", 20)):
        run.play(take(label, length))


@pytest.fixture(scope="module")
def template(tmp_path_factory):
    with remembering(folder := tmp_path_factory.mktemp("history"), model_bytes()) as run:
        a_fault_between(run)
    return folder


@pytest.fixture
def state(template, tmp_path):
    return shutil.copytree(template, tmp_path / "state")


def strange(run):
    return [x for x in run("review")["clips"] if x["reason"] in ("alarm", "unknown")]


def entries_of(pi, kind):
    return pi("history", "--type", kind)["entries"]


def cut_power(run, copy):
    shutil.copytree(run.state, copy, ignore=shutil.ignore_patterns("*.sock"))


def since_noon(entry):
    return datetime.fromisoformat(entry["start"]).timestamp() - NOON


def test_events_alarms_and_minutes_outlive_the_run_and_can_be_filtered(state):
    def entries(*options):
        return fieldelm_json("history", *options, "--state", state)["entries"]

    [alarm] = entries("--type", "alarm")
    assert (since_noon(alarm), alarm["seconds"]) == pytest.approx((20, 20), abs=2.1)
    assert {x["label"] for x in entries("--label", "running")} == {"running"}
    [minute] = entries("--type", "minute")
    assert minute["seconds"] == pytest.approx(59, abs=1)
    assert (minute["anomaly"] > 1, minute["rms"] > 0) == (True, True)
    assert not entries("--until", "2020-01-01")
    assert "alarm" in fieldelm("history", "--count", "--state", state).stdout


def test_labels_stay_text_in_the_csv(tmp_path):
    with remembering(tmp_path, model_bytes()) as run:
        run.teach("=1+1", "bad_bearing", 8)
        run.play(take("bad_bearing", 8))
    fieldelm("history", "--type", "event", "--csv", tmp_path / "h.csv", "--state", tmp_path)
    with (tmp_path / "h.csv").open(encoding="utf-8-sig") as file:
        assert [row["label"] for row in csv.DictReader(file)] == ["'=1+1"]


def test_order_holds_through_an_unset_clock_and_one_that_is_set_late(tmp_path):
    for label, began, later in (
        ("idle", NOON, NOON),
        ("running", None, None),
        ("unbalanced", None, NOON + 500),
    ):
        with remembering(tmp_path, model_bytes() * (label == "idle"), SetClock(began)) as run:
            run.play(take(label, 50))
            run.clock.began = later
    events = fieldelm_json("history", "--type", "event", "--state", tmp_path)["entries"]
    assert [(x["label"], x["start"] and round(since_noon(x))) for x in events] == [
        *(("idle", 0), ("running", None), ("unbalanced", 500))
    ]
    assert "not known" in fieldelm("history", "--state", tmp_path).stdout


def test_a_power_cut_loses_under_a_minute(tmp_path):
    with remembering(tmp_path / "state", model_bytes()) as run:
        run.play(take("running", 170))
        cut_power(run, tmp_path / "cut")
    [event] = fieldelm_json("history", "--state", tmp_path / "cut")["entries"]
    assert 110 < event["seconds"] <= 170


def test_a_long_fault_is_one_question_whose_answer_can_be_changed_and_undone(tmp_path):
    with remembering(tmp_path, model_bytes()) as run:
        a_fault_between(run, seconds=400)
        [clip] = strange(run)
        assert (clip, clip["count"] > 3) == (run("review")["clips"][0], True)
        first = run("teach", "rattle", "--new", "--clip", clip["id"][:6], "--from=1", "--to=5")
        assert (first["seconds"], strange(run)) == (pytest.approx(4, abs=0.02), [])
        second = run("teach", "knock", "--new", "--clip", clip["id"])
        assert (second["replaced"], second["classes"][3:]) == (first["id"], ["knock"])
        run("undo", second["id"])
        assert (strange(run), run("status")["classes"][3:]) == ([], ["rattle"])
        run("undo", first["id"])
        assert [x["id"] for x in strange(run)] == [clip["id"]]


def test_no_question_is_asked_whose_answer_would_be_refused(tmp_path):
    signal = take("running", 20)["accel"]
    with remembering(tmp_path, model_bytes()) as run:
        run.play(
            {
                "accel": replace(
                    signal, values=signal.values + 9 * (signal.values - signal.values.mean(axis=0))
                )
            }
        )
        run.play(take("running", 20))
        assert entries_of(run, "alarm")
        for clip in run("review")["clips"]:
            assert run("teach", "running", "--clip", clip["id"])["clip"] == clip["id"]


def test_the_python_connection_reads_the_history_and_the_questions(state):
    device = connect(state)
    assert device.review() == fieldelm_json("review", "--state", state)
    assert {entry["type"] for entry in device.history(types="alarm")["entries"]} == {"alarm"}


def test_a_dismissed_clip_is_gone_and_its_like_is_not_asked_again(state):
    with remembering(state) as run:
        run("review", "--dismiss", clip := strange(run)[0]["id"])
        a_fault_between(run)
        assert strange(run) == []
        with pytest.raises(FieldelmError, match="No clip"):
            run("teach", "idle", "--clip", clip)


def test_one_switch_stops_the_clips_for_good_and_one_command_erases_them(state):
    fieldelm("review", "--off", "--erase", "--state", state)
    assert not list(state.glob("history/clips*"))
    with remembering(state) as run:
        a_fault_between(run)
        assert run("review")["clips"] == []
        run("review", "--on")
        a_fault_between(run)
        run.play(take("running", 100))  # a fault that came back must stay away for longer
        assert strange(run)
        run("history", "--erase")
        assert entries_of(run, "alarm") == []


def test_a_clip_is_pulled_as_a_recording_and_part_of_a_recording_is_taught(state, tmp_path):
    clip = fieldelm_json("review", "--state", state)["clips"][0]
    [path, _] = fieldelm_json("review", "--pull", clip["id"], "--out", tmp_path, "--state", state)[
        "files"
    ]
    teach = "teach", "rattle", "--new", "--recording", path, "--state", state
    assert fieldelm_json(*teach, "--from", 1, "--to", 4)["seconds"] == pytest.approx(3, abs=0.02)
    assert "run from 0 to" in fieldelm(*teach, "--to", 99, exit_code=2).stderr


def test_teach_says_what_a_lesson_cost_the_other_classes(state, tmp_path):
    said = fieldelm(
        "teach", "idle", "--recording", saved_take(tmp_path, "idle"), "--state", state
    ).stdout
    assert "recognised as before" in said
    for seed in (1, 2):
        wrong = saved_take(tmp_path, "running", 20, seed)
        said = fieldelm("teach", "whirr", "--new", "--recording", wrong, "--state", state).stdout
    assert "running is now recognised in" in said
    assert "fieldelm undo" in said


@pytest.mark.parametrize("share", [0, 0.5])
def test_a_damaged_history_costs_no_lesson_and_goes_on(state, share):
    for path in files_in(state / "history"):
        fill_page(path, share, 0xA5)
    with remembering(state, clock=SetClock(time.time())) as run:
        run.teach("idle", "idle")
        for _ in range(2):
            a_fault_between(run)
        assert entries_of(run, "alarm")
        assert (run.labels(), run("status")["card"]["warning"]) == (["idle"], None)
    assert "damaged" in fieldelm("history", "--state", state).stderr


def test_a_dismissal_can_be_taken_back_while_the_service_runs(state):
    with remembering(state) as run:
        [clip] = strange(run)
        run("review", "--dismiss", clip["id"])
        run.call(Dismiss(clip["id"], undo=True))  # only the page offers this
        assert strange(run) == [clip]
        assert run("teach", "rattle", "--new", "--clip", clip["id"])["clip"] == clip["id"]


def test_a_clip_that_makes_way_cannot_be_read_from_the_file(state):
    with remembering(state) as run:
        samples = run.router.call(GetClip(strange(run)[0]["id"])).samples
    pieces = [samples[at : at + 64] for at in range(0, len(samples) - 64, 500)]
    path = state / "history" / "clips.sqlite"
    assert any(piece in path.read_bytes() for piece in pieces)
    with closing(ClipStore(state, pytest.fail)) as store:
        for clip in list(store.clips.values()):
            store.remove(clip)
    assert not any(piece in path.read_bytes() for piece in pieces)


def test_nothing_from_before_an_erase_appears_after_it(tmp_path):
    with remembering(tmp_path, model_bytes()) as run:
        run.play(take("running", 20))
        run.play(take("bad_bearing", 12))
        run("review", "--erase")
        run.play(take("bad_bearing", 6))
        run.play(take("running", 10))
        assert all(since_noon(clip) >= 32 for clip in run("review")["clips"])
        assert entries_of(run, "alarm")


def test_an_alarm_is_stored_as_it_starts_and_is_one_entry_through_a_restart(tmp_path):
    with remembering(tmp_path / "state", model_bytes()) as run:
        run.play(take("running", 10))
        run.play(take("bad_bearing", 8))
        cut_power(run, tmp_path / "killed")
        alarm = run.engine.spans.alarm
    with remembering(tmp_path / "killed", clock=SetClock(NOON + 300)) as run:
        run.engine.resume([structs.replace(alarm, start=-290.0, time=-288.0)])
        run.play(take("bad_bearing", 10))
        assert [x["ongoing"] for x in entries_of(run, "alarm")] == [True]
        run.play(take("running", 40))
        [entry], [off] = entries_of(run, "alarm"), entries_of(run, "outage")
    assert (since_noon(entry), entry["seconds"]) == pytest.approx((10, 300), abs=4)
    assert (off["sensor"], off["cause"]) == ("service", "off")
    assert since_noon(off) + off["seconds"] == pytest.approx(300, abs=0.01)


def test_a_minute_in_alarm_keeps_its_score_and_is_not_called_by_a_class(state):
    [minute] = fieldelm_json("history", "--type", "minute", "--state", state)["entries"]
    assert (minute["label"], minute["alarm_s"]) == (None, pytest.approx(22, abs=5))
    assert minute["usual_anomaly"] < 1 < minute["anomaly"]


def test_a_backup_merges_into_a_history_that_has_begun_again(state, tmp_path):
    Pi(state)("pull", "--clips", "--out", backup := tmp_path / "backup")
    with remembering(tmp_path / "new", model_bytes(), SetClock(NOON + 1000)) as run:
        run.play(take("idle", 10))
        for _ in range(2):
            run("restore", backup)
        run.play(take("idle", 10))
        events = entries_of(run, "event")
        assert strange(run)
        (backup / "history/log.sqlite").write_bytes(b"no database" * 200)
        with pytest.raises(FieldelmError, match="Nothing was changed"):
            run("restore", backup)
    old = fieldelm_json("history", "--type", "event", "--state", state)["entries"]
    assert (events[:-1], events[-1]["label"]) == (old, "idle")


RELEASED_HISTORY = """
import sys
from pathlib import Path
from tests.support.models import model_bytes, take
from tests.support.remembering import remembering
with remembering(Path(sys.argv[1]), model_bytes()) as run:
    for label in ("running", "bad_bearing", "running", "idle"):
        run.play(take(label, 20))
"""


def test_the_history_and_the_clips_of_the_last_release_open_whole(tmp_path):
    tree, state = unpack_released(tmp_path / "released"), tmp_path / "state"
    subprocess.run([*python_in(tree), "-c", RELEASED_HISTORY, state], check=True, timeout=240)
    asked = {
        "entries": ["history", "--type=minute", "--type=alarm", "--type=event"],
        "clips": ["review"],
    }
    old = {
        key: fieldelm_json(*command, "--state", state, program=program_in(tree))[key]
        for key, command in asked.items()
    }
    for key, command in asked.items():
        new = fieldelm_json(*command, "--state", state)[key]
        assert len(new) == len(old[key]) > 1
        assert all(any(before.items() <= x.items() for x in new) for before in old[key])
