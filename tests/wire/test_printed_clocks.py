"""A stream is timed by the clock or counter that it prints. All values are made up."""

from datetime import datetime, timedelta

import numpy as np
import pytest

from tests.support.files import MOTION, only_signal, read_text, table
from tests.support.wires import decode, lost, rows

STEPS = np.delete(np.arange(63), [2, 30, 31])  # three lines are lost
MILLIS = 7000 + 20 * STEPS + 500 * (STEPS > 40)  # and the sketch pauses once


def printed(line, counts=STEPS):
    def fields(ms, count):
        time = datetime(2025, 5, 17, 12, 59, 52) + timedelta(milliseconds=int(ms))
        clocks = {"ms": ms, "us": ms * 1000, "s": ms / 1000, "epoch": 1_750_000_000_000 + ms}
        return {**clocks, "n": count, "time": time, "whole": ms // 1000, "part": ms % 1000}

    lines = zip(MOTION, MILLIS, counts, strict=True)
    return "".join(line.format(*row, **fields(ms, n)) + "\r\n" for row, ms, n in lines)


@pytest.mark.parametrize(
    ("header", "line"),
    [
        ("", "{ms},{},{},{}"),
        ("", "{us}\t{}\t{}\t{}"),
        ("", "{},{},{},{s}"),
        ("", "{ms} x: {} y: {} z: {}"),
        ("", "x={} y={} z={} t={ms}"),
        ("", "x={} y={} z={} whenever={ms}"),
        ("", '{{"x": {}, "y": {}, "z": {}, "created": {epoch}}}'),
        ("", "I ({ms}) imu: x={} y={} z={}"),
        ("", "[{time:%I:%M:%S.%f %p}] x: {} | y: {} | z: {}"),
        ("", "{time:%d %b %Y %H:%M:%S.%f} -> {},{},{}"),
        ("", "{},{},{},{time:%Y-%m-%dT%H:%M:%S.%fZ}"),
        ("Date,Time,x,y,z\n", "{time:%d/%m/%Y,%H:%M:%S.%f},{},{},{},"),
        ("time (us),x,y,z\n", "{us},{},{},{}"),
        ("second,millisecond,x,y,z\n", "{whole},{part},{},{},{}"),
        ("hour,minute,second,micros,x,y,z\n", "{time:%H,%M,%S,%f},{},{},{}"),
    ],
)
def test_a_printed_clock_times_a_stream_as_it_does_a_file(tmp_path, header, line):
    text = header + printed(line)
    runs = decode("text", b"\n" + text.encode())
    times = np.concatenate([run.times for run in runs])
    np.testing.assert_allclose(times - times[0], (MILLIS - MILLIS[0]) / 1000, atol=1e-5)
    signal = only_signal(read_text(tmp_path, text, "log.txt"))
    assert rows(runs) == signal.values.tolist() == MOTION.tolist()
    assert signal.times[-1] - signal.times[0] == pytest.approx(times[-1] - times[0], abs=0.03)


@pytest.mark.parametrize("line", ["{n},{},{},{}", "seq:{n} x:{} y:{} z:{}", "x:{} y:{} z:{} k:{n}"])
@pytest.mark.parametrize("counts", [STEPS, (STEPS + 225) % 256], ids=["rising", "wrapping"])
def test_a_printed_counter_shows_each_lost_line(line, counts):
    runs = decode("text", b"\n" + printed(line, counts).encode())
    assert (rows(runs), lost(runs)) == (MOTION.tolist(), 3)
    assert all(run.is_counted and run.times is None and not run.after_break for run in runs)


def test_a_counter_leaves_room_for_lost_lines_in_a_file(tmp_path):
    signal = only_signal(read_text(tmp_path, printed("{n},{},{},{}"), rate=50.0))
    np.testing.assert_allclose(signal.times, STEPS / 50)


def test_a_counter_that_starts_again_is_a_break():
    runs = decode("text", b"\n" + printed("{n},{},{},{}", np.arange(60) % 45).encode())
    assert [(len(run.values), run.after_break) for run in runs] == [(45, False), (15, True)]


def test_the_time_that_each_loop_took_is_no_clock():
    [run] = decode("text", b"\n" + printed("x:{} y:{} z:{} time:{n}", 9 + STEPS % 2).encode())
    assert run.times is None


@pytest.mark.parametrize("header", ["", "millis,ax,ay,az\n"])
def test_lines_may_share_a_tick(header):
    ticks = 7000 + np.arange(60) // 2
    runs = decode("text", f"\n{header}{table(None, ticks, MOTION)}".encode())
    times = np.concatenate([run.times for run in runs])
    assert rows(runs) == MOTION.tolist()
    np.testing.assert_allclose(times / times[0], ticks / ticks[0])
