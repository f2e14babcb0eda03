"""Training for a stream: backgrounds, chosen rules, and lessons for a model of takes."""

import json
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec import structs

import fieldelm
from edge.contract import ContractError
from edge.engine.engine import classify_recording
from edge.engine.events import EventDetector
from edge.engine.results import Window
from edge.model.learner import Learner
from edge.model.lesson import Lesson
from edge.signals.grid import Place
from edge.signals.signal import Signal
from edge.tuning import EventRule, EventRules
from export.datasets import Dataset
from export.fitting.settings import Settings
from export.scoring.rules import VoteRuns, smoothed
from export.training.trainer import train_model
from tests.support.models import model_file
from tests.support.tones import RATE_HZ, saved, take, takes, tone

HIDDEN = ("--option", "hidden=256")


def performance(group, script):
    """One unbroken signal of (label, seconds) scenes, and each sample's label."""
    parts = [
        tone("slow" if x == "idle" else x, f"{group}{n}", s) for n, (x, s) in enumerate(script)
    ]
    values = np.concatenate([part["accel"].values for part in parts])
    labels = [label for label, seconds in script for _ in range(round(seconds * RATE_HZ))]
    values[np.array(labels) == "idle"] = 0.1 * values[np.array(labels) == "idle"] + [0, 0, 0.9]
    return Signal(parts[0]["accel"].layout, np.arange(len(values)) / RATE_HZ, values), labels


def written(path, script):
    signal, labels = performance(path.stem, script)
    rows = zip(signal.times, signal.values, labels, strict=True)
    path.parent.mkdir(exist_ok=True)
    lines = (f"{time:.2f},{x:.3f},{y:.3f},{z:.3f},{label}" for time, (x, y, z), label in rows)
    path.write_text("\n".join(["time,ax,ay,az,label", *lines]))
    return path


ROUND = [("idle", 4), ("mid", 1.5), ("idle", 3), ("fast", 1.5)]


@pytest.fixture(scope="module")
def streams(tmp_path_factory):
    folder = tmp_path_factory.mktemp("streams")
    for name in ("ann", "bo", "cy"):
        written(folder / "train" / f"{name}__1.csv", [*ROUND * 5, ("idle", 3)])
    written(folder / "later" / "dee__1.csv", [*ROUND * 3, ("idle", 3)])
    fieldelm.train(folder / "train", background="idle", options={"hidden": 256}).save(
        folder / "m.felm"
    )
    return folder


def events_of(run, streams, *options):
    out = run(
        "predict", streams / "m.felm", streams / "later/dee__1.csv", "--events", "--json", *options
    ).stdout
    return [x["label"] for x in map(json.loads, out.splitlines()) if x.get("phase") == "start"]


def test_a_background_gives_no_events_and_each_gesture_gives_one(run, streams):
    manifest = fieldelm.load(streams / "m.felm").manifest
    assert (manifest.contract.window.kind, manifest.events.background) == ("fixed", ("idle",))
    assert manifest.training["held_out"]["stream"]["f1"] == 1
    assert events_of(run, streams) == ["mid", "fast"] * 3


def test_five_strokes_with_short_pauses_are_five_events(streams):
    strokes = performance("eve", [("idle", 4), *[("mid", 1.5), ("idle", 1)] * 5, ("idle", 3)])[0]
    results = fieldelm.load(streams / "m.felm").stream().feed({"accel": strokes.values})
    assert [x.label for x in results if x.type == "event" and x.phase == "end"] == ["mid"] * 5


def test_takes_shorter_than_the_window_are_scored_too(run_json, tmp_path, out):
    data = saved(tmp_path / "data", [*takes(["slow"], seconds=20), *takes(["mid"], seconds=3)])
    options = "--background", "slow", "--window", 4, *HIDDEN
    scored = run_json("train", data, "--out", out, *options)["held_out"]
    assert scored["confusion"] == [[3, 0], [0, 15]]
    assert run_json("evaluate", data, "--model", out)["recall"] == {"mid": 1, "slow": 1}


def test_an_event_that_was_under_way_before_the_true_one_is_false_and_finds_nothing(
    run_json, streams, tmp_path
):
    path = written(tmp_path / "stuck" / "eve__1.csv", [("idle", 5), ("mid", 20), ("idle", 5)])
    rows = path.read_text().splitlines()
    mislabelled = [row.replace("mid", "idle") for row in rows[: 20 * RATE_HZ]]
    path.write_text("\n".join(mislabelled + rows[20 * RATE_HZ :]))
    stream = run_json("evaluate", path.parent, "--model", streams / "m.felm")["stream"]
    assert (stream["found"], stream["misses"], stream["false_events"]) == (0, 1, 1)
    assert stream["background_in_events"] == pytest.approx(15 / 25, abs=0.1)


def test_events_are_tuned_without_retraining(run, streams):
    assert events_of(run, streams, "--sensitivity", "mid=0") == ["fast"] * 3
    assert events_of(run, streams, "--cooldown", "fast=12") == ["mid", "fast", "mid", "mid", "fast"]


def test_evaluate_leads_with_the_stream_and_the_report_draws_it(run, run_json, streams, tmp_path):
    arguments = "evaluate", streams / "later", "--model", streams / "m.felm"
    lines = run(*arguments, "--report", tmp_path / "r.html").stdout.splitlines()
    assert lines[1].startswith("Event score (F1): 1.000")
    page = (tmp_path / "r.html").read_text()
    assert (page.count('<i title="mid"'), page.count("<circle")) == (6, 7)
    stream = run_json(*arguments)["stream"]
    assert (stream["found"], stream["seconds"], stream["joined"]) == (6, pytest.approx(33), False)


