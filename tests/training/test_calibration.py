"""Lesson weights, the confidence and the unknown flag."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.special import softmax

import fieldelm
from edge.model.features import lesson_weights
from edge.model.novelty import Embedding, Novelty
from edge.signals.grid import Place
from export.fitting.calibration import sharpness
from tests.support.tones import RATE_HZ, saved, take, takes, tone


def trained(recordings):
    samples = [one.signals["accel"].values for one in recordings]
    labels, groups = [one.label for one in recordings], [one.group for one in recordings]
    options = {"rate": RATE_HZ, "unit": "g", "window": 1.0, "options": {"hidden": 256}}
    return fieldelm.train(samples, labels, groups=groups, score=False, **options)


@pytest.fixture(scope="module")
def model():
    return trained(takes(groups="abcde", seconds=12))


def windows(model, signals):
    results = model.stream().feed({"accel": signals["accel"].values})
    return [result for result in results if result.type == "window"]


def unknown(model, signals):
    return np.mean([window.unknown for window in windows(model, signals)])


def confidence(model, signals):
    return np.mean([window.confidence for window in windows(model, signals)])


def test_a_stretch_weighs_as_the_windows_that_cover_it_up_to_a_limit(model):
    def total(*lengths, label="mid"):
        places = [Place(0, 1, index == 0) for length in lengths for index in range(length)]
        return lesson_weights(places, label, model.manifest).sum()

    one = total(1)
    assert [total(5), total(1, 1, 1), total(5, 9), total(400)] == pytest.approx(
        [2 * one, 3 * one, 5 * one, 10 * one]
    )
    assert total(1, label="new") == pytest.approx(10 * one, rel=0.01)


def test_an_untaught_class_is_unknown_until_three_seconds_teach_it(run, model, tmp_path):
    new = tone("shrill", "dee")
    assert unknown(model, new) > 0.9
    assert np.mean([unknown(model, tone(kind, "dee")) for kind in model.classes]) < 0.15

    model.save(path := tmp_path / "model.felm")
    device = fieldelm.connect(state := tmp_path / "state")
    device.push(path)
    shown = saved(tmp_path / "shown", [take("shrill", "eve", seconds=3)])
    run("teach", "shrill", "--new", "--recording", next(shown.glob("*/*.csv")), "--state", state)
    device.pull(tmp_path)
    taught = fieldelm.load(path)
    assert unknown(taught, new) < 0.1
    for kind in taught.classes:
        assert {window.label for window in windows(taught, tone(kind, "dee"))} == {kind}


def test_after_training_on_one_person_the_next_is_known_and_noise_is_not():
    model = trained(takes(groups=["ann"], seconds=20))
    assert np.mean([unknown(model, tone(kind, "bo")) for kind in model.classes]) < 0.2
    signal = tone("mid")["accel"]
    noise = np.random.default_rng(0).normal([0, 0, 1], 0.5, signal.values.shape)
    assert unknown(model, {"accel": replace(signal, values=noise)}) > 0.9


def test_classes_that_cannot_be_told_apart_get_an_even_confidence(model):
    twins = trained([take(label, f"{group}{label}", "mid") for label in "xy" for group in "abcdef"])
    new = tone("mid", "new")
    assert confidence(twins, new) < 0.7
    assert confidence(model, new) > 0.95


def test_the_sharpness_is_that_which_drew_the_labels():
    random = np.random.default_rng(0)
    scores = random.normal(0, 0.3, (20_000, 4))
    labels = random.multinomial(1, softmax(6 * scores, axis=1)).argmax(axis=1)
    assert sharpness(scores, labels) == pytest.approx(6, rel=0.05)


def test_distances_worked_by_hand():
    plain = Embedding(np.eye(2, dtype=np.float32), np.zeros(2, np.float32))
    references = plain.points(np.float32([[1, 0], [0, 1]]))
    novelty = Novelty(plain, references, np.array([0, 1]), limits=np.array([0.5, 2.0]))
    rows = np.float32([[1, 0], [0, -1], [np.e**0.4, 0]])
    assert novelty.of(rows) == pytest.approx([0, 1, 0.2], abs=1e-3)
