"""A table means the same however it was saved."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fieldelm import FieldelmError
from firmware_bridge.layout import Layout
from tests.support.files import (
    GYRO,
    MOTION,
    TIMES,
    frames,
    frames_csv,
    joined,
    motion_csv,
    only_signal,
    read_text,
    table,
)

CLEAN = motion_csv()
HEADER, *ROWS = CLEAN.splitlines(keepends=True)
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")
SPELLINGS = {
    "clean": CLEAN,
    "byte-order mark": "\ufeff" + CLEAN,
    "UTF-16 with no mark": CLEAN.encode("utf-16-le"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "doubled cr": CLEAN.replace("\n", "\r\r\n"),
    "no last line end": CLEAN.rstrip(),
    "decimal commas": EUROPEAN,
    "tabs and decimal commas": EUROPEAN.replace(";", "\t"),
    "quoted decimal commas": '"' + EUROPEAN.replace(";", '","').replace("\n", '"\n"')[:-1],
    "the same with no header": "".join(
        '"' + row.replace(";", '","') + '"\n' for row in EUROPEAN.splitlines()[1:]
    ),
    "spaces": CLEAN.replace(",", "   "),
    "comma and space": CLEAN.replace(",", ", "),
    "upper case": CLEAN.upper(),
    "title rows": "sep=,\nRun 3, left wrist\nRate,50,,\n\n" + CLEAN,
    "comments": "# logger 1.2\n# " + HEADER + "".join(ROWS),
    "two-row header": ",Acceleration,,\n" + CLEAN,
    "empty rows": HEADER + "\n" + "".join(ROWS[:9]) + "\n  \n,,,\n" + "".join(ROWS[9:]) + ",,,\n",
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators on rows only": HEADER + "".join(ROWS).replace("\n", ",\n"),
    "repeated header": HEADER + "".join(ROWS[:30]) + HEADER + "".join(ROWS[30:]),
    "totals row": CLEAN + "Total,1,2,3\n",
    "torn last row": CLEAN + "1.2,0.5",
    "NULs after a power cut": CLEAN + "\0" * 200,
    "typographic minus": CLEAN.replace("-", "\u2212"),
    "reversed columns": table("az,ay,ax,time", MOTION[:, ::-1], TIMES),
    "pandas index": table(",time,ax,ay,az", range(60), TIMES, MOTION),
    "remarks": table("time,ax,ay,az,remark", TIMES, MOTION, ['"fine, mostly"'] * 60),
    "magnitude": table("time,x,y,z,magnitude", TIMES, MOTION, np.abs(MOTION).sum(axis=1)),
    "no header": table(None, TIMES, MOTION),
    "lists": "".join(
        f"{[time, *row]}\n" for time, row in zip(TIMES.tolist(), MOTION.tolist(), strict=True)
    ),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_the_way_of_saving_changes_nothing(tmp_path, spelling):
    signal = read_text(tmp_path, SPELLINGS[spelling]).signals["accel"]
    assert signal.layout.channels == ("ax", "ay", "az")
    np.testing.assert_array_equal(signal.values, MOTION)
    np.testing.assert_array_equal(signal.times, TIMES)


@pytest.mark.parametrize(
    ("spelling", "unit"),
    [
        ("acc{}", "unspecified"),
        ("ACCEL_{}", "unspecified"),
        ("{}-axis[m/s^2]", "m/s2"),
        ("{}_acc", "unspecified"),
        ("acc_{}_mg", "mg"),
        ("a{}_m_s2", "m/s2"),
        ("gF{}", "unspecified"),
        ("Linear Acceleration {} (m/s²)", "m/s2"),
        ("Beschleunigung {} (m/s^2)", "m/s2"),
        ("accelerometerAcceleration{}(G)", "g"),
        ("userAcceleration.{}", "unspecified"),
    ],
)
def test_axes_are_found_by_meaning(tmp_path, spelling, unit):
    header = joined(["t", *(spelling.format(axis) for axis in "ZYX")])
    signal = only_signal(read_text(tmp_path, table(header, TIMES, MOTION[:, ::-1])))
    assert (signal.layout.channels, signal.layout.unit) == (("ax", "ay", "az"), unit)
    np.testing.assert_array_equal(signal.values, MOTION)


@pytest.mark.parametrize("gyro", ["w{}(deg/s)", "As{}(°/s)", "{} (dps)", "gyro_{} [deg/s]"])
def test_a_gyroscope_is_kept_and_other_triples_are_not(tmp_path, gyro):
    spellings = ("gravity {} (g)", gyro, "linear acc {} (g)", "acc {} (g)", "mag{}", "Angle{}")
    header = joined(["time", *(spelling.format(axis) for spelling in spellings for axis in "xyz")])
    text = table(header, TIMES, GYRO + 1, GYRO, MOTION - 1, MOTION, GYRO + 2, GYRO + 3)
    recording = read_text(tmp_path, text.encode("cp1252"))
    signal = only_signal(recording)
    np.testing.assert_array_equal(signal.values, np.hstack([MOTION, GYRO]))
    assert (signal.layout.unit, signal.layout.gyro_unit) == ("g", "deg/s")
    assert "left out: gravity x" in recording.notes[0]


def taking_turns(header, first, second):
    values = np.stack([MOTION, GYRO], axis=1).reshape(-1, 3)
    return table(header, TIMES.repeat(2), [first, second] * 60, values)


def test_an_accelerometer_and_a_gyroscope_that_take_turns_are_one_sensor(tmp_path):
    signal = only_signal(read_text(tmp_path, taking_turns("time,sensor,x,y,z", "ACC", "GYRO")))
    assert signal.layout.channels == ("ax", "ay", "az", "gx", "gy", "gz")
    np.testing.assert_array_equal(signal.values, np.hstack([MOTION, GYRO]))


@pytest.mark.parametrize("devices", [("left", "right"), (1, 2)])
def test_two_devices_that_take_turns_are_not_mixed(tmp_path, devices):
    with pytest.raises(FieldelmError, match=f"several sensors .'{devices[0]}', '{devices[1]}'"):
        read_text(tmp_path, taking_turns("time,Device ID,x,y,z", *devices))


@pytest.mark.parametrize("name", ["Labels", "activity_label", "gt", "Fault Type", "state"])
def test_the_label_column_is_found_by_meaning(tmp_path, name):
    text = table(f"time,ax,ay,az,predicted_label,{name}", TIMES, MOTION, ["a"] * 60, ["b"] * 60)
    assert read_text(tmp_path, text).label == "b"


def test_text_that_may_be_the_labels_is_pointed_out(tmp_path):
    text = table("time,ax,ay,az,what", TIMES, MOTION, ["a"] * 30 + ["b"] * 30)
    assert "left out: what. If one holds the labels" in read_text(tmp_path, text).notes[0]


def test_a_row_of_units_counts(tmp_path):
    text = table("time,ax,ay,az\nms,g,g,g", TIMES * 1000, MOTION)
    signal = only_signal(read_text(tmp_path, text))
    assert (signal.layout.unit, signal.rate_hz) == ("g", pytest.approx(50))


def test_other_measurements_are_plain_channels(tmp_path):
    spot = read_text(tmp_path, table("index,time,Object (°C)", range(60), TIMES, MOTION[:, 2]))
    assert spot.signals["temperature"].layout == Layout(("temperature",), unit="degC")
    power = only_signal(read_text(tmp_path, table("time,V,I", TIMES, MOTION[:, :2])))
    assert power.layout.channels == ("v", "i")


def test_a_column_beside_the_axes_is_kept_when_asked_for(tmp_path):
    text = table("time,ax,ay,az,temp,flex", TIMES, MOTION, GYRO[:, :2])
    assert list(read_text(tmp_path, text).signals) == ["accel", "temperature"]
    kept = only_signal(read_text(tmp_path, text, keep=("temp", "flex")))
    np.testing.assert_array_equal(kept.values[:, 3:], GYRO[:, :2])


@pytest.mark.parametrize("cell", ["", "nan", "None", "n/a", "ovf", "#DIV/0!"])
def test_a_missing_reading_stays_missing(tmp_path, cell):
    values = only_signal(read_text(tmp_path, CLEAN + f"1.2,{cell},2,3\n")).values
    np.testing.assert_array_equal(values[-1], [np.nan, 2, 3])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no rows of numbers"),
        (HEADER, "no rows of numbers"),
        (bytes(range(256)) * 9, "binary file"),
        (CLEAN + "1.2,abc,2,3\n", "line 62 has 'abc' in column 'ax'"),
        (CLEAN + '1.2,"1,234",2,3\n', "line 62 has '1,234'"),
        (EUROPEAN + "1,2;1.234;2;3\n", "line 62 has '1.234'"),
        (EUROPEAN + "1,2;(1,5);2;3\n", r"line 62 has '\(1,5\)'"),
        ("x,y,z\n" + '3,-4,"2,092"\n' * 9, "line 2 has '2,092'"),
        (CLEAN.replace(".", ","), "names 4 columns, but the rows have 8"),
        (CLEAN + "1,2\n" * 40, "40 lines are not rows of 4 values"),
        (motion_csv(header="time,ax (g),ay (mg),az (g)"), "differ in unit"),
        (table("t,wrist_acc_x,ankle_acc_x", TIMES, MOTION[:, :2]), "both .* --columns"),
        (table("ax,ay,az", MOTION), "no clock.* --rate"),
        (table(None, MOTION, GYRO[:, :2]), "no header.* --columns"),
        (table(None, TIMES, MOTION[:, :2]), "rises like a clock.* --columns"),
        (table(None, MOTION, ["a"] * 30 + ["b"] * 30), "holds text.* --columns"),
        (frames_csv(pixels=48), "48 pixels.* --frame"),
        (frames_csv().replace("p7,", "p70,"), "skip or repeat"),
        (table(None, np.tile([65526, 7], (2, 417))), "raw registers"),
        (table(None, np.tile([65526, 7], (2, 384))), "raw registers"),
        (table(None, np.tile(MOTION[:32].ravel(), (2, 8))), "groups of 3.* --columns .* --rate"),
    ],
    ids=lambda value: value if len(value) < 45 else "",
)
def test_what_is_open_or_wrong_is_named(tmp_path, text, message):
    with pytest.raises(FieldelmError, match=f"take.csv: .*{message}"):
        read_text(tmp_path, text)


def test_options_answer_the_questions(tmp_path):
    text = table(None, GYRO[:, 0], MOTION[:, ::-1])
    columns = ("-", "az", "ay", "ax")
    signal = only_signal(read_text(tmp_path, text, columns=columns, rate=25.0, unit="g"))
    np.testing.assert_array_equal(signal.values, MOTION)
    assert (signal.rate_hz, signal.layout.unit) == (pytest.approx(25), "g")
    assert only_signal(read_text(tmp_path, frames_csv(48), frame=(4, 12))).layout.shape == (4, 12)
    with pytest.raises(FieldelmError, match="has 4 columns, but --columns names 3"):
        read_text(tmp_path, text, columns=columns[1:])


def test_what_a_file_states_wins_over_options(tmp_path):
    text = motion_csv(header="time,ax (m/s2),ay (m/s2),az (m/s2)")
    recording = read_text(tmp_path, text, rate=100.0, unit="g")
    signal = only_signal(recording)
    assert (signal.layout.unit, signal.rate_hz) == ("m/s2", pytest.approx(50))
    assert [note.count("was not applied") for note in recording.notes] == [1, 1]


PIXELS = frames(5, 64)
CLOCK = np.arange(5) / 8
SORTED_AS_TEXT = sorted(range(64), key=str)
ROW_LINES = [[joined(row, ", ") + ", \n" for row in frame.reshape(8, 8)] for frame in PIXELS]
FRAME_SPELLINGS = {
    "bare": table(None, PIXELS),
    "counter lines": "".join(f"{n}.0\n{joined(frame)},\n" for n, frame in enumerate(PIXELS)),
    "clock first": table(None, CLOCK * 1000, PIXELS),
    "counter first": table(None, range(5), PIXELS),
    "numbered by pandas": table(joined(range(64)), PIXELS),
    "sorted as text": table(joined(f"p{n}" for n in SORTED_AS_TEXT), PIXELS[:, SORTED_AS_TEXT]),
    "from one": table(joined(["PTAT", *(f"Temp{n + 1}" for n in range(64))]), CLOCK, PIXELS),
    "rows and columns": table(joined(f"r{n // 8}c{n % 8}" for n in range(64)), PIXELS),
    "a list in a cell": "time,pixels\n"
    + "".join(f'12:00:00.{n * 125:03},"{frame.tolist()}"\n' for n, frame in enumerate(PIXELS)),
    "blocks of lines": "\n".join("".join(lines) for lines in ROW_LINES),
    "bracketed blocks": "".join(f"[{''.join(lines)}]\n\n" for lines in ROW_LINES),
}


@pytest.mark.parametrize("spelling", FRAME_SPELLINGS)
def test_frames_are_found(tmp_path, spelling):
    signal = read_text(tmp_path, FRAME_SPELLINGS[spelling], rate=8.0).signals["thermal"]
    assert (signal.layout.shape, signal.layout.channels[63]) == ((8, 8), "p63")
    np.testing.assert_array_equal(signal.values, PIXELS)
    np.testing.assert_allclose(signal.times, CLOCK, atol=1e-6)


def test_a_dead_pixel_keeps_its_place(tmp_path):
    pixels = PIXELS.copy()
    pixels[:, 22] = np.nan
    signal = only_signal(read_text(tmp_path, table(None, pixels), rate=8.0))
    np.testing.assert_array_equal(signal.values, pixels)


def test_a_picture_saved_as_a_grid_is_one_frame(tmp_path):
    picture = frames(24, 32)
    signal = only_signal(read_text(tmp_path, table(None, picture)))
    assert signal.layout.shape == (24, 32)
    np.testing.assert_array_equal(signal.values, picture.reshape(1, -1))


def test_one_table_can_hold_two_sensors(tmp_path):
    pixels = np.full((60, 64), "", dtype=object)
    pixels[::12] = PIXELS
    header = joined(["time,ax,ay,az", *(f"p{n}" for n in range(64))])
    signals = read_text(tmp_path, table(header, TIMES, MOTION, pixels)).signals
    np.testing.assert_array_equal(signals["accel"].values, MOTION)
    np.testing.assert_array_equal(signals["thermal"].values, PIXELS)
    np.testing.assert_array_equal(signals["thermal"].times, TIMES[::12])


SCRAPS = [
    "time",
    "ax",
    "ay",
    "label",
    "p0",
    "1",
    "-2.5",
    "1e999",
    "nan",
    "12:00:01",
    "x:1",
    "1e308",
]
SCRAPS += [",", ",", ",", ";", " ", "\t", "\n", "\n", "\n", '"', "[", " -> ", "0,1,2,3\n", HEADER]


@given(st.lists(st.sampled_from(SCRAPS), max_size=60), st.sampled_from(["", CLEAN]))
def test_any_text_is_read_or_refused(tmp_path, scraps, before):
    try:
        recording = read_text(tmp_path, before + "".join(scraps), rate=10.0)
    except FieldelmError:
        return
    for signal in recording.signals.values():
        assert np.isfinite(signal.times).all() and (np.diff(signal.times) > 0).all()
        assert signal.values.shape == (len(signal.times), len(signal.layout.channels))
