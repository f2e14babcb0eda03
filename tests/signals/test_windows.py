"""Where windows lie, and what is in them."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge.signals.grid import Grid, periods_of
from edge.signals.resample import resample
from edge.signals.windows import Cutter, cut
from tests.support.signals import contract_of, frames, motion, room, swinging

STEADY = motion(swinging())


def without(signal, start_s, end_s):
    kept = (signal.times < start_s - 1e-9) | (signal.times >= end_s - 1e-9)
    return replace(signal, times=signal.times[kept], values=signal.values[kept])


def spans(places):
    return [(round(place.start, 3), round(place.end, 3)) for place in places]


@pytest.mark.parametrize("start", [0.0, 0.1, 86_400.07])
def test_windows_hold_exactly_their_samples(start):
    signals = {"accel": motion(STEADY.values, start=start)}
    windows = cut(signals, contract_of(signals, hop_s=0.25))
    expected = [STEADY.values[first : first + 100] for first in range(0, 301, 25)]
    np.testing.assert_array_equal(windows.inputs["accel"], np.float32(expected))
    np.testing.assert_allclose(windows.times - start, np.arange(1, 4.1, 0.25))


def test_a_recording_one_sample_short_has_no_window():
    assert len(cut({"accel": STEADY.rows(0, 99)}, contract_of({"accel": STEADY}))) == 0


def test_no_window_spans_a_gap_and_the_grid_starts_again_after_it():
    windows = cut({"accel": without(STEADY, 1.5, 1.83)}, contract_of({"accel": STEADY}))
    assert spans(windows.places) == [(0, 1), (1.83, 2.83), (2.83, 3.83)]
    assert [place.starts_segment for place in windows.places] == [True, True, False]


def test_a_gap_in_either_sensor_ends_the_segment_of_both():
    signals = {"accel": STEADY, "thermal": frames(room(32))}
    broken = signals | {"thermal": without(signals["thermal"], 1.25, 2.5)}
    windows = cut(broken, contract_of(signals))
    assert spans(windows.places) == [(0, 1), (2.5, 3.5)]
    np.testing.assert_array_equal(windows.inputs["accel"][1], np.float32(STEADY.values[250:350]))


def test_a_few_lost_samples_are_bridged_in_their_place():
    [window] = cut(
        {"accel": without(STEADY.rows(0, 100), 0.5, 0.55)}, contract_of({"accel": STEADY})
    ).inputs["accel"]
    assert np.abs(window - STEADY.values[:100]).max() < 0.4  # of a swing of 3


def test_a_take_is_one_window_however_long():
    contract = contract_of({"accel": STEADY}, "take")
    ramp = motion(np.linspace(0, 1, 250)[:, None] * [1, 2, 3])
    [window] = cut({"accel": ramp}, contract).inputs["accel"]
    np.testing.assert_allclose(window[:, 0], np.linspace(0, 1, 100), atol=0.01)
    assert len(cut({"accel": ramp}, contract, stream=True)) == 2


def test_each_still_is_a_window():
    signals = {"thermal": frames(room(3))}
    windows = cut(signals, contract_of(signals, "still", samples=1, rate_hz=None))
    expected = np.float32(room(3)).reshape(3, 1, 24, 32)
    np.testing.assert_array_equal(windows.inputs["thermal"], expected)


@given(
    st.lists(st.integers(1, 400), max_size=30),
    st.lists(st.tuples(st.floats(0.1, 3.5), st.floats(0.01, 0.6)), max_size=3),
)
def test_a_stream_gets_the_windows_of_its_file_however_it_arrives(stops, holes):
    contract, signal = contract_of({"accel": STEADY}, seconds=0.5, hop_s=0.2), STEADY
    for start, length in holes:
        signal = without(signal, start, start + length)
    grid, periods = Grid(contract), periods_of({"accel": STEADY}, contract)
    places = [
        place
        for stop in [*sorted(stops), len(signal)]
        for place in grid.advance({"accel": signal.rows(0, stop)}, periods)
    ]
    assert places == Cutter(contract, {"accel": signal}, periods).places()


def sine(hz, count):
    """One second of it, sampled in the middle of each period."""
    return np.sin(2 * np.pi * hz * (np.arange(count)[:, None] + 0.5) / count)


@pytest.mark.parametrize("count", [50, 62, 104, 119, 400, 1000])
def test_resampling_keeps_a_slow_sine(count):
    resampled = resample(np.arange(count) / count, sine(7, count), 100)
    np.testing.assert_allclose(resampled[8:-8], sine(7, 100)[8:-8], atol=0.02)


def test_a_lost_sample_is_filled_in_and_moves_no_other():
    whole, kept = sine(31, 100), np.delete(np.arange(100), 40)
    resampled = resample(kept / 100, whole[kept], 100)
    np.testing.assert_allclose(resampled[kept], whole[kept])
    assert resampled[40] == pytest.approx((whole[39] + whole[41]) / 2)


@pytest.mark.parametrize("hz", [70, 93, 160])
def test_downsampling_does_not_fold_a_fast_sine_into_a_slow_one(hz):
    resampled = resample(np.arange(400) / 400, sine(hz, 400), 100)
    assert np.abs(resampled[8:-8]).max() < 0.03
