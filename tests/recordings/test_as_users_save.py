"""Encodings, preambles, arrays, phones, and options that must not vanish. Values are made up."""

import re

import numpy as np
import pytest

from edge.recordings import ReadOptions, read_recording, read_recordings
from export.datasets import load_dataset
from fieldelm import FieldelmError
from firmware_bridge.layout import MOTION_CHANNELS
from tests.support.files import (
    GYRO,
    MOTION,
    TIMES,
    inspect,
    only_signal,
    read_text,
    table,
    write_files,
)

XYZ = MOTION_CHANNELS[:3]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252", "utf-16"])
def test_an_encoding_changes_nothing(tmp_path, encoding):
    header = "t (µs),x (m/s²),y (m/s²),z (m/s²),label"
    text = table(header, TIMES * 1e6, MOTION, ["Tür – 5€"] * 60)  # noqa: RUF001
    recording = read_text(tmp_path, text.encode(encoding))
    signal = only_signal(recording)
    assert (recording.label, signal.layout.unit) == ("Tür – 5€", "m/s2")  # noqa: RUF001
    assert signal.rate_hz == pytest.approx(50)


@pytest.mark.parametrize("seed", range(20))
def test_boot_noise_is_skipped(tmp_path, seed):
    noise = np.random.default_rng(seed).bytes(120).translate(None, b"0123456789")
    recording = read_text(tmp_path, noise + b"\r\n" + table(None, MOTION).encode(), rate=50.0)
    np.testing.assert_array_equal(only_signal(recording).values, MOTION)
    assert only_signal(recording).layout.channels == XYZ


def test_rows_of_start_time_and_rate_are_no_samples(tmp_path):
    signal = only_signal(read_text(tmp_path, table(None, np.r_[[[1.6e9] * 3, [64] * 3], MOTION])))
    np.testing.assert_array_equal(signal.values, MOTION)
    assert signal.rate_hz == pytest.approx(64)


@pytest.mark.parametrize("burst", [2, 3, 8, 32])
def test_a_bursty_clock_gives_the_true_rate(tmp_path, burst):
    rows = np.arange(960)
    times = rows // burst * burst / 200 + rows % burst * 0.0009
    recording = read_text(tmp_path, table("time,x,y,z", times, np.tile(MOTION, (16, 1))))
    assert only_signal(recording).rate_hz == pytest.approx(200, rel=0.01)
    assert not any("gap" in note for note in recording.notes)


def test_a_quote_in_a_label_is_kept(tmp_path):
    labels = ['"pipe 6"""'] * 30 + ["pipe 6"] * 30
    write_files(tmp_path, {"a.csv": table("t,x,y,z,label", TIMES, MOTION, labels)})
    assert [one.label for one in read_recordings(tmp_path / "a.csv")] == ['pipe 6"', "pipe 6"]


def test_naming_the_columns_keeps_their_units_and_needs_no_name_for_a_trailing_comma(tmp_path):
    text = table("t (ms),u (mg),v (mg),w (mg),", TIMES * 1000, MOTION, [""] * 60)
    signal = only_signal(read_text(tmp_path, text, columns=("time", *XYZ)))
    assert (signal.layout.unit, round(signal.rate_hz)) == ("mg", 50)


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"frame": (4, 4)}, "--frame"),
        ({"unit": "degC"}, "--unit degC"),
        ({"gyro_unit": "deg/s"}, "--unit deg/s"),
        ({"time_unit": "ms"}, "--time-unit ms"),
        ({"rate": 10.0}, "--rate 10"),
    ],
)
def test_an_option_that_does_not_apply_is_reported(tmp_path, options, said):
    [note] = read_text(tmp_path, table("t (s),x,y,z", TIMES, MOTION), **options).notes
    assert said in note and "not applied" in note


def test_a_frame_size_makes_pixels_of_numbered_columns(tmp_path):
    header = ",".join(["ref", *(f"T{n}" for n in range(1, 13)), "time"])
    text = table(header, TIMES % 0.1, np.tile(MOTION, 4), TIMES)
    assert only_signal(read_text(tmp_path, text, frame=(3, 4))).layout.shape == (3, 4)


