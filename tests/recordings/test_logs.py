"""Logs saved from a serial monitor."""

import numpy as np
import pytest

from edge.recordings import ReadOptions, read_recordings
from firmware_bridge.layout import MOTION_CHANNELS, Layout, pixel_names
from firmware_bridge.wire.base import EncodedSensor
from firmware_bridge.wire.sketches import FORMATS
from tests.support.files import GYRO, MOTION, frames, joined, only_signal, read_text, write_files

BANNER = ["Adafruit MPU6050 test!", "", "Range: +/- 8 g", "Data Rate: 100 Hz"]
LINES = {
    "bare": "{},{},{}",
    "tabs": "{}\t{}\t{}",
    "spaces": "{} {} {}",
    "unit at the end": ", {},   {},   {},  m/s^2 ",
    "plotter": "AccX:{},AccY:{},AccZ:{}",
    "spaced labels": "X: {}  Y: {}  Z: {}  m/s^2 ",
    "equals": "ax = {} | ay = {} | az = {}",
    "one label": "Accel: {}, {}, {}",
    "json": '{{"ax": {}, "ay": {}, "az": {}}}',
    "one word": "ACC {} {} {}",
    "printed bytes": "b'{},{},{}\\r\\n'",
    "a line each": "X: {}\nY: {}\nZ: {}",
}


