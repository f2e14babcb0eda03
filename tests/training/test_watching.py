"""A model that is trained on healthy running alone."""

import json
from dataclasses import replace

import numpy as np
import onnxruntime
import pytest
from scipy.signal import welch

import fieldelm
from edge.recordings import Recording
from edge.signals.signal import Signal
from firmware_bridge.layout import Layout
from tests.support.cli import fieldelm_json
from tests.support.machine import Machine, signals_of
from tests.support.models import take as motor
from tests.support.models import training_data
from tests.support.released import program_in, unpack_released
from tests.support.tones import RATE_HZ, SMALL, saved, take, tone

pytestmark = pytest.mark.filterwarnings("ignore:The limit rests")


def watcher(folder, recordings, **settings):
    healthy = [replace(one, label="healthy") for one in recordings]
    return fieldelm.train(saved(folder, healthy), score=False, **settings)


@pytest.fixture(scope="module")
def two_speeds(tmp_path_factory):
    takes = [take(kind, group, seconds=20) for kind in ("slow", "mid") for group in "abc"]
    return watcher(tmp_path_factory.mktemp("speeds"), takes)


def results(model, signals, kind):
    stream = model.stream()
    lines = stream.feed({name: signal.values for name, signal in signals.items()}) + stream.close()
    return [line for line in lines if line.type == kind]


def score(model, signals):
    return np.median([window.anomaly for window in results(model, signals, "window")])


def louder(signals, gain):
    signal = signals["accel"]
    mean = signal.values.mean(axis=0)
    return {"accel": replace(signal, values=mean + gain * (signal.values - mean))}


@pytest.mark.parametrize("kind", ["slow", "mid"])
def test_each_normal_speed_is_quiet_and_the_score_grows_with_severity(two_speeds, kind):
    later = tone(kind, "new", 20)
    scores = [score(two_speeds, louder(later, gain)) for gain in (1, 1.5, 2, 3, 10, 30)]
    assert scores == sorted(set(scores))
    assert scores[0] < 1 < scores[2]
    assert not results(two_speeds, later, "alarm")


def test_an_alarm_starts_ends_and_says_what_changed_and_a_knock_gives_none(two_speeds):
    signal = tone("mid", "new", 60)["accel"]
    signal.values[5 * RATE_HZ] += 3
    fault = slice(20 * RATE_HZ, 40 * RATE_HZ)
    signal.values[fault, 2] += 0.5 * np.sin(2 * np.pi * 18 * signal.times[fault])
    start, end = results(two_speeds, {"accel": signal}, "alarm")
    assert (start.start, end.end) == pytest.approx((20, 40), abs=2.1)
    assert (end.reason, end.peak > 2) == ("normal", True)
    low, high = (float(word) for word in end.change.split()[1:4:2])
    assert (end.change[:3], "Hz, up" in end.change, low <= 19, high >= 17) == ("az,", *[True] * 3)


def test_the_decibels_are_those_of_an_independent_spectrum(two_speeds):
    normal, random = two_speeds.learner.snapshot().normal, np.random.default_rng(0)
    quiet = tone("mid", "new", 2)["accel"].values
    loud = quiet + random.normal(0, 1, quiet.shape)
    levels = normal.levels({"accel": np.array([quiet, loud], np.float32)})
    names = [level.name for level in normal.spec.levels]
    at = names.index("ax, RMS")
    power = [welch(x[:, 0], window="boxcar", nperseg=len(x))[1].sum() for x in (quiet, loud)]
    change = (levels[1, at] - levels[0, at]) * normal.spec.levels[at].step
    assert change == pytest.approx(10 * np.log10(power[1] / power[0]), abs=0.2)


def test_a_dead_sensor_is_an_outage_and_never_healthy(two_speeds):
    signal = tone("mid", "new", 20)["accel"]
    signal.values[8 * RATE_HZ :] = signal.values[0]
    last = results(two_speeds, {"accel": signal}, "window")[-1]
    assert (last.anomaly, last.unknown, last.faults) == (None, True, ["frozen"])
    assert [x.cause for x in results(two_speeds, {"accel": signal}, "outage")] == ["frozen"] * 2


