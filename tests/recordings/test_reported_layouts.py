"""Layouts from public reports, read from their own files by ``fieldelm inspect``."""

import json

import numpy as np
import pytest

from tests.support.files import advised, inspect
from tests.support.needs import need_data
from tests.support.wires import decode, rows

XYZ = ["ax", "ay", "az"]


def expected_of(name):
    folder = need_data("misread-layouts")
    return folder / name, json.loads((folder / "expected.json").read_text())[name]


STREAMS = ["date-comma-time.txt", "sixteen-then-ambient.txt", "nul-after-newline.txt"]
TEXTS = ["am-pm-prefix.txt", "clock-then-tag.csv", "chip-name-then-xyz.txt", "created-at.csv"]
TEXTS += ["grouped-epoch.csv", "printer-raw.csv", "waveform-x-y.csv"]
OTHERS = ["no-x-column.lvm", "dotted-time-names", "one-frame-24x32.npy", "card-log-stamped.TXT"]


@pytest.mark.parametrize("name", STREAMS + TEXTS + OTHERS)
def test_a_layout_reads_right(name):
    path, right = expected_of(name)
    [sensor] = inspect(path, *right.get("args", ()))["sensors"]
    channels = sensor["channel_names"] or ["{}x{} pixels".format(*sensor["shape"])]
    assert right["channels"] in (channels, [f"p{n}" for n in range(sensor["channels"])])
    assert (sensor["samples"], sensor["unit"]) == (right["samples"], right["unit"])
    assert sensor["first"][: len(right["first"])] == pytest.approx(right["first"])
    if right["how"] == "file":
        assert sensor["rate_hz"] == (right["rate"] and pytest.approx(right["rate"], rel=0.001))


@pytest.mark.parametrize("name", STREAMS + TEXTS)
def test_a_layout_reads_right_from_a_port(name):
    path, right = expected_of(name)
    runs = decode("text", b"\n", *path.read_bytes().splitlines(keepends=True))
    assert np.shape(rows(runs)) == (right["samples"], len(right["channels"]))
    assert rows(runs)[0] == right["first"]
    assert {run.layout and run.layout.channels for run in runs} <= {None, (*right["channels"],)}


def test_a_clock_split_over_columns_is_named_and_both_fixes_work():
    path, _ = expected_of("hour-minute-second-micros.csv")
    refusal = inspect(path)["error"]
    assert "parts of a clock" in refusal
    skipping = *advised(refusal, "--columns"), "--rate", 20_000
    for fix in (skipping, ("--columns", "hour,minute,second,micros,across,up")):
        [sensor] = inspect(path, *fix)["sensors"]
        assert (sensor["first"], sensor["rate_hz"]) == ([0.4, -0.2], pytest.approx(20_000))


def test_takes_as_long_as_a_frame_are_doubted_and_the_fix_works():
    path, _ = expected_of("takes-of-256.csv")
    summary = inspect(path, *advised(inspect(path)["notes"][0], "--columns", "--rate"))
    [sensor] = summary["sensors"]
    assert (summary["recordings"], sensor["channels"], sensor["samples"]) == (30, 1, 30 * 256)


def test_counts_printed_unsigned_are_pointed_out():
    path, _ = expected_of("wrapped-counts.csv")
    assert "Print them as signed numbers" in inspect(path)["notes"][0]
    assert "unsigned" in decode("text", b"\n" + path.read_bytes())[-1].notes[0]


# The other files of this folder are read in test_files_and_streams.py.
@pytest.mark.parametrize(
    ("name", "options", "right"),
    [
        ("start-time-and-rate-rows.csv", "", {"samples": 100, "rate_hz": 32}),
        ("bursty-clock.csv", "", {"samples": 600, "rate_hz": pytest.approx(100, rel=0.01)}),
        ("log-prefix-idf.txt", "", {"rate_hz": 50}),
        ("millis-first.txt", "", {"rate_hz": 50}),
        ("json-lines-pixels.txt", "", {"rate_hz": 10}),
        ("bracketed-groups.txt", "", {"unit": "mg", "gyro_unit": "deg/s"}),
        ("t1-to-t16.csv", "--frame 4x4", {"samples": 40, "shape": [4, 4]}),
        ("columns-drops-units.csv", "--columns time,ax,ay,az,-,-,-", {"unit": "g"}),
        ("accel-and-gyro-files", "", {"channel_names": [*XYZ, "gx", "gy", "gz"]}),
        (
            "two-accelerations-trailing-comma.csv",
            "--columns time,ax,ay,az,-,-,-",
            {"channel_names": XYZ, "first": [0.3, -0.45, 0.8]},
        ),
    ],
)
def test_an_earlier_case_still_reads_right(name, options, right):
    [sensor] = inspect(need_data(f"misread/{name}"), *options.split())["sensors"]
    assert {key: sensor[key] for key in right} == right


def test_earlier_cases_still_name_their_cause():
    assert "hexadecimal" in inspect(need_data("misread/hex-values.txt"))["error"]
    assert "'ANN' and 'Ann'" in inspect(need_data("misread/group-case.csv"))["notes"][-1]
