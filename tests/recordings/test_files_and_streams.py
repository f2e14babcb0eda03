"""A stream reads as its saved log does. All values here are made up."""

import re
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge.contract import SensorSpec
from edge.inputs.matching import match
from edge.inputs.naming import HeardStream
from edge.recordings import ReadOptions, read_recording
from fieldelm import FieldelmError
from firmware_bridge.layout import MOTION_CHANNELS, Layout, pixel_names
from firmware_bridge.sources.settings import parse_sensor
from firmware_bridge.text.lines import read_line
from firmware_bridge.text.numbers import Marks
from firmware_bridge.wire.text import TextDecoder
from tests.support.files import advised, inspect, joined, table
from tests.support.needs import need_data

XYZ, PIXELS = MOTION_CHANNELS[:3], pixel_names(64)
ROW = "{}, " * 8
# How a sketch prints one sample, and its channels. The time is {t}, and a status {s}.
FORMS = {
    "{},{},{}": XYZ,
    "{t},{},{},{}": XYZ,
    "{t}\t{}\t{}\t{}\t{}\t{}\t{}": MOTION_CHANNELS,
    "accX_g:{} accY_g:{} accZ_g:{}": XYZ,
    "linAccX:{},linAccY:{},linAccZ:{},wx:{},wy:{},wz:{}": MOTION_CHANNELS,
    "acc x,y,z: {}, {}, {}\nchip: {s}\ngyr x,y,z: {}, {}, {}\n": MOTION_CHANNELS,
    "Accel:\n X2 = {}\n Y2 = {}\n Z2 = {}\nGyro:\n X2 = {}\n Y2 = {}\n Z2 = {}": MOTION_CHANNELS,
    "A,{},{},{}\nG,{},{},{}": MOTION_CHANNELS,
    "a/g:\t{}\t{}\t{}\t{}\t{}\t{}": MOTION_CHANNELS,
    "\x1b[0;33mW ({t}) main: x={} y={} z={}\x1b[0m": XYZ,
    "[{t}][I][main.cpp:40] loop(): {}, {}, {}": XYZ,
    '{{"t": {t}, "acc": [{}, {}, {}], "gyro": [{}, {}, {}]}}': MOTION_CHANNELS,
    '{{"ms": {t}, "ambient": {s}, "frame": [' + ", ".join(["{}"] * 64) + "]}}": PIXELS,
    "Acc (mg) [ {}, {}, {} ], Bat (mV) [ {s} ]": XYZ,
    "{s} " + "{} " * 64: PIXELS,
    "[" + f"{ROW}\n" * 8 + "]\n{s}\n{s}": PIXELS,
    f"{ROW}\n\n" * 8 + "---": PIXELS,
    "\x02{},{},{}\x03\0": XYZ,
    "ADXL345 reading (x, y, z) in g: {}, {}, {}": XYZ,
    "17/5/2025 9:5:7 PM,{},{},{}": XYZ,
    "{t},ACC,{},{},{}\n{t},GYR,{},{},{}": MOTION_CHANNELS,
    "Ta={s} [" + ", ".join(["{}"] * 16) + "]": PIXELS[:16],
    "RPY={},{},{}": ("rpy_0", "rpy_1", "rpy_2"),
}
PREAMBLES = ["", "rst:0x1 (POWERON),boot:0x13\nBoard ready, range 8 g, filter off\n", "# v1.2\n\n"]


def log_of(form, count, seed=0):
    values = np.random.default_rng(seed).normal(size=(count, len(FORMS[form]))).round(3)
    lines = (form.format(*row, t=5000 + 20 * n, s=300 + n % 3) for n, row in enumerate(values))
    return "\n".join(lines) + "\n", values


def streamed(chunks, options="", spec=None):
    """The channels and samples that a sensor gets, or the reason why it gets none."""
    decoder = TextDecoder()
    runs = [run for chunk in [b"\n", *chunks] for run in decoder.feed(chunk)]
    setting = parse_sensor(f"one=port{options}")
    offer = HeardStream.of(replace(runs[0], source="port"))
    found = match([offer], [setting], [spec] if spec else [], {})["one"]
    if found.problem:
        return found.problem
    values = np.vstack([(run.printed if found.is_printed else run).values for run in runs])
    return found.layout.channels, values[:, found.columns or slice(None)].tolist()


