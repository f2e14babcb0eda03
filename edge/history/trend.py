"""Sums the log's minutes: into hours, which are stored, and into the steps of a period, to draw."""

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from msgspec.structs import asdict

from edge.history.log import Log, LogRow, Query, ServiceRun
from edge.protocol.history import TrendStep
from firmware_bridge.errors import UsageError

MAX_STEPS = 2000
HOUR_S = 3600.0
_HIGHEST = ("anomaly", "usual_anomaly", "rms", "velocity", "max_temperature")

Found = tuple[ServiceRun, LogRow]


def sum_hours(log: Log) -> None:
    """Store a row for each hour that is over and has none. It outlives the hour's minutes."""
    for run in log.runs():
        summed_to, hours = _summed_to(log, run), []
        minutes = log.rows_of(run, Query(("minute",), since=summed_to))
        for number, rows in itertools.groupby(minutes, lambda row: int(row.start // HOUR_S)):
            is_over = run.key != log.run_key or (number + 1.05) * HOUR_S < run.length
            if is_over and number * HOUR_S >= summed_to:
                hours.append(_hour(number, list(rows)))
        if hours:
            log.add(run, hours)


def trend(
    log: Log, runs: Sequence[ServiceRun], period: Query, step_s: float, spans: Iterable[Found]
) -> list[TrendStep]:
    """Give the steps in which anything was recorded. ``spans`` are the alarms and outages."""
    since, steps = period.since, dict[int, TrendStep]()
    if not 0 < (period.until - since) / step_s <= MAX_STEPS:
        raise UsageError(f"A trend needs a period with both ends, of up to {MAX_STEPS} steps.")
    count = math.ceil((period.until - since) / step_s)
    for run, row in itertools.chain(_summaries(log, runs, period, step_s), spans):
        if run.began is None:
            continue
        start, end = ((run.began + x - since) / step_s for x in (row.start, row.end))
        is_summary = row.type in ("minute", "hour")
        first, last = ((start + end) / 2,) * 2 if is_summary else (start, end)
        for number in range(max(math.floor(first), 0), min(math.floor(last) + 1, count)):
            step = steps.setdefault(number, TrendStep(number))
            if is_summary:
                _add(step, row.details)
            step.alarm |= row.type == "alarm"
            step.danger |= row.details.get("level") == "danger"
            step.outage |= row.type == "outage"
    return [steps[number] for number in sorted(steps)]


def _summaries(
    log: Log, runs: Sequence[ServiceRun], period: Query, step_s: float
) -> Iterator[Found]:
    """Minutes or, for long steps and where the minutes have made way, hours."""
    for run in runs:
        if run.began is None:
            continue
        own = Query(since=period.since - run.began, until=period.until - run.began)
        minutes_from = math.inf if step_s >= 2 * HOUR_S else log.first_minute_s(run)
        summed_to = 0.0
        for row in log.rows_of(run, own._replace(types=("hour",))):
            if row.start < minutes_from:
                summed_to = max(summed_to, _end_of_hour(row))
                yield run, row
        later = own._replace(types=("minute",), since=max(own.since, summed_to))
        yield from ((run, row) for row in log.rows_of(run, later) if row.start >= summed_to)


def _end_of_hour(row: LogRow) -> float:
    return (row.start // HOUR_S + 1) * HOUR_S


def _summed_to(log: Log, run: ServiceRun) -> float:
    newest = next(log.rows_of(run, Query(("hour",)), at_a_time=1), None)
    return _end_of_hour(newest) if newest else 0.0


def _hour(number: int, minutes: Sequence[LogRow]) -> LogRow:
    total = TrendStep(number)
    for minute in minutes:
        _add(total, minute.details)
    details = {name: asdict(total)[name] for name in ("classes", "unknown_s", "fault_s", *_HIGHEST)}
    return LogRow(-1 - number, "hour", None, minutes[-1].start, minutes[0].end, details)


def _add(step: TrendStep, summary: dict[str, Any]) -> None:
    for label, seconds in summary["classes"].items():
        step.classes[label] = step.classes.get(label, 0.0) + seconds
    step.unknown_s += summary["unknown_s"]
    step.fault_s += summary["fault_s"]
    for name in _HIGHEST:  # version 1 of the log lacks some
        values = [x for x in (getattr(step, name), summary.get(name)) if x is not None]
        setattr(step, name, max(values, default=None))
