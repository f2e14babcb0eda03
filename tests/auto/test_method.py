import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import approx_fprime
from scipy.spatial.transform import Rotation

from edge.progress import silent
from edge.recordings import Recording
from edge.signals.signal import Signal
from export.datasets import Dataset
from export.demo.data import MOTION, THERMAL, training_recordings
from export.fitting.corpus import Corpus
from export.fitting.settings import Settings
from export.methods.auto.method import AutoMethod
from export.methods.auto.sensors import SensorFeatures
from export.methods.auto.variation import Variation
from export.methods.auto.weighting import HeldOutLoss, Scatter
from export.methods.folds import inner_folds
from export.training.job import prepare
from export.training.trainer import train_model
from tests.support.watch import watch_recordings

TWO_SECONDS = Settings(window=2.0)


def examples_of(recordings):
    return prepare(Dataset(recordings, [], []), TWO_SECONDS).examples


def trained_and_held_out(recordings, groups):
    training = [one for one in recordings if one.group not in groups]
    model = train_model(Dataset(training, [], []), TWO_SECONDS, score=False).model
    held_out = [one for one in recordings if one.group in groups]
    corpus = Corpus.of(held_out, model.manifest.contract, model.classes)
    return model, corpus.examples(corpus.windows())


def accuracy(model, examples, **changed):
    return np.mean(model.scores({**examples.inputs, **changed}).argmax(axis=1) == examples.labels)


def turned(recording):
    signal, turn = recording.signals["accel"], Rotation.random(random_state=int(recording.group))
    return replace(recording, signals={"accel": replace(signal, values=turn.apply(signal.values))})


@pytest.fixture(scope="module")
def motor():
    return trained_and_held_out(training_recordings(days=4, takes=2, seconds=3), {"day4"})


@pytest.fixture(scope="module")
def watch():
    return examples_of(watch_recordings())


def test_real_exercises_are_known_for_new_people_with_the_watch_tilted():
    model, examples = trained_and_held_out(watch_recordings(), {"01", "06"})
    tilt = Rotation.from_rotvec([9, -9, 9], degrees=True).as_matrix()
    assert accuracy(model, examples) >= 0.88
    assert accuracy(model, examples, accel=examples.inputs["accel"] @ tilt) >= 0.85


def test_exercises_are_known_when_everyone_wears_the_watch_differently():
    """The features about gravity must gain weight; how much is right shows in the accuracy."""
    model, examples = trained_and_held_out(list(map(turned, watch_recordings())), {"01", "06"})
    lines = model.manifest.training["details"]["feature weights"]
    assert sum(int(line.split("%")[0]) for line in lines if "gravity" in line) > 45
    assert accuracy(model, examples) >= 0.8


def test_a_simulated_motor_is_known_with_both_sensors_moved(motor):
    model, examples = motor
    accel = examples.inputs["accel"] @ Rotation.from_euler("x", 30, degrees=True).as_matrix()
    thermal = np.roll(examples.inputs["thermal"], (-3, 5), (2, 3))
    assert accuracy(model, examples, accel=accel, thermal=thermal) == 1


def resting(place, random):
    """Five degrees further over for each place."""
    angle = np.radians(5 * place)
    return "accel", MOTION, random.normal([np.sin(angle), 0, np.cos(angle)], 0.01, (100, 3))


def seated(place, random):
    """Four pixels further along for each place."""
    rows, columns = np.indices(THERMAL.shape).reshape(2, -1)
    warmth = 6 * np.exp(-((rows - 12) ** 2 + (columns - 10 - 4 * place) ** 2) / 3)
    return "thermal", THERMAL, random.normal(22 + warmth, 0.4, (32, len(warmth)))


@pytest.mark.parametrize("simulate", [resting, seated])
def test_classes_that_are_slight_tilts_or_near_places_are_told_apart(simulate):
    random, recordings = np.random.default_rng(0), []
    for place, day in np.ndindex(3, 4):
        sensor, layout, values = simulate(place, random)
        signal = Signal(layout, np.linspace(0, 4, len(values), endpoint=False), values)
        recordings.append(Recording({sensor: signal}, "simulated", str(place), str(day)))
    model, examples = trained_and_held_out(recordings, {"3"})
    assert model.manifest.training["details"]["tilt and position"] == "used"
    assert accuracy(model, examples) == 1


def test_a_model_of_two_sensors_is_under_8_mb(motor, tmp_path):
    motor[0].save(tmp_path / "motor.felm")
    assert (tmp_path / "motor.felm").stat().st_size < 8e6


def test_memory_does_not_grow_as_the_feature_matrix_would(watch):
    def peak(copies):
        examples = watch.subset(np.tile(np.arange(len(watch)), copies))
        tracemalloc.start()
        fitted = AutoMethod().fit(examples, 0, silent)
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most, len(examples) * fitted.features.centre.nbytes

    (small, small_matrix), (large, large_matrix) = peak(1), peak(6)
    assert large - small < 0.2 * (large_matrix - small_matrix)


def test_blind_rows_cannot_tell_labels_that_are_random(watch):
    examples = watch.subset(np.arange(0, len(watch), 30))
    examples = replace(examples, labels=np.random.default_rng(0).integers(2, size=len(examples)))
    fitted = AutoMethod().fit(examples, 0, silent)
    held = inner_folds(examples.labels, examples.groups) == 0

    def agreement(directions):
        features = fitted.features.sensors.transform(examples.inputs) - fitted.features.centre
        discriminant = features[held] @ directions[:, 1 - len(examples.classes)]
        return np.corrcoef(discriminant, examples.labels[held])[0, 1]

    directions = fitted.features.directions
    assert abs(agreement(directions.blind[0])) < 0.3 < 0.5 < agreement(directions.full)


def test_the_weights_follow_the_true_gradient(watch):
    examples, random = watch.subset(np.arange(0, len(watch), 20)), np.random.RandomState(0)
    sensors = SensorFeatures.fit(examples, random)
    scales = Variation.measure(sensors, examples, random).steady_scales()
    scatter = Scatter.gather(sensors, scales, examples, random, silent)
    columns = len(scatter.centre)
    loss = HeldOutLoss(scatter, np.arange(columns) * 3 // columns, np.full(columns, 0.05))
    point = np.array([0.3, -0.2, 0.1, 0.4, -0.5])
    slopes = approx_fprime(point, lambda x: loss(x)[0], 3e-3)
    np.testing.assert_allclose(loss(point)[1], slopes, atol=0.1, rtol=0.02)
