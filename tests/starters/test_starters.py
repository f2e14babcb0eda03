"""Starter models: which sensors they read, and teaching a device that has no model."""

import numpy as np
import onnx
import onnxruntime
import pytest

from edge.model.archive import pack_model
from edge.model.lesson import Lesson
from edge.signals.signal import Signal
from edge.starters.joining import starter_for
from edge.starters.parts import read_parts
from export.starters.building import build_part, kinds
from fieldelm import FieldelmError, Model
from firmware_bridge.layout import MOTION_CHANNELS, Layout, pixel_names
from tests.support.cli import fieldelm, fieldelm_json
from tests.support.exactness import assert_exact
from tests.support.models import saved_model, saved_take, take

AXES = Layout(("ax", "ay", "az"), unit="g")
THERMOMETER = Layout(("temperature",), unit="degC")
CONDITIONS = ("idle", "running", "unbalanced")


def noise(layout, rate_hz, seconds=3):
    count = max(1, round(rate_hz * seconds))
    values = np.random.default_rng(0).normal(0.5, 0.05, (count, len(layout.channels)))
    return Signal(layout, np.arange(count) / (rate_hz or 1), values)


def frames(rows, columns):
    return Layout(pixel_names(rows * columns), (rows, columns), "degC")


def taught(lessons):
    starter = starter_for(lessons[0][1])
    return Model(starter.with_lessons([Lesson.of(*lesson) for lesson in lessons]))


def windows(model, signals):
    stream = model.stream(unit={name: x.layout.unit for name, x in signals.items()})
    lines = [
        y for name, x in signals.items() for y in stream.feed({name: x.values}, {name: x.times})
    ]
    return [line for line in lines if line.type == "window"]


@pytest.mark.parametrize(
    "signals",
    [
        {"accel": noise(AXES, 104)},
        {"left-wrist": noise(Layout(MOTION_CHANNELS), 52), "right": noise(AXES, 26)},
        {"accel": noise(AXES, 3330), "temperature": noise(THERMOMETER, 1)},
        {"probe": noise(Layout(("volts",)), 26_700, 1)},
        {"accel": noise(AXES, 400), "thermal": noise(frames(24, 32), 4)},
        {"thermal": noise(frames(8, 8), 10)},
        {"thermal": noise(frames(60, 80), 0)},
        {"temperature": noise(THERMOMETER, 0.2, 60)},
    ],
    ids=lambda signals: "+".join(f"{name}@{x.rate_hz or 0:.0f}" for name, x in signals.items()),
)
def test_a_starter_is_plain_onnx_and_learns_its_sensors(signals):
    file = starter_for(signals)
    for graph in file.graphs:
        onnx.checker.check_model(graph, full_check=True)
        inputs = onnxruntime.InferenceSession(graph).get_inputs()
        assert {each.name for each in inputs} == signals.keys()
    names = [level.name for level in file.manifest.anomaly.levels]
    assert len(set(names)) == len(names)
    answers = windows(Model(file.with_lessons([Lesson.of("hum", signals)])), signals)
    assert {(line.label, line.unknown) for line in answers} == {("hum", False)}


def test_like_sensors_get_the_same_file():
    first, second = (starter_for(take(label)) for label in ("idle", "unbalanced"))
    assert pack_model(first) == pack_model(second)


@pytest.mark.parametrize(
    ("signal", "advice"),
    [
        (noise(AXES, 10), "from 25 Hz up"),
        (noise(Layout(("a", "b", "c", "d")), 100), "channels="),
        (noise(frames(5, 7), 10), "8x8"),
    ],
)
def test_a_sensor_that_fits_none_is_told_what_to_do(signal, advice):
    with pytest.raises(FieldelmError, match=f"reads odd.*{advice}.*'train' and 'push'"):
        starter_for({"odd": signal})
    beside = starter_for({"odd": signal, "accel": noise(AXES, 100)}).manifest
    assert [spec.name for spec in beside.contract.sensors] == ["accel"]


