"""Clocks as loggers write them come out as strictly rising seconds."""

from datetime import datetime, timedelta

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge.recordings.tables.row_times import mend
from fieldelm import FieldelmError
from tests.support.files import MOTION, TIMES, frames, only_signal, read_text, table

STEPS = np.arange(60)


def read(folder, clock, name="time", values=MOTION, **options):
    recording = read_text(folder, table(f"{name},ax,ay,az", clock, values), **options)
    return only_signal(recording), " ".join(recording.notes)


@pytest.mark.parametrize(
    ("name", "clock"),
    [
        ("timestamp", STEPS * 20),
        ("timestamp", TIMES),
        ("Time (ms)", STEPS * 20),
        ("t_us", STEPS * 20_000),
        ("Tid (ms)", STEPS * 20),
        ("time", 45_356.5 + TIMES / 86_400),  # a spreadsheet's days
        ("Marca", 1_700_000_000 + TIMES),  # no name tells these three
        ("", TIMES),
        ("x", TIMES - 0.5),
        ("millis", STEPS * 20),
        ("seconds_elapsed", TIMES),
        ("timestamp", 1_700_000_000 + TIMES),
        ("time", 1_700_000_000_000 + STEPS * 20),
        ("time", 1_700_000_000 * 10**9 + STEPS * 20_000_000),
        ("time", 900_000_000 + STEPS * 20_000),  # micros(), a quarter of an hour after power-up
        ("timestamp", 49 * 10**12 + STEPS * 20_000_000),  # Android's nanoseconds since boot
    ],
)
def test_a_clock_of_numbers(tmp_path, name, clock):
    times = read(tmp_path, clock, name)[0].times
    np.testing.assert_allclose(times - times[0], TIMES, atol=1e-6)


def test_a_guessed_unit_is_reported_and_can_be_overruled(tmp_path):
    assert "read as ms; if that is wrong, give --time-unit" in read(tmp_path, STEPS * 20)[1]
    assert read(tmp_path, STEPS * 20, time_unit="s")[0].times[1] == 20
    assert read(tmp_path, STEPS * 20, rate=50_000.0)[0].times[1] == 20e-6
    assert read(tmp_path, STEPS * 0.75)[0].times[1] == 0.75


def test_a_counter_is_no_clock(tmp_path):
    with pytest.raises(FieldelmError, match="--rate"):
        read(tmp_path, STEPS)
    np.testing.assert_allclose(read(tmp_path, STEPS, rate=50.0)[0].times, TIMES)


@pytest.mark.parametrize(
    "spelling",
    [
        "%Y-%m-%d %H:%M:%S.%f",
        "%Y-%m-%dT%H:%M:%S.%fZ",
        "%Y-%m-%dT%H:%M:%S.%f+05:30",
        "%Y/%m/%d %H:%M:%S.%f",
        "%d/%m/%Y %H:%M:%S.%f",
        "%m/%d/%Y %I:%M:%S.%f %p",
        "%d.%m.%Y %H:%M:%S.%f",
        "%d %b %Y %H:%M:%S.%f",
        "%Y-%m-%d_%H-%M-%S.%f",
        "%Y-%m-%dT%H.%M.%S.%f",
        "%H:%M:%S:%f",
        "%H:%M:%S.%f",
    ],
)
def test_dates_across_midnight(tmp_path, spelling):
    start = datetime(2024, 2, 1, 23, 59, 59, 500_000)
    clock = [(start + timedelta(seconds=time)).strftime(spelling) for time in TIMES]
    signal, notes = read(tmp_path, clock)
    np.testing.assert_allclose(signal.times, TIMES, atol=1e-6)
    assert not notes


def test_of_several_clocks_the_finest_is_used(tmp_path):
    clock = [f"2024-02-01,10:00:{int(time):02},{round(time * 1000)}" for time in TIMES]
    np.testing.assert_allclose(read(tmp_path, clock, "date,time,millis")[0].times, TIMES)


