"""A model knows its input: what can be converted or repaired is, and the rest is refused."""

import numpy as np
import pytest

from edge.contract import ContractError
from edge.signals.conform import require_numbers
from edge.signals.windows import cut
from fieldelm import FieldelmError
from firmware_bridge.layout import MOTION_CHANNELS
from tests.support.signals import contract_of, frames, motion, room, swinging

SWING = swinging(seconds=1)
IN_SI = contract_of({"accel": motion(SWING, unit="m/s2")}, min_rate_hz=45.0)
IN_CELSIUS = contract_of({"thermal": frames(room())})


def window(signals, contract):
    return next(iter(cut(signals, contract).inputs.values()))[0]


@pytest.mark.parametrize(("unit", "in_si"), [("g", 9.80665), ("mg", 0.00980665), ("m/s2", 1)])
def test_a_declared_unit_is_converted(unit, in_si):
    converted = window({"accel": motion(SWING / in_si, unit=unit)}, IN_SI)
    np.testing.assert_allclose(converted, SWING, rtol=1e-6)


def test_channels_are_picked_by_name_and_the_gyroscope_has_its_own_unit():
    values = np.hstack([SWING, np.full((100, 3), np.pi)])
    trained = motion(values, channels=MOTION_CHANNELS, unit="m/s2", gyro_unit="rad/s")
    sent = np.hstack([np.full((100, 4), 180), SWING[:, ::-1]])
    names = ("temp", "gz", "gy", "gx", "az", "ay", "ax")
    signal = motion(sent, channels=names, unit="m/s2", gyro_unit="deg/s")
    converted = window({"imu": signal}, contract_of({"accel": trained}))
    np.testing.assert_allclose(converted, values, rtol=1e-6)


def test_a_thermometer_beside_the_axes_is_not_converted_with_them():
    names, warmth = ("ax", "ay", "az", "temp"), np.full(100, 25.0)
    trained = motion(np.column_stack([SWING, warmth]), channels=names, unit="m/s2")
    sent = motion(np.column_stack([SWING / 9.80665, warmth]), channels=names, unit="g")
    converted = window({"accel": sent}, contract_of({"accel": trained}))
    np.testing.assert_allclose(converted, trained.values, rtol=1e-6)


@pytest.mark.parametrize(("unit", "scale", "offset"), [("degF", 1.8, 32), ("K", 1, 273.15)])
def test_temperatures_are_converted(unit, scale, offset):
    converted = window({"thermal": frames(room(8) * scale + offset, unit=unit)}, IN_CELSIUS)
    np.testing.assert_allclose(converted.reshape(8, -1), room(8), rtol=1e-6)


def test_an_unspecified_unit_is_never_converted_or_range_checked():
    depths = {"thermal": frames(room(8) * 100, unit="unspecified")}
    windows = cut(depths, contract_of(depths))
    np.testing.assert_allclose(windows.inputs["thermal"].reshape(8, -1), room(8) * 100, rtol=1e-6)
    assert windows.faults == [[]]


@pytest.mark.parametrize(
    ("signals", "contract", "message"),
    [
        ({"accel": motion(SWING, unit="counts")}, IN_SI, "counts, which cannot be converted"),
        ({"accel": motion(SWING, rate_hz=25)}, IN_SI, "runs at 25 Hz.*at least 45 Hz"),
        ({"accel": motion(SWING[:, :2], channels=("ax", "ay"))}, IN_SI, "2 channels.*needs 3"),
        ({"thermal": frames(room())}, IN_SI, "needs the sensor accel"),
        ({"a": motion(SWING), "b": motion(SWING)}, IN_SI, "needs the sensor accel"),
        ({"thermal": frames(room(8, (8, 8)), (8, 8))}, IN_CELSIUS, "8x8.*needs.*24x32"),
        ({"thermal": frames(room(), (32, 24))}, IN_CELSIUS, "32x24.*needs.*24x32"),
    ],
)
def test_what_cannot_be_made_to_fit_is_refused(signals, contract, message):
    with pytest.raises(ContractError, match=message):
        cut(signals, contract)


@pytest.mark.parametrize("dead", [np.nan, np.inf, -99.0, 506.75])
@pytest.mark.parametrize(("pixel", "neighbours"), [(22, [21, 23, 54]), (0, [1, 32])])
def test_a_dead_pixel_is_filled_from_its_neighbours(dead, pixel, neighbours):
    sent, expected = room(8), room(8)
    sent[:, pixel], expected[:, pixel] = dead, expected[:, neighbours].mean(axis=1)
    windows = cut({"thermal": frames(sent)}, IN_CELSIUS)
    np.testing.assert_allclose(windows.inputs["thermal"].reshape(8, -1), expected, rtol=1e-6)
    [[fault]] = windows.faults
    assert (fault.kind, fault.spoils) == (
        "out of range" if dead == 506.75 else "dead pixels",
        False,
    )


def test_a_file_with_a_dead_pixel_can_be_trained_on_but_not_one_with_many():
    sent = room(8)
    sent[:, 22] = np.nan
    require_numbers({"thermal": frames(sent)}, IN_CELSIUS, "a.csv")
    sent[:, :100] = np.nan
    with pytest.raises(FieldelmError, match="too many NaN or dead pixels"):
        require_numbers({"thermal": frames(sent)}, IN_CELSIUS, "a.csv")


def test_frost_is_a_temperature():
    windows = cut({"thermal": frames(room(8) - 26.25)}, IN_CELSIUS)
    assert windows.inputs["thermal"].min() < -5.25
    assert windows.faults == [[]]


@pytest.mark.parametrize("spoilt", [np.nan, np.indices((24, 32)).sum(axis=0).ravel() % 2])
def test_an_unread_or_half_read_frame_is_skipped(spoilt):
    sent = room(8)
    sent[0] *= spoilt
    windows = cut({"thermal": frames(sent)}, IN_CELSIUS)
    assert np.abs(windows.inputs["thermal"].reshape(8, -1) - room(8)).max() < 2
    assert not any(fault.spoils for fault in windows.faults[0])


def test_a_missing_value_in_a_file_is_placed():
    values = SWING.copy()
    values[41, 1] = np.nan
    with pytest.raises(FieldelmError, match=r"a\.csv: accel has NaN .* sample 42 \(time 0\.41 s"):
        require_numbers({"accel": motion(values)}, IN_SI, "a.csv")
