"""The stored log: its room, its hours, its dates and its damage."""

import ctypes
import os
import time
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import pytest

from edge.history.entries import find_entries
from edge.history.log import Log, LogRow, Query
from edge.history.trend import sum_hours
from edge.protocol.history import History
from edge.service.clock import Clock, Dating
from tests.support.damage import files_in
from tests.support.remembering import NOON

HOUR_S, DAY_S, YEAR_S = 3600, 86_400, 365 * 86_400
ROOMY = 50_000_000


def minute(number):
    """Its velocity is its hour."""
    details = {"seconds": 60, "classes": {"on": 60}, "unknown_s": 0, "fault_s": 0}
    figures = {"anomaly": 0.5, "rms": 1, "max_temperature": None, "velocity": number // 60}
    return LogRow(number, "minute", "on", 60.0 * number, 60.0 * number + 60, details | figures)


def write_days(log, days, limit_bytes):
    alarm = {"seconds": 5, "peak": 2, "change": "louder"}
    log.write([LogRow(-(10**6), "alarm", None, 5.0, 10.0, alarm)], 10, None, limit_bytes)
    for first in range(0, days * 1440, 720):
        rows = [minute(number) for number in range(first, first + 720)]
        log.write(rows, rows[-1].end, Dating(NOON, True), limit_bytes)
        sum_hours(log)


def ask(log, **query):
    return list(find_entries(log, History(**query)))[-1]


@pytest.fixture
def log(tmp_path):
    with closing(Log(tmp_path, pytest.fail)) as log:
        yield log


@pytest.mark.parametrize("step_s", [HOUR_S, DAY_S])
def test_old_minutes_make_way_while_their_hours_and_alarms_stay(log, tmp_path, step_s):
    write_days(log, 10, 700_000)
    kept = [row.number for _, row in log.find(log.runs(), Query(("minute",)))]
    assert sum(path.stat().st_size for path in files_in(tmp_path)) <= 700_000
    assert kept == list(range(14_399, kept[-1] - 1, -1))
    assert 1000 < len(kept) < 7000
    reply = ask(log, since=NOON, until=NOON + 10 * DAY_S, step_s=step_s)
    assert [entry.type for entry in reply.entries] == ["alarm"]
    assert [step.classes for step in reply.trend] == [{"on": step_s}] * (10 * DAY_S // step_s)
    assert all(x.velocity == (x.step + 1) * step_s // HOUR_S - 1 for x in reply.trend)


def test_a_minute_is_drawn_in_the_step_that_holds_most_of_it(log):
    log.write([minute(0)], 60, Dating(NOON - 5, True), ROOMY)
    trend = ask(log, since=NOON - 600, until=NOON + 600, step_s=60).trend
    assert [step.step for step in trend] == [10]


def test_one_damaged_page_costs_only_its_own_entries(tmp_path):
    with closing(Log(tmp_path, pytest.fail)) as log:
        write_days(log, 2, ROOMY)
    path = tmp_path / "history" / "log.sqlite"
    content = bytearray(path.read_bytes())
    leaves = [at for at in range(0, len(content), 1024) if content[at] == 0x0A]
    at = leaves[len(leaves) // 2]
    content[at : at + 1024] = b"\xa5" * 1024
    path.write_bytes(content)
    losses = []
    with closing(Log(tmp_path, losses.append)) as log:
        found = [row.number for _, row in log.find(log.runs(), Query(("minute",)))]
        assert log.runs()[0].began == NOON
    assert 2850 < len(found) == len(set(found)) < 2880
    assert (found[0], found[-1]) == (2879, 0)
    assert ["damaged" in loss for loss in losses] == [True]


@pytest.mark.parametrize("is_synced", [False, True])
def test_a_run_whose_clock_was_a_year_ahead_costs_no_other_run_its_date(tmp_path, is_synced):
    for began in (NOON, NOON + YEAR_S, NOON + 100, NOON + 200):
        with closing(Log(tmp_path, pytest.fail)) as log:
            log.write([minute(0)], 60, Dating(began, is_synced), ROOMY)
            dates = [run.began for run in log.runs()]
    assert dates == [NOON, None, NOON + 100, NOON + 200]


def test_a_date_set_by_hand_is_trusted_until_the_next_boot(monkeypatch):
    wall = [NOON - DAY_S]
    unsynchronised = SimpleNamespace(adjtimex=lambda _: 5)  # and a board with no battery clock
    monkeypatch.setattr(ctypes, "CDLL", lambda _: unsynchronised)
    monkeypatch.setattr(
        Path, "exists", lambda path, **_: path.name == "device-tree" or os.access(path, os.F_OK)
    )
    monkeypatch.setattr(time, "time", lambda: wall[0] + time.clock_gettime(time.CLOCK_BOOTTIME))
    first = Clock()
    assert first.dating() is None
    wall[0] = NOON
    assert first.date() == pytest.approx(time.time(), abs=1)
    assert Clock(first.booted).dating() is not None
    wall[0] += 600
    assert Clock(first.booted).dating() is None