@pytest.mark.parametrize(
    ("one_g", "one_radian", "unit"),
    [
        (9.81, 1, "m/s2"),
        (9.81, 1, "unspecified"),
        (1, 57.3, "unspecified"),
        (16384, 7500, "counts"),
    ],
)
def test_motion_in_any_unit_is_learned_alike(one_g, one_radian, unit):
    def answers(one_g, one_radian, **units):
        def signals(label, seed):
            motion = take(label, 4, seed)["accel"]
            turning = 3 * (motion.values - motion.values.mean(axis=0))
            values = np.hstack([one_g * motion.values, one_radian * turning])
            return {"accel": Signal(Layout(MOTION_CHANNELS, **units), motion.times, values)}

        model = taught([(label, signals(label, 1)) for label in CONDITIONS])
        return [windows(model, signals(label, 2))[-1] for label in CONDITIONS]

    guessed = answers(one_g, one_radian, unit=unit)
    stated = answers(1, 1, unit="g", gyro_unit="rad/s")
    assert tuple(line.label for line in guessed) == CONDITIONS
    assert [x.novelty for x in guessed] == pytest.approx([x.novelty for x in stated], rel=0.2)


def test_confidence_and_unknown_follow_from_the_lessons():
    lessons = [(label, take(label, 6, seed)) for label in CONDITIONS for seed in (1, 2)]
    model = taught(lessons)
    assert min(line.confidence for line in windows(model, take("running"))) > 0.9
    assert all(line.unknown for line in windows(model, take("bad_bearing")))
    confused = taught([*lessons, *(("spinning", take("running", 6, seed)) for seed in (1, 2))])
    assert max(line.confidence for line in windows(confused, take("running"))) < 0.55
    samples = [(label, signals["accel"].values) for label, signals in lessons]
    assert_exact(model.classes, model.beta, pack_model(starter_for(lessons[0][1])), samples)


def test_a_device_is_taught_from_nothing_and_keeps_it_through_a_push(tmp_path):
    state = ["--state", tmp_path / "state"]
    (tmp_path / "state").mkdir()

    def teach(label, seconds=4, **expected):
        recording = saved_take(tmp_path / "takes", label, seconds)
        return fieldelm_json("teach", label, "--new", "--recording", recording, *state, **expected)

    short = saved_take(tmp_path / "short", "idle", 1)
    refused = fieldelm("teach", "idle", "--new", "--recording", short, *state, exit_code=1)
    assert "at least 2 s" in refused.stderr
    assert fieldelm_json("status", *state)["model"] is None
    assert fieldelm_json("undo", teach("idle")["id"], *state)["model"] is None
    teach("running")
    assert teach("bad_bearing")["classes"] == ["running", "bad_bearing"]
    pushed = fieldelm_json("push", saved_model(tmp_path), *state)
    assert (pushed["lessons_carried"], pushed["classes"][-1]) == (2, "bad_bearing")


def test_the_shipped_parts_are_what_the_code_builds():
    """If this fails, run: python -m export.starters"""
    shipped = {(part.spec, part.window): part for part in read_parts()}
    assert list(shipped) == list(kinds())
    for spec, window in shipped:
        if (spec.rate_hz, len(spec.channels)) in {(50, 6), (3200, 1), (None, 1), (None, 64)}:
            old, new = shipped[spec, window], build_part(spec, window)
            assert (old.levels, old.width) == (new.levels, new.width)
            _assert_alike(old.features, new.features)
            _assert_alike(old.meter, new.meter)


def _assert_alike(*graphs):
    """Machines round differently, so the constants need only be close."""
    old, new = map(onnx.GraphProto.FromString, graphs)
    assert old.node == new.node
    for pair in zip(old.initializer, new.initializer, strict=True):
        first, second = map(onnx.numpy_helper.to_array, pair)
        assert np.linalg.norm(first - second) <= 0.02 * np.linalg.norm(first)