def test_a_false_event_is_taught_away_as_background(streams):
    model = fieldelm.load(streams / "m.felm")
    nuisance = performance("eve", [("idle", 3), ("fast", 3), ("idle", 3)])[0]
    nuisance = replace(nuisance, values=nuisance.values * 0.8 + [0, 0, 0.2])

    def events(model):
        results = model.stream().feed({"accel": nuisance.values})
        return [x.label for x in results if x.type == "event" and x.phase == "start"]

    assert events(model) == ["fast"]
    lesson = Lesson.of("idle", {"accel": nuisance})
    assert events(fieldelm.Model(model.file.with_lessons([lesson]))) == []


def test_separate_takes_train_with_a_background_between_them(run_json, tmp_path, out):
    data = saved(
        tmp_path / "data",
        [*takes(["slow"], seconds=20), *takes(["mid", "fast"], "abcdef", seconds=1.5)],
    )
    stream = run_json("train", data, "--out", out, "--background", "slow", *HIDDEN)["held_out"][
        "stream"
    ]
    assert (stream["recordings"], stream["joined"]) == (12, True)
    assert stream["f1"] > 0.9


@pytest.mark.parametrize(
    ("labels", "cause"),
    [(["Mid"], "'Mid' is not a label"), (["mid", "fast", "slow"], "Every class")],
)
def test_a_wrong_background_is_refused(refused, data, out, labels, cause):
    refused(cause, 2, "train", data, "--out", out, *(f"--background={label}" for label in labels))


@given(
    rows=st.lists(
        st.tuples(*[st.sampled_from([0, 0.25, 0.5, 1])] * 3, st.integers(0, 15)),
        min_size=1,
        max_size=60,
    ),
    smoothing=st.integers(1, 4),
    patience=st.tuples(*[st.integers(0, 5)] * 2),
    least=st.tuples(*[st.integers(1, 4)] * 2),
)
def test_the_search_counts_the_events_that_the_detector_gives(rows, smoothing, patience, least):
    scores, opens = np.array(rows)[:, :3], np.array(rows)[:, 3] == 0
    manifest = model_file().manifest
    rules = EventRules(
        background=manifest.classes[:1],
        smoothing=smoothing,
        patience=patience[0],
        default=EventRule(0.4, least[0]),
        classes={manifest.classes[2]: EventRule(0.4, least[1], patience[1])},
    )
    detector, events = EventDetector(structs.replace(manifest, events=rules)), []
    for at, row in enumerate(scores.tolist()):
        window = Window(at, "", 1, False, dict(zip(manifest.classes, row, strict=True)), 0, [])
        events += detector.feed(Place(at, at + 0.5, opens[at]), window)
    given = [(manifest.classes.index(x.label), x.start) for x in events if x.phase == "start"]
    means = smoothed(scores, opens, smoothing)[:, 1:]
    votes = np.where(means.max(axis=1) >= 0.4, means.argmax(axis=1) + 1, -1)
    counted = VoteRuns(votes, opens.cumsum()).events(
        np.array([0, *least]), np.array([0, *patience])
    )
    assert list(zip(*counted, strict=True)) == given


@pytest.fixture(scope="module")
def of_takes():
    recordings = [
        take(x, f"{group}{n}", seconds=1)
        for x in ("slow", "mid")
        for group in "abc"
        for n in range(4)
    ]
    return train_model(Dataset(recordings, [], []), Settings(window="take"), score=False).file


def test_a_take_model_learns_a_long_steady_lesson_as_a_state(of_takes):
    taught = fieldelm.Model(of_takes.with_lessons([Lesson.of("new", tone("fast", seconds=5))]))
    later = tone("fast", "bo", seconds=10)["accel"].values.reshape(10, RATE_HZ, 3)
    assert set(taught.predict({"accel": later})) == {"new"}


def test_a_take_model_learns_the_gestures_in_a_long_lesson(of_takes):
    signal, _ = performance("ann", [("idle", 2), ("fast", 1)] * 3 + [("idle", 2)])
    learner = Learner.of(of_takes)
    learner.learn(rows := learner.features.rows_of(Lesson.of("new", {"accel": signal})))
    assert len(rows.weights) == 3
    # A gesture is cut out with the quarter of a take in which it ends, and a take is stretched to
    # one length. So it is the takes that are cut likewise whose pitch was learned.
    for group in ("bo", "cy", "dee", "eve"):
        later = {"accel": performance(group, [("fast", 1), ("idle", 0.24)])[0]}
        assert next(classify_recording(learner.snapshot(), later, stream=False)).label == "new"


def test_a_take_model_refuses_a_long_mixed_lesson_also_one_that_is_stored(of_takes):
    signal, _ = performance(
        "ann", [("idle", 20), ("mid", 30), ("idle", 9), ("fast", 1), ("idle", 9)]
    )
    lesson = Lesson.of("fall", {"accel": signal})
    with pytest.raises(ContractError, match=r"takes of about 1 s.*lasts 69\.0 s"):
        Learner.of(of_takes).features.rows_of(lesson)
    assert "one take at a time" in Learner.of(of_takes, [lesson]).unusable[lesson.id]