def test_a_load_is_taught_as_normal_and_a_fault_by_name(run, run_json, two_speeds, tmp_path):
    def teach(label, signals, *options):
        folder = saved(tmp_path / label, [Recording(signals, label, label, "new")])
        lesson = next(folder.rglob("*.csv"))
        return run_json("teach", label, "--recording", lesson, *options, *state)["id"]

    def pulled(name):
        run("pull", "--out", tmp_path / name, *state)
        return fieldelm.load(next((tmp_path / name).glob("*.felm")))

    load, fault = tone("fast", "new", 20), louder(tone("shrill", "new", 20), 2)
    state = "--state", tmp_path / "state"
    two_speeds.save(tmp_path / "model.felm")
    run("push", tmp_path / "model.felm", *state)
    assert score(two_speeds, load) > 1
    quieted = teach("healthy", tone("fast", "new", 5))
    teach("crack", louder(tone("shrill", "new", 5), 2), "--new")
    assert not results(taught := pulled("taught"), load, "alarm")
    assert [x.label for x in results(taught, fault, "alarm")] == ["crack"] * 2
    run("undo", quieted, *state)
    assert score(pulled("undone"), load) == score(two_speeds, load)


def test_frames_and_slow_channels_are_watched_too(tmp_path):
    takes = [x for x in training_data(("thermal",)) if x.label == "running"]
    model = watcher(tmp_path / "frames", takes, window=1)
    assert score(model, motor("running", 8, sensors=["thermal"])) < 1
    hot = results(model, motor("bad_bearing", 8, sensors=["thermal"]), "alarm")[0]
    assert hot.change.startswith("hottest pixel up")
    assert hot.change.endswith("°C")

    def pump(seed, flow):
        values = np.random.default_rng(seed).normal([flow, 60], [0.3, 0.5], (400, 2))
        return {"pump": Signal(Layout(("flow", "heat")), np.arange(400.0), values)}

    model = watcher(tmp_path / "pump", [Recording(pump(0, 32), "run", "x", "run")])
    assert not results(model, pump(1, 32), "alarm")
    assert results(model, pump(1, 29), "alarm")[0].change.startswith("flow down")


def test_the_export_gives_the_anomaly_with_the_lessons(two_speeds, tmp_path):
    two_speeds.save(tmp_path / "copy.felm")
    model = fieldelm.load(tmp_path / "copy.felm")
    model.learn({"accel": tone("fast")["accel"].values.reshape(3, -1, 3)}, ["healthy"] * 3)
    kinds = ("slow", "mid", "fast", "shrill")
    windows = np.array([tone(kind, "new", 2)["accel"].values for kind in kinds], np.float32)
    session = onnxruntime.InferenceSession(fieldelm.to_onnx(model).SerializeToString())
    assert [output.name for output in session.get_outputs()] == ["scores", "hidden", "anomaly"]
    expected = [window.anomaly for window in model.classify({"accel": windows})]
    assert session.run(["anomaly"], {"accel": windows})[0] == pytest.approx(expected, rel=0.01)


def test_train_says_how_little_one_recording_proves_and_evaluate_scores_alarms(
    run, run_json, tmp_path, out
):
    done = run("train", saved(tmp_path / "a", [take("mid", seconds=30)]), "--out", out, *SMALL)
    assert "rests on 30 s of normal running, which proves little" in done.stderr
    assert "Accuracy" not in done.stdout
    later = saved(
        tmp_path / "b", [take("mid", "bo", seconds=18), take("fast"), take("slow", "ann", "mid")]
    )
    scored = run_json("evaluate", later, "--model", out, "--report", tmp_path / "r.html")["anomaly"]
    expected = {"faults": 2, "misses": 1, "false_alarms": 0, "normal_seconds": 18}
    assert {key: scored[key] for key in expected} == expected
    assert 'id="alarms"' in (tmp_path / "r.html").read_text()
    eager = run(
        "predict",
        out,
        next(later.glob("mid/*.csv")),
        "--alarms",
        "--alarm-sensitivity",
        20,
        "--json",
    )
    assert "alarm" in {json.loads(line)["type"] for line in eager.stdout.splitlines()}


@pytest.mark.slow
def test_a_released_watcher_still_alarms_and_is_graded(tmp_path):
    old, model = program_in(unpack_released(tmp_path / "released")), tmp_path / "old.felm"
    data = saved(tmp_path / "data", [Recording(signals_of(["accel"], 40), "a", "healthy", "day")])
    fieldelm_json("train", data, "--out", model, "--option", "hidden=32", program=old)
    machine = Machine(fieldelm.load(model)).run(20).run(15, axes=(2, 0, 1)).run(15)
    assert machine.of_type("outage", "cause") == [("moved",)] * 2
    machine.run(10, gain=2).run(10, gain=20).run(15)
    assert machine.of_type("alarm", "level") == [("warning",), ("danger",), ("danger",)]
    assert machine.engine.latest.slow_anomaly is None
