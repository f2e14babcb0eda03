"""A fix that a message advises gives the right result when followed. Values are made up."""

import re

import numpy as np
import pytest

from tests.support.files import (
    GYRO,
    MOTION,
    TIMES,
    advised,
    frames,
    impulse_sample,
    inspect,
    motion_csv,
    table,
    write_files,
)

FIRST, PIXELS = MOTION[0].tolist(), frames(6, 48)
WAVES = np.sin(np.arange(640).reshape(10, 64) / 3).round(3)
DRIFTS = (25 + np.random.default_rng(0).normal(0, 0.05, (10, 64)).cumsum(axis=1)).round(2)
SPOT = np.exp(-((np.mgrid[-96:96, -128:128] ** 2).sum(axis=0)) / 2000)
PICTURE = np.random.default_rng(0).normal(22 + 10 * SPOT, 0.1).round(2)
WORDS = ["a"] * 30 + ["b"] * 30


def said(summary):
    return summary.get("error") or " ".join(summary["notes"])


@pytest.mark.parametrize(
    ("content", "options", "right"),
    [
        (table("x,y,z", MOTION), "--rate", {"rate_hz": 100, "first": FIRST}),
        (table(None, TIMES, MOTION[:, :2]), "--columns", {"rate_hz": 50, "first": FIRST[:2]}),
        (table(None, MOTION[:, :2]), "--columns --rate", {"rate_hz": 100, "first": FIRST[:2]}),
        (table(None, WORDS, TIMES, MOTION), "--columns", {"rate_hz": 50, "first": FIRST}),
        (table(None, np.tile(MOTION.ravel(), (2, 1))), "--columns --rate", {"first": FIRST}),
        (table(None, WAVES), "--columns --rate", {"samples": 640, "channels": 1}),
        (table(None, DRIFTS), "--columns --rate", {"samples": 640, "channels": 1}),
        (table(None, WAVES), "--frame", {"samples": 10, "shape": [8, 8]}),
        (impulse_sample(MOTION / 9.8), "--unit", {"unit": "g"}),
    ],
    ids=lambda value: value if isinstance(value, str) and value.startswith("--") else "",
)
def test_options_work_as_they_stand_in_the_message(tmp_path, content, options, right):
    name = "a.csv" if isinstance(content, str) else "a.json"
    path = write_files(tmp_path, {name: content}) / name
    [sensor] = inspect(path, *advised(said(inspect(path)), *options.split()))["sensors"]
    assert {key: sensor[key] for key in right} == right


@pytest.mark.parametrize(
    ("text", "advice", "fix", "right"),
    [
        (table("t,x,y,z", TIMES * 1000, MOTION), "--time-unit", "--time-unit us", {"rate_hz": 5e4}),
        ("dt,0.1\n" + table("x,y,z", MOTION), "give --rate", "--rate 25", {"rate_hz": 25}),
        (
            table("t,left_acc_x,right_acc_x", TIMES, GYRO[:, 0], MOTION[:, 0]),
            "--columns, using '-'",
            "--columns time,-,ax",
            {"first": FIRST[:1], "rate_hz": 50},
        ),
        (table(None, PIXELS), "--frame ROWSxCOLUMNS", "--frame 4x12", {"shape": [4, 12]}),
        (table(None, PIXELS.reshape(-1, 8)), "rows of frames", "--frame 6x8", {"samples": 6}),
        (table(None, PICTURE), "rows of frames", "--frame 192x256", {"shape": [192, 256]}),
        (
            table(None, TIMES[:6], PIXELS, ["a"] * 3 + ["b"] * 3),
            "--columns time,pixels,label",
            "--frame 4x12 --columns time,pixels,label",
            {"first": PIXELS[0].tolist(), "rate_hz": 50},
        ),
    ],
    ids=lambda value: value if isinstance(value, str) and value.startswith("--") else "",
)
def test_options_work_with_the_users_values(tmp_path, text, advice, fix, right):
    path = write_files(tmp_path, {"a.csv": text}) / "a.csv"
    assert advice in said(inspect(path))
    [sensor] = inspect(path, *fix.split())["sensors"]
    assert {key: sensor[key] for key in right} == right


COUNTS = (MOTION * 100).astype(int)
LINES = "".join("x:{} y:{} z:{}\n".format(*row) for row in MOTION)
RENAMED = "".join("AccX={} AccY={} AccZ={}\n".format(*row) for row in MOTION[:30])
HEXADECIMAL = table(None, [[f"{n:X}" for n in row] for row in COUNTS % 2**16])


@pytest.mark.parametrize(
    ("before", "advice", "after"),
    [
        (table(None, COUNTS % 2**16), "subtract 65,536", table(None, COUNTS)),
        (HEXADECIMAL, "signed decimal", table(None, COUNTS)),
        (LINES + RENAMED, "line 61, 'AccX=0.69.* Keep one kind", LINES),
        (
            motion_csv().replace(".", ","),
            "by semicolons",
            motion_csv().replace(",", ";").replace(".", ","),
        ),
        (
            table("t,x,y,z,what", TIMES, MOTION, WORDS),
            "call it 'label'",
            table("t,x,y,z,label", TIMES, MOTION, WORDS),
        ),
        (
            motion_csv(header="t,x (g),y (g),z (g)"),
            "looks like m/s2.* its header",
            motion_csv(header="t,x (m/s2),y (m/s2),z (m/s2)"),
        ),
    ],
    ids=lambda value: value if len(value) < 40 else "",
)
def test_a_file_that_is_mended_as_advised_reads_without_a_word(tmp_path, before, advice, after):
    write_files(tmp_path, {"before.csv": before, "after.csv": after})
    assert re.search(advice, said(inspect(tmp_path / "before.csv", "--rate", 50)))
    summary = inspect(tmp_path / "after.csv", "--rate", 50)
    assert (summary["sensors"][0]["samples"], summary["notes"]) == (60, [])


def test_a_file_of_another_kind_is_read_once_it_is_renamed(tmp_path):
    write_files(tmp_path, {"a/1.xml": motion_csv()})
    assert "end their names with .txt" in inspect(tmp_path)["error"]
    (tmp_path / "a/1.xml").rename(tmp_path / "a/1.txt")
    assert inspect(tmp_path)["sensors"][0]["first"] == FIRST
