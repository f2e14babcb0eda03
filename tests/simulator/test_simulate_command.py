import json
import subprocess
from contextlib import contextmanager

import numpy as np
import pytest

from fieldelm import FieldelmError
from firmware_bridge.sources import capture
from tests.support.cli import FIELDELM, fieldelm
from tests.support.ports import read_until
from tests.support.wires import ACCEL, GRID, some_values

VALUES = {"accel": some_values(ACCEL, 200), "thermal": some_values(GRID, 20)}


@pytest.fixture
def pair(tmp_path):
    for name, layout in (("accel", ACCEL), ("thermal", GRID)):
        table = np.column_stack([np.linspace(0, 2, len(VALUES[name]), False), VALUES[name]])
        header = ",".join(["time", *layout.channels])
        np.savetxt(tmp_path / f"a__1.{name}.csv", table, "%.17g", ",", header=header, comments="")
    return tmp_path / "a__1.thermal.csv"


@contextmanager
def simulating(*arguments):
    command = [*FIELDELM, "simulate", *map(str, arguments), "--speed", "20", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        try:
            assert b"Waiting for a reader" in process.stderr.readline()
            yield process
        finally:
            process.terminate()


def read_to_the_end(process, *sensors, capture=None):
    blocks = read_until(lambda _: process.poll() == 0, *sensors, capture=capture)
    names = {block.sensor for block in blocks}
    return {n: np.concatenate([b.values for b in blocks if b.sensor == n]) for n in names}


def test_one_link_plays_the_named_files_sensor(pair, tmp_path):
    link = tmp_path / "port"
    with simulating(pair, "--link", link) as process:
        read = read_to_the_end(process, f"thermal={link},rate=10")
        played = json.load(process.stdout)
    np.testing.assert_array_equal(read["thermal"], VALUES["thermal"])
    assert played == {"sensors": [{"name": "thermal", "port": str(link), "samples": 20}]}


def test_one_framed_link_plays_both(pair, tmp_path):
    link = tmp_path / "port"
    with simulating(pair, "--link", link, "--format", "framed") as process:
        read = read_to_the_end(process, f"accel={link}", f"thermal={link}")
    for name, values in VALUES.items():
        np.testing.assert_allclose(read[name], values, atol=1e-5)


def test_a_pair_is_captured_and_replayed_exactly(pair, tmp_path):
    links = [f"--link={name}={tmp_path / name}" for name in VALUES]
    sensors = [f"{name}={tmp_path / name},rate=50" for name in VALUES]
    with simulating(pair, *links) as process:
        live = read_to_the_end(process, *sensors, capture=tmp_path / "bytes.jsonl")
    with simulating(tmp_path / "bytes.jsonl", *links) as process:
        replayed = read_to_the_end(process, *sensors)
    np.testing.assert_equal(live, VALUES)
    np.testing.assert_equal(replayed, VALUES)


def test_termination_removes_the_link(pair, tmp_path):
    with simulating(pair, "--link", tmp_path / "port", "--loop"):
        assert (tmp_path / "port").is_char_device()
    assert not (tmp_path / "port").is_symlink()


@pytest.mark.parametrize(
    ("arguments", "exit_code", "fix"),
    [
        (["--link", "imu=port"], 2, "--link accel=/tmp/accel --link thermal=/tmp/thermal"),
        (["--link", "accel=port", "--link", "thermal=port"], 2, "--format framed"),
        (["--link", "port", "--format", "witmotion"], 1, "Choose another format"),
        (["--link", "no/folder/port"], 1, "Cannot create"),
    ],
)
def test_a_mistake_names_the_fix_and_leaves_no_link(pair, tmp_path, arguments, exit_code, fix):
    assert fix in fieldelm("simulate", pair, *arguments, exit_code=exit_code, cwd=tmp_path).stderr
    assert not (tmp_path / "port").is_symlink()


def test_a_capture_stops_at_its_limit_and_survives_being_cut_off(tmp_path, monkeypatch):
    monkeypatch.setattr(capture, "LARGEST_CAPTURE", 1000)
    path = tmp_path / "bytes.jsonl"
    writer = capture.CaptureWriter(path)
    for number in range(100):
        writer.write(number, "accel", 9600, bytes(range(256)))
    writer.close()
    path.write_bytes(path.read_bytes()[:-9].replace(b"\n", b"\r\n\r\n"))
    assert [chunk.data for chunk in capture.read_capture(path)] == [bytes(range(256))] * 2
    with pytest.raises(FieldelmError, match="already exists"):
        capture.CaptureWriter(path)


@pytest.mark.parametrize(
    ("text", "cause"),
    [('{"fieldelm_capture":2}\n', "newer"), ('{"fieldelm_capture":1}\n{"time":\n', "Line 2")],
)
def test_a_newer_or_damaged_capture_is_named(tmp_path, text, cause):
    (tmp_path / "bytes.jsonl").write_text(text)
    with pytest.raises(FieldelmError, match=cause):
        list(capture.read_capture(tmp_path / "bytes.jsonl"))
