"""Sums the minutes of a period into equal steps, to draw."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from edge.history.diary import highest
from edge.history.log import Log, Query, ServiceRun
from firmware_bridge.errors import UsageError

MAX_STEPS = 2000


@dataclass
class _Step:
    classes: Counter[str] = field(default_factory=Counter)  # seconds in each
    unknown_s: float = 0.0
    fault_s: float = 0.0
    anomaly: float | None = None  # each of these three is the highest of any minute
    rms: float | None = None
    max_temperature: float | None = None
    alarm: bool = False
    outage: bool = False

    def add(self, minute: dict[str, Any]) -> None:
        self.classes.update(minute["classes"])
        self.unknown_s += minute["unknown_s"]
        self.fault_s += minute["fault_s"]
        self.anomaly = highest(self.anomaly, minute["anomaly"])
        self.rms = highest(self.rms, minute["rms"])
        self.max_temperature = highest(self.max_temperature, minute["max_temperature"])


def trend(
    log: Log, runs: Sequence[ServiceRun], since: float, until: float, step_s: float
) -> list[dict[str, Any]]:
    """The steps in which anything was recorded, each with its number counted from ``since``."""
    if not 0 < (until - since) / step_s <= MAX_STEPS:
        raise UsageError(f"A trend needs a period with both ends, of up to {MAX_STEPS} steps.")
    last = math.ceil((until - since) / step_s) - 1
    steps: dict[int, _Step] = {}
    for run, entry in log.find(runs, Query(("minute", "alarm", "outage"), None, since, until)):
        if run.began is None:
            continue
        start, end = (int((run.began + x - since) // step_s) for x in (entry.start, entry.end))
        if entry.type != "minute":
            for number in range(max(start, 0), min(end, last) + 1):
                setattr(steps.setdefault(number, _Step()), entry.type, True)
        elif start >= 0:
            steps.setdefault(start, _Step()).add(entry.details)
    return [
        {"step": number} | vars(step) | {"classes": dict(step.classes)}
        for number, step in sorted(steps.items())
    ]
