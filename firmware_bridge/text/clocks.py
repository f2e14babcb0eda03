"""Tells a clock from a measurement, and what its ticks count."""

import numpy as np

from firmware_bridge.layout import Floats
from firmware_bridge.text.names import Column, Role
from firmware_bridge.units import TIME_UNITS

_SINCE_1970_S = (6e8, 4e9)  # from 1989 to 2096
_SINCE_1900_DAYS = (32_500, 72_000)  # the same years
_DAY_S = 86400
# How seldom each kind of sensor is usually read. Units are a thousand apart, so this tells them.
LONGEST_STEP_S = {Role.AXIS: 0.5, Role.PIXEL: 15.0, Role.PLAIN: 3600.0}
_LONGEST_PRINTED_STEP_S = 5.0


def rises(values: Floats) -> bool:
    """Whether these values may be a clock's or a counter's."""
    with np.errstate(invalid="ignore", over="ignore"):
        steps = np.diff(values)
    if not len(steps) or (steps < 0).mean() > 0.05:
        return False
    return bool((steps > 0).mean() >= 0.5 or (is_date(values[0]) and values[-1] >= values[0]))


def ticks_evenly(values: Floats) -> bool:
    """Whether these values rise as evenly as only a clock or a counter does."""
    with np.errstate(invalid="ignore", over="ignore"):
        steps = np.diff(values)
        if not len(steps) or values[0] < 0 or not (steps > 0).all():
            return False
        return bool(np.ptp(steps) <= max(0.05 * steps.min(), 0 if (steps % 1).any() else 1))


def counts_rows(values: Floats) -> bool:
    """Whether these values go up by one from row to row."""
    with np.errstate(invalid="ignore", over="ignore"):
        return len(values) > 1 and bool((np.diff(values) == 1).mean() >= 0.9)


def is_date(ticks: float) -> bool:
    """Whether this is a time since 1970, in any unit."""
    return any(_SINCE_1970_S[0] < ticks / unit < _SINCE_1970_S[1] for unit in TIME_UNITS.values())


def guess_ticks_a_second(
    ticks: Floats, clock: Column, kind: Role, rate_hz: float | None = None, printed: bool = False
) -> tuple[float | None, list[str]]:
    """The pace of a clock that names no unit, and notes. None if it only counts the rows.

    ``kind`` is the kind of sensor that it times, and ``printed`` says that a board printed it.
    """
    known = ticks[np.isfinite(ticks)][:100_000]
    step = _typical_step(known)
    if unit := _unit_of_date(known[len(known) // 2], step, kind):
        return TIME_UNITS[unit], []
    if _is_spreadsheet_date(known[0], step, clock.name):
        return 1 / _DAY_S, ["its clock was read as a spreadsheet's days"]
    if rate_hz and (unit := _unit_for_rate(step, rate_hz)):
        return TIME_UNITS[unit], []
    if counts_rows(known) and not (known % 1).any() and (rate_hz or printed or kind is Role.AXIS):
        return None, [f"its column {clock.name!r} only counts the rows"]
    stamp = "stamp" in clock.name
    unit = _unit_by_custom(step, stamp, kind, printed)
    is_usual = (unit == "s" and step < 2) or (unit == "ms" and stamp)
    guess = f"its clock names no unit, and was read as {unit}; if that is wrong, give --time-unit"
    return TIME_UNITS[unit], [] if is_usual else [guess]


def _typical_step(ticks: Floats) -> float:
    """Of one row, even if rows share a tick or come in bursts."""
    with np.errstate(over="ignore"):
        steps = np.abs(np.diff(ticks))
    moved = np.flatnonzero(steps)
    if not len(moved):
        return 0.0
    usual = np.median(steps[moved] / np.diff(moved, prepend=-1))
    return float(max(usual, np.sort(steps)[: int(0.95 * len(steps)) or 1].mean()))


def _unit_of_date(ticks: float, step: float, kind: Role) -> str | None:
    """The unit in which this is a date since 1970, at a believable rate."""
    for unit, ticks_a_second in TIME_UNITS.items():
        dated = _SINCE_1970_S[0] < ticks / ticks_a_second < _SINCE_1970_S[1]
        if dated and step / ticks_a_second < 4 * LONGEST_STEP_S[kind]:
            return unit
    return None


def _is_spreadsheet_date(ticks: float, step: float, name: str) -> bool:
    """As seconds, such a step would mean 50 kHz or more."""
    return _SINCE_1900_DAYS[0] < ticks < _SINCE_1900_DAYS[1] and (
        0 < step < (0.5 if "date" in name else 2e-5)
    )


def _unit_for_rate(step: float, rate_hz: float) -> str | None:
    fits = (unit for unit, ticks in TIME_UNITS.items() if 0.5 < step / ticks * rate_hz < 2)
    return next(fits, None)


def _unit_by_custom(step: float, stamp: bool, kind: Role, printed: bool) -> str:
    """``time`` leans to seconds, as we write it; ``timestamp`` and a board's clock lean to ms."""
    longest_s = LONGEST_STEP_S[kind]
    if kind is Role.AXIS or printed:
        in_seconds, longest_s = (
            step < (0.25 if stamp else 2),
            min(longest_s, _LONGEST_PRINTED_STEP_S),
        )
    else:
        in_seconds = step < LONGEST_STEP_S[Role.PIXEL if stamp else kind]
    finer = (unit for unit in ("ms", "us") if step / TIME_UNITS[unit] <= longest_s)
    return "s" if in_seconds else next(finer, "ns")
