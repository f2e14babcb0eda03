"""Turns a clock as loggers write it into strictly rising times, in which a gap is a jump."""

from dataclasses import dataclass, field

import numpy as np

from edge.arrays import Bools, Floats, Ints
from edge.recordings.options import ReadOptions
from edge.recordings.tables.table import Table
from firmware_bridge.errors import FieldelmError
from firmware_bridge.text.clocks import find_clock, is_date, read_clock, unwrapping
from firmware_bridge.text.columns import meanings
from firmware_bridge.text.names import STAMP, Note, Role
from firmware_bridge.units import TIME_UNITS

NO_CLOCK = "its times make no clock. Check which column holds the time."
_GAP_STEPS = 4
_MOST_TIMELESS = 0.1  # of the rows; a totals row or a torn line may lack a time
RESTART_S = 10.0  # the least pause put where a clock ran backward, so that it reads as a gap
_LONGEST_DELAY_S = 0.25  # for which USB or a serial monitor holds samples back
_LARGEST_BURST = 64
_TICKS_BETWEEN_ANCHORS = 64


@dataclass
class RowTimes:
    """Rows in the order of their times, and notes on what that took."""

    rows: Ints  # the rows to keep, in order
    times: Floats
    notes: list[str] = field(default_factory=list)

    def select(self, rows: Bools | Ints) -> None:
        """Keep only these rows."""
        self.rows, self.times = self.rows[rows], self.times[rows]

    def count(self, cases: Bools, what: str, more: str = "") -> None:
        """Note how often something happened, if it did."""
        if cases.any():
            self.notes.append(Note(what, f"{cases.sum():,}{more}"))

    def drop(self, unwanted: Bools, what: str) -> None:
        """Leave out these rows, if there are any."""
        if unwanted.any():  # or else the times would be copied
            self.select(~unwanted)
        self.count(unwanted, f"{what} were dropped")

    @property
    def steps(self) -> Floats:
        """The seconds from each row to the next."""
        return np.diff(self.times)


def seconds_by_clock(
    table: Table, options: ReadOptions, rate_hz: float | None
) -> tuple[Floats | None, bool, list[str]]:
    """Each row's seconds, if it has a clock or a rate; whether they are ``arrivals``; and notes."""
    if table.rate_hz:
        return np.arange(len(table)) / table.rate_hz, False, []
    columns, rows = meanings(table.names, options.frame), table.numbers
    clock, notes = find_clock(columns, rows, options.time_unit, rate_hz, table.is_log)
    if options.time_unit and TIME_UNITS[options.time_unit] not in clock.values():
        notes.append(f"no clock lacks a unit, so --time-unit {options.time_unit} was not applied")
    texts = [at for at in table.words if columns[at].role is Role.CLOCK]
    unread = [at for at in texts if not rate_hz and len(set(table.words[at])) > 2]
    for at in clock or [at for at in texts if ":" in table.words[at][0]] or unread:
        timeless = np.flatnonzero(~np.isfinite(rows[:, at]))
        if len(timeless) > max(2, _MOST_TIMELESS * len(rows)) and table.names[at] != STAMP:
            raise FieldelmError(
                f"{table.fault_in(at, timeless[0])}, which is no time. Give each row its seconds, "
                "or a time such as 2024-01-31 14:05:09.250."
            )
    if not clock:
        return None, False, notes
    times = read_clock(clock, rows)
    times += unwrapping(times, np.median(np.nan_to_num(np.diff(times, prepend=np.nan))))
    return times, {table.names[at] for at in clock} == {STAMP} and is_date(times[-1]), notes


def mend(clock: Floats, values: Floats, arrivals: bool = False) -> RowTimes | None:
    """The rows with rising times, or None if the clock ticks too seldom to time them.

    ``arrivals`` says that it tells when a computer got each row, not when it was measured.
    """
    line = RowTimes(np.arange(len(clock)), clock)
    line.drop(~np.isfinite(clock), "rows without a time")
    if len(line.rows) < 2:
        return line if len(line.rows) else None
    if not arrivals and line.steps.max() < _GAP_STEPS * line.steps.min():
        return line
    if (line.steps <= 0).any():
        _put_in_order(line)
        # If other rows also share a time, none was written twice: the clock is coarse.
        first, again = (values[line.rows[np.flatnonzero(line.steps == 0) + n]] for n in (0, 1))
        if np.array_equal(first, again, equal_nan=True):
            line.drop(np.append(False, line.steps == 0), "repeated rows")
    return _spread(line, arrivals) if len(line.rows) > 1 else line


