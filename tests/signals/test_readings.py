"""Velocity and the crest factor, against what calculus says of known tones."""

import numpy as np
import pytest

from edge.signals.windows import cut
from tests.support.signals import contract_of, motion

G = 9.80665


def readings(values, rate_hz, seconds, unit="g"):
    signals = {"accel": motion(values, rate_hz, unit=unit)}
    return cut(signals, contract_of(signals, seconds=seconds, hop_s=seconds)).readings


def tones(rate_hz, *pitches_hz):
    """Four seconds of gravity, with a tone of 0.2 g on each of the first axes."""
    times, values = np.arange(4 * rate_hz) / rate_hz, np.tile([0.0, 0, 1], (4 * rate_hz, 1))
    for axis, hz in enumerate(pitches_hz):
        values[:, axis] += 0.2 * np.sin(2 * np.pi * hz * times + axis + 1)
    return values


@pytest.mark.parametrize(
    ("rate_hz", "seconds", "pitches_hz"),
    [
        (100, 2, [10.3]),
        (100, 1, [24.6, 45]),
        (3200, 0.5, [12.5, 159.2, 990]),
        (20_000, 0.25, [16.7]),
        (20_000, 0.25, [1000]),
        (20_000, 0.0625, [35, 50]),
    ],
)
@pytest.mark.parametrize(("unit", "scale"), [("g", 1), ("m/s2", G)])
def test_the_velocity_of_tones_is_within_5_percent(rate_hz, seconds, pitches_hz, unit, scale):
    expected = np.linalg.norm([0.2 * G / (2 * np.pi * hz) / np.sqrt(2) for hz in pitches_hz])
    for each in readings(scale * tones(rate_hz, *pitches_hz), rate_hz, seconds, unit):
        assert each.velocity == pytest.approx(1000 * expected, rel=0.05)


def test_what_lies_outside_the_band_does_not_count_and_no_unit_gives_no_velocity():
    assert readings(tones(8000, 3, 2500), 8000, 2)[0].velocity < 0.05
    plain = readings(tones(100, 23), 100, 2, "unspecified")[0]
    assert (plain.velocity, plain.crest) == (None, pytest.approx(np.sqrt(2), abs=0.02))
