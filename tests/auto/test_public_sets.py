"""The least accuracy that the default method must keep, by the rule of ``evaluate``."""

import json
from statistics import mean

import pytest

from tests.support.commands import run
from tests.support.needs import need_data

pytestmark = pytest.mark.slow
AXES = ("--channels", "ax,ay,az")


def accuracy(name, window, *options):
    data = need_data(f"recordings/{name}")
    scored = run("evaluate", data, "--window", window, *options, "--json").stdout
    return json.loads(scored)["accuracy"]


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
    assert accuracy(name, window, *channels) >= floor


@pytest.mark.timeout(900)
def test_two_sensors_reach_their_floor_and_keep_up_with_the_better_one():
    """Seeds alone move either score by up to five takes, so a tie is all that can be shown."""
    together, alone = (
        mean(accuracy("utd-depth-accel-paired", "take", *channels, "--seed", n) for n in range(3))
        for channels in ((), AXES)
    )
    assert together >= 0.97
    assert together >= alone - 2 / 224