def saved(folder, data, **options):
    (folder / "log.txt").write_bytes(data)
    [signal] = read_recording(folder / "log.txt", ReadOptions(50.0, **options)).signals.values()
    return signal.layout.channels, signal.values.tolist()


@pytest.mark.parametrize("form", FORMS, ids=lambda form: form[:24])
@given(
    preamble=st.sampled_from(PREAMBLES),
    line_end=st.sampled_from(["\n", "\r\n", "\r"]),
    count=st.integers(24, 40),
    cuts=st.lists(st.integers(0, 3000), max_size=30),
)
def test_a_log_and_its_stream_agree_in_any_split(tmp_path, form, preamble, line_end, count, cuts):
    text, values = log_of(form, count, seed=len(cuts))
    data = (preamble + text).replace("\n", line_end).encode()
    chunks = [data[a:b] for a, b in zip([0, *sorted(cuts)], [*sorted(cuts), None], strict=True)]
    assert saved(tmp_path, data) == streamed(chunks) == (FORMS[form], values.tolist())


@pytest.mark.parametrize(
    ("form", "channels"),
    [
        ("accX_g:{} accY_g:{} accZ_g:{}", ("accx_g", "accy_g", "accz_g")),
        ("linAccX:{},linAccY:{},linAccZ:{},wx:{},wy:{},wz:{}", ("linaccx", "wx")),
        ("{t},{},{},{}", ("c0", "c1", "c2", "c3")),
        ("RPY={},{},{}", XYZ),
        ("Acc (mg) [ {}, {}, {} ], Bat (mV) [ {s} ]", (*XYZ, "bat")),
    ],
)
def test_a_model_with_the_first_releases_names_still_matches(form, channels):
    spec = SensorSpec(
        name="one", channels=channels, recorded_channels=channels, rate_hz=50, samples=50
    )
    found, _ = streamed([log_of(form, 30)[0].encode()], spec=spec)
    assert spec.is_in(Layout(found))


def test_the_fix_for_a_number_beside_the_pixels_works(tmp_path):
    values = np.random.default_rng(0).normal(size=(30, 65)).round(2)
    data = "".join(",".join(map(str, row)) + "\n" for row in values).encode()
    fix = re.search(r"channels=\S+pixels", streamed([data], ",frame=8x8"))[0]
    expected = PIXELS, values[:, 1:].tolist()
    assert streamed([data], f",frame=8x8,{fix}") == streamed([data], f",{fix}") == expected
    assert saved(tmp_path, data, frame=(8, 8), columns=("-", "pixels")) == expected


