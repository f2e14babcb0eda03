"""Tells a clock or a counter from a measurement by how it behaves, and what its ticks count."""

from collections.abc import Iterator, Sequence

import numpy as np

from firmware_bridge.layout import Floats
from firmware_bridge.text.names import CLOCK, SKIPPED, STAMP, Column, Role, meaning_of
from firmware_bridge.units import TIME_UNITS

ROWS_TO_OVERRULE = 20  # in which a column shows that it is no measurement, whatever its name
_ROWS_TO_BE_SURE = 200  # no movement goes one way for so long
_ROWS_IN_A_SECOND = 500  # at most, in a stream
_MOST_PARTS = 7  # of a clock: from the year to the microsecond
_FRACTIONS = {"millis": 1e3, "micros": 1e6, "nanos": 1e9}
_OVERFLOWS = [2**bits / pace for bits in range(15, 33) for pace in (1e3, 1e6) if 2**bits > 9 * pace]
_WEEKS_S = 27 * 86_400
_SINCE_1970_S = (6e8, 4e9)  # from 1989 to 2096
_SINCE_1900_DAYS = (32_500, 72_000)  # the same years
# How seldom each kind of sensor is usually read. Units are a thousand apart, so this tells them.
LONGEST_STEP_S = {Role.AXIS: 0.5, Role.PIXEL: 15.0, Role.PLAIN: 3600.0}
_LONGEST_PRINTED_STEP_S = 5.0

Clock = dict[int, float]  # each column that holds a part of the time -> its ticks in a second


def rises(values: Floats) -> bool:
    """Whether these values may be a clock's or a counter's."""
    steps = np.diff(values)
    if not len(steps) or (steps < 0).mean() > 0.05:
        return False
    is_coarse = np.isin(steps, (0, 1)).mean() >= 0.9 and (steps >= 0).all()  # rows share a tick
    least = 0.1 if is_coarse else 0.4
    return bool((steps > 0).mean() >= least or (is_date(values[0]) and values[-1] >= values[0]))


def ticks_evenly(values: Floats, slack: float = 0.01) -> bool:
    """Whether these values rise by one step, within this share of it, or within a tick."""
    steps = np.diff(values)
    if not len(steps) or (steps > 0).mean() < 0.95:
        return False
    step = np.median(steps)
    rounding = 1 if step > 2 and is_whole(values) else 0
    return bool((np.abs(steps - step) <= max(slack * step, rounding)).mean() >= 0.65)


def is_clock(values: Floats, may_be_axis: bool) -> bool:
    """Whether only a clock or a counter behaves so. An axis may rise smoothly for a while."""
    if is_date(values[0]) and rises(values) and values[-1] > values[0]:
        return True
    slack = 0.01 if may_be_axis else 0.15
    slack = 0.6 if len(values) >= _ROWS_TO_BE_SURE else slack
    return len(values) >= ROWS_TO_OVERRULE and ticks_evenly(values, slack)


def counts_rows(values: Floats) -> bool:
    """Whether these values go up by one from row to row, but for some rows that were lost."""
    steps = np.diff(values)
    return bool(len(steps) and (steps == 1).mean() >= 0.65 and (steps == 0).mean() < 0.05)


def is_whole(values: Floats) -> bool:
    """Whether these are all whole numbers."""
    return not (values % 1).any()


def is_date(ticks: float) -> bool:
    """Whether this is a time since 1970, in any unit."""
    return any(_SINCE_1970_S[0] < ticks / unit < _SINCE_1970_S[1] for unit in TIME_UNITS.values())


