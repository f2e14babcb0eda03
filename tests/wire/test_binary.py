from dataclasses import replace

import numpy as np
import pytest

from firmware_bridge.errors import FieldelmError, UsageError
from firmware_bridge.wire.formats import FORMATS
from tests.support.wires import ACCEL, CAMERA, IMU, decode, lost, rows, some_values, speak

ACCELERATION = bytes.fromhex("55 51 00 04 00 FE 00 08 E9 09 A2")
ROTATION = bytes.fromhex("55 52 66 06 00 00 5C FF E9 09 60")
BLE = bytes.fromhex("55 61 00 04 00 FE 00 08 66 06 00 00 5C FF 00 20 00 F0 00 40")
MOTION = pytest.approx([0.5, -0.25, 1, 99.976, 0, -10.010], abs=1e-3)
FRAME = bytes.fromhex("5A 5A 02 06 6E 0E F3 FD" + "C4 09" * 766 + "B8 0B ED B0")
PIXELS = [36.94, -5.25] + [25.0] * 766


def test_witmotion_scales_and_units():
    (run,) = decode("witmotion", (ACCELERATION + ROTATION) * 2)
    assert run.values.tolist() == [MOTION] * 2
    assert run.layout == replace(IMU, unit="g", gyro_unit="deg/s")


def test_witmotion_with_acceleration_alone_and_a_false_header_inside():
    frame = bytes.fromhex("55 51 55 51 00 00 00 08 E9 09 46")
    runs = decode("witmotion", frame[1:] + frame * 5)
    assert rows(runs) == [pytest.approx([10.1665, 0, 1], abs=1e-4)] * 5


@pytest.mark.parametrize("damaged", [ACCELERATION[:-1] + b"\0" + ROTATION, ACCELERATION + b"\x55R"])
def test_witmotion_counts_a_sample_with_either_half_damaged(damaged):
    sample = ACCELERATION + ROTATION
    runs = decode("witmotion", sample * 2 + damaged + sample * 2)
    assert (rows(runs), lost(runs)) == ([MOTION] * 4, 1)


def test_witmotion_ble_skips_register_replies():
    runs = decode("witmotion-ble", BLE[7:] + BLE * 3 + b"\x55\x71" + bytes(18) + BLE * 2)
    assert (rows(runs), lost(runs)) == ([MOTION] * 4, 0)


def test_the_vibration_sensor_with_the_same_header_is_not_taken_for_an_imu():
    assert decode("witmotion-ble", (BLE + bytes(8)) * 20) == []


def test_the_thermal_module_reads_below_zero():
    (run,) = decode("gy-mcu90640", FRAME)
    assert (run.values.tolist(), run.layout) == ([PIXELS], replace(CAMERA, unit="degC"))


def test_the_thermal_module_is_spoken_byte_for_byte():
    assert speak("gy-mcu90640", CAMERA, np.array([PIXELS]))[1] == FRAME


@pytest.mark.parametrize(
    ("data", "frames", "losses"),
    [
        (FRAME[1:] + FRAME * 2, 2, 0),
        (FRAME + FRAME[:700] + FRAME[701:] + FRAME, 2, 1),
        (FRAME + bytes.fromhex("5A 5A 5F 13") + FRAME * 2, 3, 0),
        (FRAME + FRAME[:700] + bytes.fromhex("5A 5A 5F 13") + FRAME[700:] + FRAME, 2, 1),
    ],
    ids=["joined late", "byte deleted", "reply between frames", "reply inside a frame"],
)
def test_a_slipped_byte_never_makes_a_mosaic(data, frames, losses):
    runs = decode("gy-mcu90640", data)
    assert (rows(runs), lost(runs)) == ([PIXELS] * frames, losses)


@pytest.mark.parametrize(
    ("name", "baud", "rate_hz", "commands"),
    [
        ("gy-mcu90640", 115200, None, "A53502DC"),
        ("gy-mcu90640", 460800, 8, "A52504CE A53502DC"),
        ("witmotion", 115200, 100, "FFAA6988B5 FFAA030900 FFAA1F0300 FFAA000000"),
        ("witmotion", 115200, 62.5, ""),
    ],
)
def test_start_commands(name, baud, rate_hz, commands):
    sent = FORMATS[name].start_commands(baud, rate_hz)
    assert [command.hex().upper() for command in sent] == commands.split()


def test_a_frame_rate_that_the_baud_cannot_carry_is_refused():
    with pytest.raises(UsageError, match="baud=460800"):
        FORMATS["gy-mcu90640"].start_commands(115200, 8)


def test_an_encoder_converts_to_its_sensors_unit_and_saturates():
    values = np.array([[9.80665, -4.903325, 999.0]] * 4)
    runs = decode("witmotion", *speak("witmotion", replace(ACCEL, unit="m/s2"), values))
    assert rows(runs) == [pytest.approx([1, -0.5, 16], abs=1e-3)] * 4


@pytest.mark.parametrize(
    ("layout", "cause"), [(CAMERA, "768 pixels"), (replace(ACCEL, unit="counts"), "in counts")]
)
def test_an_encoder_refuses_what_its_sensor_could_not_send(layout, cause):
    with pytest.raises(FieldelmError, match=cause):
        speak("witmotion", layout, some_values(layout, 1))