@pytest.mark.parametrize("line", ["{clock},{axes}", "{axes},{clock}"])
@pytest.mark.parametrize("step_ms", [20, 100])
@pytest.mark.parametrize("clock", ["{s},{ms}", "12,58,{s}", "12,58,{s},{ms}"])
def test_an_unnamed_clock_in_several_columns_gives_the_times(tmp_path, line, step_ms, clock):
    _, values = log_of("{},{},{}", 300)
    times = (divmod(7000 + step_ms * n, 1000) for n in range(len(values)))
    lines = (
        line.format(clock=clock.format(s=s, ms=ms), axes=joined(row))
        for (s, ms), row in zip(times, values, strict=True)
    )
    data = "\n".join([*lines, ""]).encode()
    assert saved(tmp_path, data) == streamed([data]) == (XYZ, values.tolist())
    summary = inspect(tmp_path / "log.txt")
    assert summary["sensors"][0]["rate_hz"] == pytest.approx(1000 / step_ms, rel=0.01)
    times = np.concatenate([run.times for run in TextDecoder().feed(b"\n" + data)])
    true = step_ms * np.arange(len(values)) / 1000
    np.testing.assert_allclose(times - times[0], true if "ms" in clock else true // 1, atol=1e-6)


def test_numbered_takes_and_their_rows_are_no_clock(tmp_path):
    _, values = log_of("{},{},{}", 300)
    data = table(None, np.arange(300) // 60, np.arange(300) % 60, values).encode()
    with pytest.raises(FieldelmError, match="parts of a clock") as refusal:
        saved(tmp_path, data)
    _, columns = advised(str(refusal.value), "--columns")
    assert saved(tmp_path, data, columns=tuple(columns.split(","))) == (XYZ, values.tolist())
    assert TextDecoder().feed(b"\n" + data)[0].times is None


@pytest.mark.parametrize("still", [[0, 0, 0], [2, 0, 3]])
def test_a_gyroscope_at_rest_is_no_time_of_day(tmp_path, still):
    values = np.hstack([log_of("{},{},{}", 600)[1], [still] * 600])
    values[10:590, 5] += 1
    data = table(None, values).encode()
    assert saved(tmp_path, data) == streamed([data]) == (MOTION_CHANNELS, values.tolist())


@pytest.mark.parametrize(
    ("cell", "separator", "marks"),
    [
        ('"{:,.1f}"', ",", ",."),
        ('"{:,.0f}"', ",", ",."),
        ('"{:,.1f}"', ",", ".,"),
        ("{:,.1f}", ",", " ."),
        ("{:,.1f}", ";", " ,"),
        ("{:,.0f}", "\t", " ."),
        ("{:,.0f}", "\t", ",."),
        ("{:,.0f}", ";", ".,"),
        ("{:.3f}", ";", ".,"),
    ],
)
def test_grouped_thousands_are_one_number(tmp_path, cell, separator, marks):
    values = np.random.default_rng(0).normal(0, 3000, (60, 3)).round()
    values[:50] = values[:50] % 5000 + 1000  # so that the first lines could hold fractions
    cells = [[cell.format(x).translate(str.maketrans(",.", marks)) for x in row] for row in values]
    data = table(None, cells, separator=separator).encode()
    assert saved(tmp_path, data) == streamed([data]) == (XYZ, values.tolist())


@pytest.mark.parametrize(
    "form",
    [
        "X: {:,.0f} Y: {:,.0f} Z: {:,.0f}",
        "ax={:,.0f}, ay={:,.0f}, az={:,.0f}",
        "ax={:,.1f} ay={:,.1f} az={:,.1f}",
        "Accel: {:,.0f} {:,.0f} {:,.0f}",
        "X: {:,.0f}\nY: {:,.0f}\nZ: {:,.0f}",
    ],
)
def test_grouped_thousands_after_a_label_are_one_number(tmp_path, form):
    values = np.random.default_rng(0).normal([0, 0, 16_384], 900, (60, 3)).round()
    values[:30] = values[:30] % 5000 + 1000  # so that the first lines could hold fractions
    data = "".join(form.format(*row) + "\n" for row in values).encode()
    assert saved(tmp_path, data) == streamed([data]) == (XYZ, values.tolist())


@pytest.mark.parametrize(
    ("line", "numbers"),
    [
        ("Temp: 21,5 C", [21.5]),
        ("x=0,126 y=-1,304 z=9,810", [0.126, -1.304, 9.81]),
        ("Roll: 1,5 Pitch: 2,5 Yaw: 3,5", [1.5, 2.5, 3.5]),
        ("t=1,000,020 x=0.5 y=0.25 z=1.125", [1_000_020, 0.5, 0.25, 1.125]),
        ("acc:581,456,857", [581, 456, 857]),
        ("acc x,y,z: 581,456,857", [581, 456, 857]),
        ("temp:210,215,220", [210, 215, 220]),
        ("ms:120,512,300,200", [120, 512, 300, 200]),
        ("stick: 512,498", [512, 498]),
        ("12:23.50,24.25,25.00", [12, 23.5, 24.25, 25]),
    ],
)
def test_a_comma_parts_numbers_unless_the_line_shows_otherwise(line, numbers):
    assert read_line(line, Marks()).values == numbers


@pytest.mark.parametrize(
    ("start", "is_timed"),
    [
        ("20250517", False),
        ("202505171200{s:02}", False),
        ("20250517,1200{s:02}", False),
        ("20250517,12:00:{s:02}.{tenth}", True),
        ("20250517 12:00:{s:02}.{tenth}00", True),
        ("20250517,{s}{tenth}00", True),
        ("12:{s:02}.{tenth}", True),
        ("12:{s:02}.{tenth}00", True),
    ],
)
def test_a_date_or_minutes_before_the_numbers_is_no_channel(tmp_path, start, is_timed):
    _, values = log_of("{},{},{}", 300)
    starts = (start.format(s=7 + n // 10, tenth=n % 10) for n in range(len(values)))
    data = table(None, list(starts), values).encode()
    assert saved(tmp_path, data) == streamed([data]) == (XYZ, values.tolist())
    times = TextDecoder().feed(b"\n" + data)[0].times
    assert np.diff(times) == pytest.approx(0.1, abs=1e-6) if is_timed else times is None


@pytest.mark.parametrize("separator", ";\t")
def test_a_point_that_nothing_explains_is_a_decimal_one_and_is_pointed_out(tmp_path, separator):
    values = np.random.default_rng(0).uniform(1, 9, (300, 3)).round(3)
    data = table(None, np.char.mod("%.3f", values), separator=separator).encode()
    assert saved(tmp_path, data) == streamed([data]) == (XYZ, values.tolist())
    notes = inspect(tmp_path / "log.txt")["notes"], TextDecoder().feed(b"\n" + data)[0].notes
    assert all("6.096 was read as a fraction" in said[0] for said in notes)


def test_one_thousand_among_many_hundreds_is_no_fraction(tmp_path):
    values = np.random.default_rng(0).integers(900, 999, (2000, 3))
    values[777, 2] = 1003
    data = table(None, values, separator="\t").replace("1003", "1.003").encode()
    assert saved(tmp_path, data) == streamed(data.splitlines(True)) == (XYZ, values.tolist())


@pytest.mark.parametrize("fraction", [0, 0.5])
def test_a_counter_and_a_space_before_the_numbers_is_no_thousand(fraction):
    values = np.random.default_rng(0).integers(100, 999, (60, 3)) + fraction
    data = "".join(f"{n} {joined(row)}\n" for n, row in enumerate(values, 1)).encode()
    assert streamed([data]) == (XYZ, values.tolist())


def test_a_number_that_rose_at_first_is_not_lost_for_good():
    decoder, level = TextDecoder(), np.r_[np.arange(30) * 10, np.tile([5, 9, 2], 40)]
    runs = decoder.feed(b"\n" + b"".join(b"%d,0.1,0.2,0.3\n" % value for value in level))
    assert [runs[0].values.shape[1], runs[-1].values.shape[1]] == [3, 4]


def test_numbers_that_are_left_out_of_a_stream_are_reported():
    lines = b"1,2,3\n" * 6 + b"battery: 3.7\n" + b"1,2,3\n"
    assert "battery: 3.7" in TextDecoder().feed(b"\n" + lines)[-1].notes[0]


CASES = {
    "two-triples-xyz-prefix.txt": (MOTION_CHANNELS, 100),
    "two-triples-headings-x1.txt": (MOTION_CHANNELS, 100),
    "unknown-unit-drops-accel.txt": (MOTION_CHANNELS, 100),
    "amg-rows-blank-between.txt": (PIXELS, 24),
    "amg-frame-then-scalars.txt": (PIXELS, 24),
    "thermistor-then-64.txt": (PIXELS, 40),
    "millis-first.txt": (XYZ, 500),
    "x1-y1-z1.txt": (XYZ, 100),
    "boot-line-as-header.txt": (MOTION_CHANNELS, 100),
    "banner-as-header.txt": (XYZ, 100),
    "log-prefix-idf.txt": (XYZ, 100),
    "bracketed-groups.txt": (MOTION_CHANNELS, 100),
    "cr-only.txt": (XYZ, 100),
    "json-lines-pixels.txt": (PIXELS, 20),
    "one-nul-in-boot-noise.txt": (XYZ, 100),
    "yaw-pitch-roll.txt": (("ypr_0", "ypr_1", "ypr_2"), 100),
    "comment-line-as-header.csv": (XYZ, 100),
    "last-column-mostly-absent.csv": (XYZ, 99),
    "bursty-clock.csv": (XYZ, 600),
}


@pytest.mark.parametrize("name", CASES)
def test_forms_from_public_reports_are_right_as_files_and_as_streams(tmp_path, name):
    data, (channels, count) = need_data(f"misread/{name}").read_bytes(), CASES[name]
    found = saved(tmp_path, data)
    assert (found[0], len(found[1])) == (channels, count)
    assert streamed([data]) == found