def _put_in_order(line: RowTimes) -> None:
    if (line.steps < 0).sum() > 4 * (line.steps > 0).sum():
        line.select(np.arange(len(line.rows))[::-1])
        line.notes.append("its rows run newest first, and were reversed")
    steps = line.steps
    tick = np.median(steps[steps > 0]) if (steps > 0).any() else 0.0
    reach = _GAP_STEPS * tick
    there_and_back = steps[:-1] + steps[1:]
    wild = (np.abs(steps[:-1]) > reach) & (there_and_back >= 0) & (there_and_back <= reach)
    line.drop(np.pad(wild, 1), "rows whose time is far from both neighbours'")
    steps = line.steps
    restarts = steps < -2.5 * tick
    if (late := (steps < 0) & ~restarts).any():
        line.select(np.lexsort((line.times, np.cumsum(np.append(0, restarts)))))
        line.count(late, "rows whose time steps backward a little were put in order")


def _bunched(steps: Floats) -> Bools:
    """The steps inside a bunch of rows that were stamped together, or nearly."""
    brief = steps[(steps >= 0) & (steps <= _LONGEST_DELAY_S)]
    close = (steps >= 0) & (steps <= 0.5 * (brief.mean() if len(brief) else 0))
    in_bursts = 0.3 < close.mean() < 1 - 1 / _LARGEST_BURST
    return close if in_bursts else steps == 0


def _spread(line: RowTimes, arrivals: bool) -> RowTimes | None:
    steps = line.steps
    bunched = _bunched(steps)
    moves = steps[~bunched & (steps > 0)]
    coarse = arrivals or bunched.mean() > 0.05
    if len(moves) < (2 if bunched.mean() > 0.5 else 1):
        return None
    tick = float(np.median(moves))
    period = tick / float(np.median(np.diff(np.flatnonzero(np.r_[True, ~bunched, True]))))
    gap = tick + max(3 * period, _LONGEST_DELAY_S) if coarse else _GAP_STEPS * tick
    breaks = np.flatnonzero((steps < 0) | (steps > gap)) + 1
    line.count(bunched, "rows with a bunched or repeated time were spread evenly")
    line.count(steps < 0, "backward jumps of the clock were treated as gaps")
    line.count(steps > gap, "the clock jumps over gaps", f", the longest {steps.max():.3g} s")
    stretches = np.split(line.times, breaks)
    if coarse or bunched.any():
        ticks = np.split(np.append(True, ~bunched), breaks)
        stretches = [_evenly(*pair, period, coarse) for pair in zip(stretches, ticks, strict=True)]
    times = np.concatenate(stretches)
    pauses = times[breaks] - times[breaks - 1]
    delays = np.where(pauses > 0, 0, max(10 * gap, RESTART_S) - pauses)  # for a restarted clock
    line.times = times + np.bincount(breaks, delays, len(times)).cumsum()
    if not (line.steps > 0).all():
        raise FieldelmError(NO_CLOCK)
    return line


def _evenly(times: Floats, ticked: Bools, period: float, coarse: bool) -> Floats:
    """Times between the rows at which the clock ticked, by their count."""
    anchors = np.flatnonzero(ticked)
    if coarse and len(anchors) > 2:
        # The first tick may have begun before the file did, and neighbouring ticks jitter.
        anchors = anchors[1:]
        count = 2 + len(anchors) // _TICKS_BETWEEN_ANCHORS
        anchors = anchors[np.linspace(0, len(anchors) - 1, count).astype(int)]
    first, last = anchors[0], anchors[-1]
    if last > first:
        period = (times[last] - times[first]) / (last - first)
    rows = np.arange(len(times))
    inside = np.clip(rows, first, last)
    return np.asarray(np.interp(inside, anchors, times[anchors]) + (rows - inside) * period)
