"""The least accuracy that the default method must keep, by the rule of ``evaluate``."""

from statistics import mean

import pytest

from export.datasets import load_dataset
from export.fitting.settings import Settings
from export.training.trainer import evaluate_settings
from tests.support.needs import need_data

pytestmark = pytest.mark.slow
AXES = ("ax", "ay", "az")


def load(name, channels=()):
    return load_dataset([need_data(f"recordings/{name}")], channels=channels)


def accuracy(dataset, **settings):
    return evaluate_settings(dataset, Settings(**settings))[0].answers.accuracy


@pytest.mark.parametrize(
    ("name", "window", "channels", "floor"),
    [
        ("borealtc", 2.0, (), 0.80),
        ("cwru-bearings", 0.1, (), 0.99),
        ("femto-run-to-failure", "take", (), 0.5),
        ("amg8833-hand-signs", "take", (), 0.88),
        ("shoulder-watch", 2.0, AXES, 0.875),
        ("mlx90640-hand-signs", "take", (), 0.965),
        ("nagoya-actions-16x16", "take", (), 0.96),
    ],
)
def test_one_sensor_reaches_its_floor(name, window, channels, floor):
    assert accuracy(load(name, channels), window=window, channels=channels) >= floor


@pytest.mark.timeout(900)
def test_two_sensors_reach_their_floor_and_keep_up_with_the_better_one():
    """Seeds alone move either score by up to five takes, so a tie is all that can be shown."""
    paired = load("utd-depth-accel-paired")
    together, alone = (
        mean(accuracy(paired, window="take", channels=channels, seed=seed) for seed in range(3))
        for channels in ((), AXES)
    )
    assert together >= 0.97
    assert together >= alone - 2 / 224