def test_a_clock_that_cannot_be_read_is_named(tmp_path):
    with pytest.raises(FieldelmError, match="line 2 has 'Smarch 10:00:00' in column 'time'"):
        read(tmp_path, ["Smarch 10:00:00"] * 60)
    with pytest.raises(FieldelmError, match=r"hardly ticks.* --rate"):
        read(tmp_path, ["10:00"] * 60)


def test_a_repeated_time_loses_no_sample(tmp_path):
    signal, notes = read(tmp_path, np.where(STEPS == 31, TIMES[30], TIMES))
    np.testing.assert_allclose(signal.times, TIMES)
    assert "repeated time" in notes


@pytest.mark.parametrize(
    ("rows", "note"),
    [
        (np.insert(STEPS, 30, 30), "repeated rows"),
        (np.repeat(STEPS, 2), "repeated rows"),
        (np.r_[:30, 31, 30, 32:60], "backward"),
        (STEPS[::-1], "newest first"),
    ],
)
def test_rows_are_put_back_in_order(tmp_path, rows, note):
    signal, notes = read(tmp_path, TIMES[rows], values=MOTION[rows])
    np.testing.assert_array_equal(signal.times, TIMES)
    np.testing.assert_array_equal(signal.values, MOTION)
    assert note in notes


@pytest.mark.parametrize("wild", [0.0, 1e9])
def test_one_wild_time_costs_one_row(tmp_path, wild):
    signal, notes = read(tmp_path, np.where(STEPS == 30, wild, TIMES))
    np.testing.assert_array_equal(signal.times, np.delete(TIMES, 30))
    assert "dropped: 1" in notes


def test_a_gap_stays_a_jump(tmp_path):
    clock = TIMES + 5 * (STEPS >= 30)
    signal, notes = read(tmp_path, clock)
    np.testing.assert_array_equal(signal.times, clock)
    assert "gaps: 1, the longest 5.02 s" in notes


def test_a_restart_becomes_a_gap(tmp_path):
    signal, notes = read(tmp_path, np.tile(TIMES[:30], 2))
    np.testing.assert_array_equal(signal.values, MOTION)
    np.testing.assert_allclose(np.delete(np.diff(signal.times), 29), 0.02)
    assert np.diff(signal.times)[29] >= 10 and "backward" in notes


TRUE = 0.37 + np.arange(2000) / 100
COARSE_CLOCKS = {
    "whole seconds": np.floor(TRUE),
    "a 64 Hz system timer": np.floor(TRUE * 64) / 64,
    "USB bursts": np.ceil(TRUE / 0.05 - 1e-6) * 0.05 + np.arange(2000) * 1e-6,
}


@pytest.mark.parametrize("kind", COARSE_CLOCKS)
def test_a_coarse_clock_gives_even_times_and_keeps_its_gap(tmp_path, kind):
    clock = COARSE_CLOCKS[kind]
    after = int(np.searchsorted(clock, 10.0))
    clock = clock + 7 * (clock >= 10)
    signal, _ = read(tmp_path, clock, "time (s)", frames(2000, 3))
    steps = np.diff(signal.times)
    np.testing.assert_allclose(np.delete(steps, after - 1), 0.01, rtol=0.02)
    assert steps[after - 1] == pytest.approx(7, abs=0.1)


@given(st.lists(st.sampled_from([0, 0, 1e-4, 0.01, 0.01, 0.01, -0.01, -3, 5, np.nan]), min_size=1))
def test_any_clock_comes_out_rising(steps):
    clock = np.where(np.isnan(steps), np.nan, np.nancumsum(steps))
    if line := mend(clock, np.arange(len(clock))[:, None]):
        assert (np.diff(line.times) > 0).all()
        assert len(set(line.rows)) == len(line.times)
        assert len(line.rows) == len(clock) or "dropped" in " ".join(line.notes)
