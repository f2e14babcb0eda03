"""What a trained model makes of another rate or unit, and of a faulty sensor."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from edge.contract import ContractError
from edge.engine.engine import classify_recording
from edge.model.archive import pack_model
from edge.model.learner import Learner
from edge.model.lesson import Lesson
from edge.recordings import Recording
from export.datasets import Dataset
from export.fitting.settings import Settings
from export.training.trainer import train_model
from tests.support.cli import fieldelm, wait_for
from tests.support.models import model_file, take
from tests.support.service import RunningService, playing
from tests.support.signals import motion, swinging

CLASSES = {"slow": {"hz": 2}, "fast": {"hz": 4}, "hard": {"hz": 2, "size": 6 * 9.81}}
EVEN = np.indices((24, 32)).sum(axis=0).ravel() % 2 == 0


def swing(label, rate_hz=100, unit="m/s2", change=lambda values: values, seed=99):
    values = swinging(**CLASSES[label], rate_hz=rate_hz, seed=seed)
    return {"accel": motion(change(values), rate_hz, unit=unit)}


def idle_frames(change):
    [signal] = take("idle", sensors=("thermal",)).values()
    return {"thermal": replace(signal, values=change(signal.values.copy()))}


@cache
def swing_model():
    recordings = [
        Recording(swing(label, seed=day), label, label, f"day{day}")
        for label in CLASSES
        for day in range(5)
    ]
    return train_model(Dataset(recordings, [], []), Settings(window=1.0), score=False).file


@cache
def learner_of(sensor):
    return Learner.of(swing_model() if sensor == "accel" else model_file((sensor,)))


def windows(signals):
    lines = classify_recording(learner_of(*signals).snapshot(), signals)
    return [line.as_dict() for line in lines if line.type == "window"]


def teach(signals):
    learner = learner_of(*signals)
    return learner.admit(Lesson.of(learner.classes[0], signals))


@pytest.mark.parametrize("rate_hz", [50, 70, 100, 119, 400])
@pytest.mark.parametrize("label", ["slow", "fast"])
def test_another_rate_does_not_pass_for_another_pace(label, rate_hz):
    assert {line["label"] for line in windows(swing(label, rate_hz))} == {label}


@pytest.mark.parametrize("use", [windows, teach])
def test_a_rate_too_slow_for_the_classes_is_refused(use):
    with pytest.raises(ContractError, match=r"runs at 5 Hz.*trained at 100 Hz"):
        use(swing("fast", 5))


def test_a_declared_unit_changes_no_score():
    in_g = swing("slow", unit="g", change=lambda values: values / 9.80665)
    for converted, plain in zip(windows(in_g), windows(swing("slow")), strict=True):
        assert converted["scores"] == pytest.approx(plain["scores"], abs=1e-3)


FAULTY = [
    ("unit", swing("slow", unit="unspecified", change=lambda values: values / 9.81)),
    ("unit", swing("slow", change=lambda values: values / 9.81)),  # though it says m/s2
    ("unit", swing("slow", change=lambda values: values * 1670)),
    ("clipping", swing("hard", change=lambda values: values.clip(-19.62, 19.62))),
    ("frozen", swing("slow", change=lambda values: 0 * values + values[0])),
    ("chessboard", idle_frames(lambda values: values * EVEN)),
    ("chessboard", idle_frames(lambda values: values + 5 * EVEN)),
    ("chessboard", idle_frames(lambda values: np.where(EVEN, values[0], values))),
    ("missing", idle_frames(lambda values: np.where(EVEN, np.nan, 507 + 0 * values))),
]


@pytest.mark.parametrize(("kind", "signals"), FAULTY)
def test_a_faulty_sensor_gets_no_confident_label_and_teaches_nothing(kind, signals):
    for line in windows(signals):
        assert kind in line["faults"]
        assert (line["unknown"], line["confidence"]) == (True, 0)
    with pytest.raises(ContractError, match="Cannot learn from"):
        teach(signals)


def test_a_dead_pixel_changes_no_answer_and_no_nan_is_learned():
    dead = idle_frames(lambda values: np.where(np.arange(768) == 22, np.nan, values))
    for repaired, whole in zip(windows(dead), windows(idle_frames(np.copy)), strict=True):
        assert (repaired["label"], repaired["unknown"]) == ("idle", whole["unknown"])
    assert np.isfinite(next(teach(dead).parts())[0]).all()


def test_clipping_and_gaps_show_in_the_status_and_while_recording(tmp_path):
    model, state = tmp_path / "swing.felm", tmp_path / "state"
    model.write_bytes(pack_model(swing_model()))
    clipped = swing("hard", change=lambda values: values.clip(-19.62, 19.62))
    clipped["accel"].times[200:] += 2
    with (
        playing(clipped) as (_, sensors),
        RunningService(state, ["--model", model, *sensors]) as run,
    ):
        wait_for(lambda: run.status()["sensors"][0]["gaps"], "a gap")
        assert all(line["unknown"] for line in run.next_windows(3))
        shown = fieldelm("status", "--state", state).stdout
        recorded = fieldelm(
            "record", "--state", state, "--label", "hard", "--out", tmp_path, "--seconds", 2
        )
    assert "clipping at 19.62" in shown
    assert "gap" in shown
    assert "clipping at 19.62" in recorded.stderr