def count_date_columns(rows: Floats) -> int:
    """How many of the first columns hold a date: 20250131, 20250131140509, or 20250131,140509."""
    days = np.where(rows[:, 0] < 1e8, rows[:, 0], rows[:, 0] // 1e6)
    month, day = days // 100 % 100, days % 100
    fits = (days // 1e6 == 20) & (month >= 1) & (month <= 12) & (day >= 1) & (day <= 31)
    if fits.mean() < 0.95 or not is_whole(days[fits]):
        return 0
    times = rows[fits, 1:2]
    is_time = (times >= 0) & (times < 240_000) & (times % 100 < 60) & (times % 10_000 < 6000)
    ticks = np.isin(np.diff(times, axis=0), (0, 1))
    return 1 + bool(ticks.size and is_time.all() and is_whole(times) and ticks.mean() > 0.95)


def split_clock(rows: Floats, may_wait: bool = False) -> dict[int, str] | None:
    """A title for each of the columns that rise only together, as hours, minutes and seconds do.

    With ``may_wait``, None if a few more seconds of a stream may show such a clock.
    """
    for start, parts in _rising_together(rows):
        last, count, titles = parts[:, -1], len(parts.T), _titles_of(parts)
        steps, ticks = np.diff(last), np.diff(parts, axis=0).any(axis=1).sum()
        first, wraps = parts[:, : min(3, count - 1)], steps.min() < 0
        fits = ((first >= 0) & (first < 60)) | ((first >= 2000) & (first < 2100))
        is_dated = count > 2 and fits.all() and (not start or first[0, :2].max() > 1)  # no flags
        if count > 2:  # after other numbers it takes more to tell a clock from a gyroscope at rest
            is_shown = ticks > 2 and (wraps or (last.max() < 60 and not counts_rows(last)))
            is_split = is_dated and (is_shown if start else ticks > 0)
        elif is_date(parts[0, 0]):
            is_split = ticks >= 0.4 * len(steps) and wraps
        else:  # one step of the first may as well be a change of label
            is_split = titles[-1] in _FRACTIONS or (np.ptp(first) > 1 and (wraps or not start))
        is_split = is_split and len(rows) >= ROWS_TO_OVERRULE
        second = next((size for size in _FRACTIONS.values() if last.max() < size), np.inf)
        is_told = len(rows) >= ROWS_TO_OVERRULE and np.ptp(parts[:, -2])
        may_wrap = second <= _ROWS_IN_A_SECOND * np.median(steps) and not is_told
        may_tick = is_dated and last.max() < 60 and not is_split
        is_open = may_tick or (may_wrap and (is_dated or count == 2))
        patience = _ROWS_IN_A_SECOND * (3 if np.ptp(last[-_ROWS_IN_A_SECOND:]) else 1)
        if may_wait and is_open and len(rows) < patience:
            return None
        if is_split:
            return dict(enumerate((("day",) * count + titles)[-count:], start))
    return {}


def _titles_of(parts: Floats) -> tuple[str, ...]:
    """A split clock's finest parts, by where the last starts again. Skipped if that is open."""
    last, count, skipped = parts[:, -1], len(parts.T), (SKIPPED,) * len(parts.T)
    steps, day_time = np.diff(last), ("hour", "minute", "second")
    if steps.min() >= 0 and np.ptp(parts[:, -2]):  # it runs on, as millis() does beside a calendar
        return (*skipped, CLOCK)
    may_number_takes = count == 2 and counts_rows(last) and not is_date(parts[0, 0])
    if may_number_takes or (2 < count < 6 and (parts[0, :3] >= 2000).any()):  # or lacks seconds
        return skipped
    if last.max() < 60 and (not is_whole(last) or np.median(steps) <= 1):
        return day_time if steps.min() >= 0 or steps.min() < -54 else skipped
    full = np.median(steps) - steps.min()
    fitting = (title for title, size in _FRACTIONS.items() if last.max() < size < 1.1 * full)
    return next(((*day_time, title) for title in fitting), skipped)


def _rising_together(rows: Floats) -> Iterator[tuple[int, Floats]]:
    """Each run of columns, near an end of the line, that fall only when one before them rises."""
    count = rows.shape[1]
    for start in (at for at in range(count - 1) if at < _MOST_PARTS or at >= count - _MOST_PARTS):
        moves, width = np.zeros(len(rows) - 1), 0  # how the run changes from row to row
        for values in rows[:, start : start + min(_MOST_PARTS, count - 1)].T:
            starts_again = np.isin(values[:-1], (12, 23, 59)) & (values[1:] <= 1)
            moves = np.where(moves == 0, np.sign(np.diff(values)) + 2 * starts_again, moves)
            if not (moves >= 0).sum() > 0.998 * len(moves):
                break
            width += 1
            if (moves > 0).mean() >= 0.4 or not is_whole(values):
                break
        if width > 1:
            yield start, rows[:, start : start + width]


def find_counter(columns: Sequence[Column], rows: Floats) -> int | None:
    """The column that numbers the samples."""
    named = (at for at, one in enumerate(columns) if one.role in (Role.COUNTER, Role.CLOCK))
    return next((at for at in named if counts_rows(rows[:, at])), None)


def find_clock(
    columns: Sequence[Column], rows: Floats, unit: str | None, rate_hz: float | None, printed: bool
) -> tuple[Clock, list[str]]:
    """The clock that ticks most often, if there is one, and notes on it.

    ``unit`` and ``rate_hz`` are the user's, and ``printed`` says that a board printed the rows.
    """
    clocks = [at for at, one in enumerate(columns) if one.role is Role.CLOCK]
    clocks = [at for at in clocks if np.isfinite(rows[:, at]).any()]
    roles, notes = {column.role for column in columns}, list[str]()
    kind = next((role for role in LONGEST_STEP_S if role in roles), Role.PLAIN)
    for at in sorted(clocks, key=lambda at: _trust_in(columns[at], rows[:, at]), reverse=True):
        pace = TIME_UNITS.get(columns[at].unit or unit or "")
        if not pace:
            pace, notes = _guess_pace(rows[:, at], columns[at].name, kind, rate_hz, printed)
        if pace:
            return {at: pace, **_coarser_parts(columns, rows, at, pace)}, notes
    return {}, notes


def read_clock(clock: Clock, rows: Floats) -> Floats:
    """Each row's seconds."""
    return sum((rows[:, at] / pace for at, pace in clock.items()), np.zeros(len(rows)))


def unwrapping(times: Floats, step: float) -> Floats:
    """What to add to a clock that takes such steps, to undo the jumps in which no time passed.

    A counter overflows at a power of two. A jump of just whole hours is midnight, noon, winter
    time, or a day that was read as a month.
    """
    steps, shifts = times[1:] - times[:-1], np.zeros(len(times))
    jumps = np.flatnonzero((steps < 0) | (steps > _WEEKS_S))
    if len(jumps) and 0 <= step < 1800:
        for size in (*_OVERFLOWS, -3600 * (steps[jumps] // 3600)):
            rest = steps[jumps] + size
            fits = (rest >= 0) & (rest <= (min(4 * step, 1800) or 1))
            shifts[jumps + 1] = np.where(fits, size, shifts[jumps + 1])
    return shifts.cumsum()


def _trust_in(column: Column, ticks: Floats) -> tuple[bool, float, bool, bool]:
    """Whether a clock is the board's, how steadily it ticks, and if it has a unit and a name."""
    steps = np.diff(ticks)
    steadiness = int(max((steps > 0).sum(), (steps < 0).sum())) / max(len(steps), 1)
    is_own = column != meaning_of(STAMP) and steadiness > 0
    return is_own, round(steadiness, 1), bool(column.unit), column.name != CLOCK


def _coarser_parts(columns: Sequence[Column], rows: Floats, finest: int, size: float) -> Clock:
    """The seconds, minutes and hours before a column that soon starts again. A stamp is last."""
    parts, at, ticks = {}, finest - 1, rows[:, finest]
    if size != 1:
        is_fraction = np.nanmax(ticks) < size and columns[at].unit == "s"
        runs_on = np.ptp(rows[:, at]) == 1 and (ticks[1:] > ticks[:-1]).all()
        if not is_fraction or runs_on or not is_whole(rows[:, at]):
            return {}
        parts[at], at = 1.0, at - 1
    for pace in (1 / 60, 1 / 3600):
        if at < 0 or columns[at].role is not Role.CALENDAR or rows[:, at + 1].max() > 60:
            break
        parts[at], at = pace, at - 1
    return parts


def _guess_pace(
    ticks: Floats, name: str, kind: Role, rate_hz: float | None, printed: bool
) -> tuple[float | None, list[str]]:
    """The ticks in a second of a clock that names no unit, and notes. None if it times nothing."""
    known = ticks[np.isfinite(ticks)][:100_000]
    step, middle = _typical_step(known), known[len(known) // 2]
    for pace in TIME_UNITS.values():
        is_dated = _SINCE_1970_S[0] < middle / pace < _SINCE_1970_S[1]
        if is_dated and step / pace < 4 * LONGEST_STEP_S[kind]:
            return pace, []
    longest_days = 0.5 if "date" in name else 2e-5  # as seconds, that would be 50 kHz
    if _SINCE_1900_DAYS[0] < known[0] < _SINCE_1900_DAYS[1] and 0 < step < longest_days:
        return 1 / 86_400, ["its clock was read as a spreadsheet's days"]
    leeway = 1.1 if name == CLOCK else 2  # with no name, it may count something else
    for pace in TIME_UNITS.values():
        if rate_hz and 1 / leeway < step / pace * rate_hz < leeway:
            return pace, []
    if counts_rows(known) and (rate_hz or printed or kind is Role.AXIS):
        return None, [f"its column {name!r} only counts the rows"]
    if rate_hz and name == CLOCK:
        return None, ["a column rises like a clock, but does not fit --rate, and was left out"]
    unit = _unit_by_custom(step, "stamp" in name, kind, printed)
    is_usual = (unit == "s" and step < 2) or (unit == "ms" and "stamp" in name)
    guess = f"its clock names no unit, and was read as {unit}; if that is wrong, give --time-unit"
    return TIME_UNITS[unit], [] if is_usual else [guess]


def _typical_step(ticks: Floats) -> float:
    """The step of one row, even if rows share a tick or come in bursts."""
    steps = np.abs(np.diff(ticks))
    moved = np.flatnonzero(steps)
    if not len(moved):
        return 0.0
    usual = np.median(steps[moved] / np.diff(moved, prepend=-1))
    return float(max(usual, np.sort(steps)[: int(0.95 * len(steps)) or 1].mean()))


def _unit_by_custom(step: float, is_stamp: bool, kind: Role, printed: bool) -> str:
    """``time`` leans to seconds, as we write it; ``timestamp`` and a board's clock lean to ms."""
    longest_s = LONGEST_STEP_S[kind]
    most_seconds = LONGEST_STEP_S[Role.PIXEL] if is_stamp else longest_s
    if kind is Role.AXIS or printed:
        most_seconds, longest_s = 0.25 if is_stamp else 2, min(longest_s, _LONGEST_PRINTED_STEP_S)
    finer = (unit for unit in ("ms", "us") if step / TIME_UNITS[unit] <= longest_s)
    return "s" if step < most_seconds else next(finer, "ns")
