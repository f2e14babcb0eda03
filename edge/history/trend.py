"""Sums the minutes of a period into equal steps, to draw."""

import math
from collections.abc import Sequence
from typing import Any

from edge.history.diary import highest
from edge.history.log import Log, Query, ServiceRun
from edge.protocol.history import TrendStep
from firmware_bridge.errors import UsageError

MAX_STEPS = 2000


def trend(
    log: Log, runs: Sequence[ServiceRun], since: float, until: float, step_s: float
) -> list[TrendStep]:
    """The steps in which anything was recorded, each with its number counted from ``since``."""
    if not 0 < (until - since) / step_s <= MAX_STEPS:
        raise UsageError(f"A trend needs a period with both ends, of up to {MAX_STEPS} steps.")
    last = math.ceil((until - since) / step_s) - 1
    steps: dict[int, TrendStep] = {}
    for run, entry in log.find(runs, Query(("minute", "alarm", "outage"), None, since, until)):
        if run.began is None:
            continue
        start, end = (int((run.began + x - since) // step_s) for x in (entry.start, entry.end))
        if entry.type != "minute":
            for number in range(max(start, 0), min(end, last) + 1):
                setattr(steps.setdefault(number, TrendStep(number)), entry.type, True)
        elif start >= 0:
            _add(steps.setdefault(start, TrendStep(start)), entry.details)
    return [steps[number] for number in sorted(steps)]


def _add(step: TrendStep, minute: dict[str, Any]) -> None:
    for label, seconds in minute["classes"].items():
        step.classes[label] = step.classes.get(label, 0.0) + seconds
    step.unknown_s += minute["unknown_s"]
    step.fault_s += minute["fault_s"]
    step.anomaly = highest(step.anomaly, minute["anomaly"])
    step.rms = highest(step.rms, minute["rms"])
    step.max_temperature = highest(step.max_temperature, minute["max_temperature"])