def test_a_header_past_the_limit_is_refused(tmp_path):
    with pytest.raises(FieldelmError, match="over 100,000 values"):
        read_text(tmp_path, ",".join(f"c{n}" for n in range(200_000)) + "\n1,2,3\n")


def test_the_files_of_an_accelerometer_and_a_gyroscope_are_joined(tmp_path):
    files = {
        f"{label}/{n}_{kind}_{hz}Hz.csv": table("t,x,y,z", TIMES, values + n)
        for label in ("a", "b")
        for n in (1, 2)
        for kind, hz, values in [("Accelerometer", 50, MOTION), ("gyro", 100, GYRO)]
    }
    recordings = read_recordings(write_files(tmp_path, files))
    assert [only_signal(one).layout.channels for one in recordings] == [MOTION_CHANNELS] * 4
    np.testing.assert_allclose(only_signal(recordings[1]).values, np.c_[MOTION, GYRO] + 2)


def test_the_offered_channels_mend_a_mixed_set(tmp_path):
    six = table("t,ax,ay,az,gx,gy,gz", TIMES, MOTION, GYRO)
    write_files(tmp_path, {"a/1.csv": table("t,x,y,z", TIMES, MOTION), "b/1.csv": six})
    with pytest.raises(FieldelmError) as refusal:
        load_dataset([tmp_path])
    channels = re.search(r"--channels (\S+)\.", str(refusal.value))[1].split(",")
    assert len(load_dataset([tmp_path], channels=channels).recordings) == 2


@pytest.mark.parametrize(
    ("first", "second", "said"),
    [
        (("a/Ann__1.csv", TIMES, MOTION), ("b/ANN__1.csv", TIMES, GYRO), "groups 'ANN' and 'Ann'"),
        (("a/1.csv", TIMES, MOTION), ("b/1.csv", TIMES / 240, GYRO), "'b' at 12000 Hz"),
        (
            ("a/1.csv", TIMES, np.c_[TIMES, MOTION[:, 1:]]),
            ("b/1.csv", TIMES, np.c_[TIMES + 9, GYRO[:, 1:]]),
            "only count up are no channels: x",
        ),
    ],
)
def test_what_would_flatter_the_score_is_warned_of(tmp_path, first, second, said):
    write_files(tmp_path, {name: table("t (s),x,y,z", *rest) for name, *rest in (first, second)})
    [note] = load_dataset([tmp_path]).notes
    assert said in note


def phone_table(values):
    return table("time,seconds_elapsed,z,y,x", 1.7e18 + TIMES * 1e9, TIMES, values[:, ::-1])


@pytest.mark.parametrize(
    ("platform", "standardised", "sign"),
    [("ios", "false", -1), ("ios", "true", 1), ("android", "false", 1)],
)
def test_a_phones_acceleration_has_gravity_as_a_boards_does(tmp_path, platform, standardised, sign):
    gravity = np.tile([0, 0, 9.8], (60, 1))
    files = {
        "Accelerometer.csv": phone_table(sign * GYRO),
        "Gravity.csv": phone_table(sign * gravity),
        "Metadata.csv": f"version,platform,standardisation\n3,{platform},{standardised}\n",
    }
    write_files(tmp_path / "walk", files)
    np.testing.assert_allclose(only_signal(read_recording(tmp_path)).values, GYRO + gravity)
    linear = read_recording(tmp_path, ReadOptions(gravity=False))
    np.testing.assert_allclose(only_signal(linear).values, sign * GYRO)


def test_files_with_endings_of_their_own_are_read(tmp_path):
    names = ["a/2025.06.01.08.10", "a/run.001", "b/1.data", "b/1.tab"]
    write_files(tmp_path, {name: table("t,x,y,z", TIMES, MOTION) for name in names})
    summary = inspect(tmp_path)
    assert ([x["recordings"] for x in summary["labels"].values()], summary["notes"]) == ([2, 2], [])


