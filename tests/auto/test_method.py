"""What the default method knows of groups that it has not seen."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import fieldelm
from export.demo.data import FRAME, FRAME_HZ, MOTION_HZ, training_recordings
from tests.support.watch import RATE_HZ, watch_recordings


def trained_and_held_out(takes, held_out, rate, **settings):
    """From (samples by sensor, label, group): a model, and the other groups' 2 s windows."""
    samples, labels, groups = zip(*(x for x in takes if x[2] not in held_out), strict=True)
    data = {name: [one[name] for one in samples] for name in rate}
    settings |= {"groups": groups, "rate": rate, "window": 2, "score": False}
    model = fieldelm.train(data, labels, **settings)
    windows, truth = {name: [] for name in rate}, []
    for one, label, _ in (x for x in takes if x[2] in held_out):
        for name, values in one.items():
            length, wanted = round(2 * rate[name]), model.window_shapes[name][0]
            rows = np.linspace(0, length - 1, wanted).round().astype(int)
            starts = range(0, len(values) - length + 1, length)
            windows[name] += [values[start + rows] for start in starts]
        truth += [label] * len(starts)
    return model, {name: np.array(own) for name, own in windows.items()}, truth


def accuracy(model, windows, truth):
    return np.mean(model.predict(windows) == truth)


def exercises(turn_of=lambda person: Rotation.identity()):
    takes = [
        ({"accel": turn_of(int(x.group)).apply(x.signals["accel"].values)}, x.label, x.group)
        for x in watch_recordings()
    ]
    return trained_and_held_out(takes, {"01", "06"}, {"accel": RATE_HZ}, unit="g")


def details(model):
    return model.manifest.training["details"]


@pytest.fixture(scope="module")
def motor():
    takes = []
    for one in training_recordings(days=4, takes=2, seconds=3):
        accel, pixels = (one.signals[name].values for name in ("accel", "thermal"))
        takes.append(
            ({"accel": accel, "thermal": pixels.reshape(-1, *FRAME)}, one.label, one.group)
        )
    return trained_and_held_out(takes, {"day4"}, {"accel": MOTION_HZ, "thermal": FRAME_HZ})


def test_real_exercises_are_known_for_new_people_with_the_watch_tilted():
    model, windows, truth = exercises()
    tilt = Rotation.from_rotvec([9, -9, 9], degrees=True).as_matrix()
    assert accuracy(model, windows, truth) >= 0.88
    assert accuracy(model, {"accel": windows["accel"] @ tilt}, truth) >= 0.85


def test_exercises_are_known_when_everyone_wears_the_watch_differently():
    """The features about gravity must gain weight; how much is right shows in the accuracy."""
    model, windows, truth = exercises(lambda person: Rotation.random(random_state=person))
    lines = details(model)["feature weights"]
    assert sum(int(line.split("%")[0]) for line in lines if "gravity" in line) > 45
    assert accuracy(model, windows, truth) >= 0.8


def test_a_simulated_motor_is_known_with_both_sensors_moved(motor):
    model, windows, truth = motor
    accel = windows["accel"] @ Rotation.from_euler("x", 30, degrees=True).as_matrix()
    thermal = np.roll(windows["thermal"], (-3, 5), (2, 3))
    assert accuracy(model, {"accel": accel, "thermal": thermal}, truth) == 1


def test_a_model_of_two_sensors_is_under_8_mb(motor, tmp_path):
    motor[0].save(tmp_path / "motor.felm")
    assert (tmp_path / "motor.felm").stat().st_size < 8e6


def resting(place, random):
    """Five degrees further over for each place."""
    angle = np.radians(5 * place)
    return {"accel": random.normal([np.sin(angle), 0, np.cos(angle)], 0.01, (100, 3))}


def seated(place, random):
    """Four pixels further along for each place."""
    rows, columns = np.indices(FRAME)
    warmth = 6 * np.exp(-((rows - 12) ** 2 + (columns - 10 - 4 * place) ** 2) / 3)
    return {"thermal": random.normal(22 + warmth, 0.4, (32, *FRAME))}


@pytest.mark.parametrize(("simulate", "rate"), [(resting, {"accel": 25}), (seated, {"thermal": 8})])
def test_classes_that_are_slight_tilts_or_near_places_are_told_apart(simulate, rate):
    random = np.random.default_rng(0)
    takes = [(simulate(place, random), str(place), day) for place, day in np.ndindex(3, 4)]
    model, windows, truth = trained_and_held_out(takes, {3}, rate)
    assert details(model)["tilt and position"] == "used"
    assert accuracy(model, windows, truth) == 1


@pytest.mark.parametrize("knocks_tell", [True, False])
def test_the_envelope_counts_only_if_it_tells_the_classes_of_another_machine(knocks_tell):
    """Either the pace of the knocks is the class, or it is the machine's own and misleads."""
    random, times, takes = np.random.default_rng(0), np.arange(6000) / 300, []
    for machine, label in np.ndindex(3, 2):
        pace_hz = (5, 13)[label if knocks_tell else (label + machine) % 2]
        knocks = 1 + np.sin(2 * np.pi * pace_hz * times)
        takes.append(({"accel": knocks * random.normal(size=len(times))}, str(label), machine))
    model, *_ = trained_and_held_out(takes, (), {"accel": 300}, options={"hidden": 64})
    assert any("envelope" in line for line in details(model)["feature weights"]) == knocks_tell