def stamped(records, stamp="{} -> "):
    """At 50 Hz across midnight, in chunks that share a time, as the Arduino IDE stamps them."""
    lines = []
    for index, record in enumerate(records):
        ms = (86_399_500 + index // 2 * 40) % 86_400_000
        time = f"{ms // 3_600_000:02}:{ms // 60_000 % 60:02}:{ms // 1000 % 60:02}.{ms % 1000:03}"
        lines += [stamp.format(time) + line for line in record.split("\n")]
    return "\r\n".join(lines) + "\r\n"


@pytest.mark.parametrize("kind", LINES)
@pytest.mark.parametrize("with_stamps", [False, True])
def test_sketch_lines(tmp_path, kind, with_stamps):
    records = [*BANNER, *(LINES[kind].format(*row) for row in MOTION)]
    text, rate = (stamped(records), None) if with_stamps else ("\n".join(records), 50.0)
    signal = read_text(tmp_path, text, "log.txt", rate=rate).signals["accel"]
    np.testing.assert_array_equal(signal.values, MOTION)
    np.testing.assert_allclose(np.diff(signal.times), 0.02, rtol=1e-3)
    assert signal.layout.unit == ("m/s2" if "m/s" in LINES[kind] else "unspecified")


@pytest.mark.parametrize("stamp", ["{} > ", "[{}] ", "[2024-02-01 {}] ", "{} "])
def test_other_monitors(tmp_path, stamp):
    signal = only_signal(read_text(tmp_path, stamped(map(joined, MOTION), stamp), "putty.log"))
    np.testing.assert_array_equal(signal.values, MOTION)
    assert signal.rate_hz == pytest.approx(50, rel=1e-3)


@pytest.mark.parametrize("stamp", ["2024-02-01 {} ", "{},", "2024-02-01 {} - INFO - "])
def test_a_scripts_times_before_labelled_lines(tmp_path, stamp):
    text = stamped((LINES["equals"].format(*row) for row in MOTION), stamp)
    text = text.replace("02-01 00:", "02-02 00:")
    signal = only_signal(read_text(tmp_path, text, "imu.log"))
    np.testing.assert_array_equal(signal.values, MOTION)
    assert signal.rate_hz == pytest.approx(50, rel=1e-3)


@pytest.mark.parametrize(
    "record",
    [
        "ACC,{},{},{}\nGYR,{},{},{}",
        "Accel X: {} Y: {} Z: {}\n\nGyro X: {} Y: {} Z: {}\n",
        "\nAccelerometer:\n X = {}\n Y = {}\n Z = {}\n\nGyroscope:\n X = {}\n Y = {}\n Z = {}\n"
        "\nThermometer:\n Degrees C = 25.1",
    ],
)
def test_a_gyroscope_on_lines_of_its_own_is_not_mixed_in(tmp_path, record):
    both = np.hstack([MOTION, GYRO])
    text = "\n".join(record.format(*row) for row in both)
    recording = read_text(tmp_path, text, "log.txt", rate=50.0)
    np.testing.assert_array_equal(only_signal(recording).values, both)
    assert len(recording.notes) == record.count("Degrees")


@pytest.mark.parametrize(
    "line", ["{},{},{},{}", "millis:{} ax:{} ay:{} az:{}", "Time: {} ms, X: {}, Y: {}, Z: {}"]
)
def test_the_boards_clock_beats_the_monitors(tmp_path, line):
    text = stamped(line.format(5000 + 25 * n, *row) for n, row in enumerate(MOTION))
    signal = only_signal(read_text(tmp_path, text, "log.txt"))
    np.testing.assert_array_equal(signal.values, MOTION)
    assert signal.rate_hz == pytest.approx(40)


@pytest.mark.parametrize("kind", ["bare", "plotter"])
def test_a_garbled_line_is_skipped_and_reported(tmp_path, kind):
    lines = [LINES[kind].format(*row).encode() for row in MOTION]
    lines[20] = lines[20].replace(b".", b"\xff", 1)
    recording = read_text(tmp_path, b"\n".join(lines), "log.txt", rate=50.0)
    np.testing.assert_array_equal(only_signal(recording).values, np.delete(MOTION, 20, axis=0))
    assert "skipped: 1, from line 21" in recording.notes[0]


SKETCHES = {
    "adafruit-mpu6050": 6,
    "adafruit-mpu6050-readings": 6,
    "adafruit-adxl345": 3,
    "adafruit-amg88xx": (8, 8),
    "adafruit-mlx90640": (24, 32),
    "sparkfun-grideye": (8, 8),
    "sparkfun-mlx90640": (24, 32),
}


@pytest.mark.parametrize("name", SKETCHES)
def test_what_stock_sketches_print(tmp_path, name):
    if isinstance(size := SKETCHES[name], int):
        layout, rows = Layout(MOTION_CHANNELS[:size]), np.hstack([MOTION, GYRO])[:, :size]
    else:
        pixels = size[0] * size[1]
        layout, rows = Layout(pixel_names(pixels), size), frames(4, pixels).round(1)
    [wire] = [wire for wire in FORMATS if wire.name == name]
    encoder = wire.encoder([EncodedSensor("sensor", layout, 10.0)])
    log = encoder.greeting() + b"".join(encoder.encode(0, 0.0, row) for row in rows)
    signal = only_signal(read_text(tmp_path, log, "log.txt", rate=10.0))
    assert (signal.layout.channels, signal.layout.shape) == (layout.channels, layout.shape)
    np.testing.assert_allclose(signal.values, rows)


def test_captures_between_blank_lines_are_takes(tmp_path):
    captures = ("".join(f"{joined(row)}\n" for row in rows) for rows in np.split(MOTION, 3))
    folder = write_files(tmp_path, {"punch.csv": "aX,aY,aZ\n" + "\n".join(captures)})
    takes = read_recordings(folder / "punch.csv", ReadOptions(rate=119.0))
    assert [take.label for take in takes] == ["punch"] * 3
    np.testing.assert_array_equal(only_signal(takes[2]).values, MOTION[40:])


def test_a_take_on_each_line(tmp_path):
    text = "".join(f"{joined(rows.ravel(), ' ')} \n" for rows in np.split(MOTION, 3))
    options = {"columns": ("ax", "ay", "az"), "rate": 100.0}
    whole = only_signal(read_text(tmp_path, text, **options))
    np.testing.assert_array_equal(whole.values, MOTION)
    assert np.flatnonzero(np.diff(whole.times) > 1).tolist() == [19, 39]
    takes = read_recordings(tmp_path / "take.csv", ReadOptions(**options))
    assert [len(only_signal(take)) for take in takes] == [20, 20, 20]