@pytest.mark.parametrize("separator", ["\t", ","])
@pytest.mark.parametrize("has_times", [False, True])
def test_an_instruments_facts_give_the_unit_and_the_rate(tmp_path, separator, has_times):
    facts = "Samples,60,60,60,\nY_Unit_Label,g,g,g,\nX_Dimension,Time,Time,Time,\n"
    facts += "Delta_X,0.02,0.02,0.02,\n"
    rows = table("X_Value,x,y,z,Comment", TIMES if has_times else [""] * 60, MOTION)
    signal = only_signal(read_text(tmp_path, (facts + rows).replace(",", separator), "a.lvm"))
    assert (signal.layout.channels, signal.layout.unit) == (XYZ, "g")
    np.testing.assert_allclose(np.c_[signal.times, signal.values], np.c_[TIMES, MOTION])


@pytest.mark.parametrize(
    ("spelling", "unit"),
    [("mm/s²", "mm/s2"), ("cm/sec^2", "cm/s2"), ("ft/s/s", "ft/s2"), ("m s^-2", "m/s2")],
)
def test_a_unit_however_it_is_spelt(tmp_path, spelling, unit):
    header = "t," + ",".join(f"{axis} [{spelling}]" for axis in "xyz")
    assert only_signal(read_text(tmp_path, table(header, TIMES, MOTION))).layout.unit == unit


def test_files_that_are_not_read_are_named(tmp_path):
    write_files(tmp_path, {"a/1.csv": table("t,x,y,z", TIMES, MOTION), "a/2.tdms": b"TDSm"})
    [note] = inspect(tmp_path)["notes"]
    assert "2.tdms" in note


@pytest.mark.parametrize("separator", [",", ";", "\t"])
@pytest.mark.parametrize("end", [0, 1])
def test_a_header_among_comments_is_found(tmp_path, separator, end):
    above = [";Title, a logger, model-9,chip B", ";Gain, low", ";Headers, time,Ax,Ay,Az"]
    lines = [*above, *table("header", TIMES, MOTION).splitlines()[1:]]
    text = "".join(f"{line}{',' * end}\n" for line in lines).replace(",", separator)
    signal = only_signal(read_text(tmp_path, text))
    np.testing.assert_allclose(signal.values, MOTION)
    np.testing.assert_allclose(signal.times, TIMES - TIMES[0], atol=1e-9)


@pytest.mark.parametrize("header", ["", "time (ms);x;y;z\n"])
@pytest.mark.parametrize(
    ("start", "thousands", "decimal"),
    [(0, ".", ","), (0, ",", "."), (0, "\xa0", ","), (0, "'", "."), (10**6, ".", ",")],
)
def test_thousands_marks_are_read(tmp_path, header, start, thousands, decimal):
    rows = "".join(f"{start + 20 * n:_};0|{n % 7};-0|5;1_001|25\n" for n in range(500))
    text = header + rows.replace("_", thousands).replace("|", decimal)
    signal = only_signal(read_text(tmp_path, text))
    assert signal.values[:, 0].tolist() == [n % 7 / 10 for n in range(500)]
    assert signal.values[3].tolist() == [0.3, -0.5, 1001.25]
    np.testing.assert_allclose(np.diff(signal.times), 0.02)


def test_a_point_among_whole_hundreds_marks_thousands(tmp_path):
    text = "x;y;z\n" + "".join(f"{n % 5};-3;{990 + n * 7 % 30:_}\n" for n in range(90))
    values = only_signal(read_text(tmp_path, text.replace("_", "."), rate=50.0)).values
    assert values[:, 2].tolist() == [990 + n * 7 % 30 for n in range(90)]


def test_an_accountants_negative_is_refused(tmp_path):
    with pytest.raises(FieldelmError, match=r"\(0.45\) in a cell"):
        read_text(tmp_path, "0.3,(0.45),0.8\n" * 40, rate=50)
