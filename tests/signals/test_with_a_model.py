"""What a trained model makes of another rate or unit, and of a faulty sensor."""

import re
from dataclasses import replace

import numpy as np
import pytest

from edge.model.lesson import Lesson
from fieldelm import FieldelmError, load, train
from tests.support.cli import fieldelm, wait_for
from tests.support.models import saved_model, take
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


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    """A model's file, by the name of its sensor."""
    folder, days = tmp_path_factory.mktemp("models"), [*range(5)] * len(CLASSES)
    labels = np.repeat(list(CLASSES), 5)
    takes = [swinging(**CLASSES[x], seed=day) for x, day in zip(labels, days, strict=True)]
    model = train(takes, labels, groups=days, rate=100, unit="m/s2", window=1.0, score=False)
    model.save(folder / "swing.felm")
    return {"accel": folder / "swing.felm", "thermal": saved_model(folder, sensors=("thermal",))}


@pytest.fixture(scope="module")
def windows(models):
    loaded = {name: load(path) for name, path in models.items()}

    def of(signals):
        [(name, signal)] = signals.items()
        stream = loaded[name].stream(round(signal.rate_hz), unit=signal.layout.unit)
        lines = [x.as_dict() for x in stream.feed(signal.values) if x.type == "window"]
        assert lines
        return lines

    return of


def taught(models, signals):
    [(name, signal)] = signals.items()
    model = load(models[name])
    examples = signal.values.reshape(-1, *model.window_shapes[name])
    model.learn({name: examples}, [model.classes[0]] * len(examples))
    return model


def admitted(models, signals):
    """As a device takes raw samples. ``Model.learn`` would repair or refuse NaN before that."""
    learner = load(models[next(iter(signals))]).learner
    return learner.admit(Lesson.of(learner.classes[0], signals))


@pytest.mark.parametrize("rate_hz", [50, 70, 100, 119, 400])
@pytest.mark.parametrize("label", ["slow", "fast"])
def test_another_rate_does_not_pass_for_another_pace(windows, label, rate_hz):
    assert {line["label"] for line in windows(swing(label, rate_hz))} == {label}


def test_a_rate_too_slow_for_the_classes_is_refused(models, windows, tmp_path):
    cause, slow = r"runs at 5 Hz.*trained at 100 Hz", swing("fast", 5)
    with pytest.raises(FieldelmError, match=cause):
        windows(slow)
    np.savetxt(tmp_path / "slow.csv", slow["accel"].values, delimiter=",")
    fieldelm("push", models["accel"])
    done = fieldelm("teach", "fast", "--recording", tmp_path / "slow.csv", "--rate=5", exit_code=1)
    assert re.search(cause, done.stderr)


def test_a_declared_unit_changes_no_score(windows):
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
def test_a_faulty_sensor_gets_no_confident_label_and_teaches_nothing(
    models, windows, kind, signals
):
    for line in windows(signals):
        assert kind in line["faults"]
        assert (line["unknown"], line["confidence"]) == (True, 0)
    with pytest.raises(FieldelmError, match="Cannot learn from"):
        admitted(models, signals)
    with pytest.raises(FieldelmError, match="NaN" if kind == "missing" else "Cannot learn from"):
        taught(models, signals)


def test_a_dead_pixel_changes_no_answer_and_no_nan_is_learned(models, windows):
    dead = idle_frames(lambda values: np.where(np.arange(768) == 22, np.nan, values))
    for repaired, whole in zip(windows(dead), windows(idle_frames(np.copy)), strict=True):
        assert (repaired["label"], repaired["unknown"]) == ("idle", whole["unknown"])
    assert np.isfinite(next(admitted(models, dead).parts())[0]).all()
    assert np.isfinite(taught(models, dead).beta).all()


def test_clipping_and_gaps_show_in_the_status_and_while_recording(models, tmp_path):
    model, state = models["accel"], tmp_path / "state"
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
