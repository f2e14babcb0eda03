"""Other people's files, exactly as their tools saved them."""

import pytest

from edge.recordings import ReadOptions, read_recordings
from tests.support.files import inspect, only_signal
from tests.support.needs import need_data


def summary_of(name):
    return inspect(need_data(f"as-saved/{name}"))


@pytest.mark.parametrize(
    ("name", "channels", "samples", "rate_hz", "unit", "first"),
    [
        ("fall.4tgf56gt.ingestion-5d794bbc4d-c6mw2.json", 3, 62, 62.5, "m/s2", [-0.3]),
        ("arduino-monitor.txt", 3, 342, 28, "m/s2", [0.94, -0.98, 8.9]),
        ("phyphox-export.zip", 3, 1000, 411.6, "m/s2", [0.37597]),
        ("sensor-logger.csv", 3, 1000, 59.4, "unspecified", [1.42373]),
        ("witmotion-log.txt", 6, 271, None, "g", [0.1006, 0.001, 1.0249]),
    ],
)
def test_motion(name, channels, samples, rate_hz, unit, first):
    [sensor] = summary_of(f"accel/{name}")["sensors"]
    assert (sensor["channels"], sensor["samples"], sensor["unit"]) == (channels, samples, unit)
    assert sensor["rate_hz"] == (rate_hz and pytest.approx(rate_hz, rel=0.01))
    assert sensor["first"][: len(first)] == pytest.approx(first, abs=1e-5)


@pytest.mark.parametrize(
    ("name", "shape", "count", "timed", "first"),
    [
        ("amg8833_counter_line_then_64.txt", (8, 8), 30, False, 27.0),
        ("mlx90640_768_no_header_person.csv", (24, 32), 12, False, 26.75),
        ("mlx90640_datetime_rt_768.csv", (24, 32), 12, True, 25.99),
        ("mlx90640_wio_single_frame.csv", (24, 32), 1, False, 22.52),
        ("d6t1616_warmup.csv", (16, 16), 23, True, 2.415625),
    ],
)
def test_frames(name, shape, count, timed, first):
    [sensor] = summary_of(f"thermal/{name}")["sensors"]
    assert (sensor["shape"], sensor["samples"], sensor["first"][0]) == ([*shape], count, first)
    assert (sensor["rate_hz"] is not None) == timed


def test_an_edge_impulse_export():
    summary = summary_of("accel/edge-impulse-export.zip")
    assert (summary["recordings"], summary["training"], summary["testing"]) == (54, 40, 14)
    assert (len(summary["classes"]), summary["test_only_labels"]) == (4, ["testing"])
    assert (summary["sensors"][0]["channels"], summary["sensors"][0]["rate_hz"]) == (6, 59)


def test_nanoedge_is_read_once_its_channels_and_rate_are_given():
    assert "--columns ax,ay,az --rate" in summary_of("accel/nanoedge.csv")["error"]
    options = ReadOptions(columns=("ax", "ay", "az"), rate=100.0)
    takes = read_recordings(need_data("as-saved/accel/nanoedge.csv"), options)
    assert [only_signal(take).values.shape for take in takes] == [(512, 3)] * 6
    assert only_signal(takes[1]).values[0].tolist() == [0.0177, 0.4328, 0.8853]


def test_raw_registers_are_refused():
    refusal = summary_of("thermal/mlx90640_raw_registers.csv")["error"]
    assert "raw registers, not temperatures" in refusal
