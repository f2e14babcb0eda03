"""Tells when a sensor cannot be relied on, and when it can again.

An outage ends once its sensor has worked for a while, and for longer than it lately did between
two failures. So a cable that flaps gives one outage.
"""

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from msgspec.structs import replace

from edge.engine.results import Outage
from edge.engine.spans import Spans
from edge.signals.faults import Fault
from edge.signals.grid import Place

HELD_S = 1.0  # for which windows must be faulty
EXCUSES = ("moved", "timing")
RECOVERY_S, LONGEST_FLAP_S = 10.0, 60.0
SHORTEST_PAUSE_S, MOST_DUTY, PAUSE_SLACK = 20.0, 0.25, 1.5  # of a sensor that sends snapshots


@dataclass
class _Record:
    """How one sensor has been doing."""

    faulty_since: float = math.inf
    sound_since: float = math.inf
    patience_s: float = RECOVERY_S
    has_failed: bool = False


class OutageDetector:
    """Opens and closes each sensor's outages. ``trouble`` has the cause for those failing now."""

    def __init__(self, spans: Spans) -> None:
        self.trouble: dict[str, str] = {}
        self._spans = spans
        self._records: defaultdict[str, _Record] = defaultdict(_Record)

    def feed(self, place: Place, sensors: Iterable[str], faults: list[Fault]) -> list[Outage]:
        """Give the starts and ends that one window's faults cause."""
        causes = {x.sensor: x.kind for x in reversed(faults) if x.blinds} if faults else {}
        lines = []
        for name in sensors:
            if name not in causes:
                lines += self.works(name, place.start, place.end)
                continue
            record = self._records[name]
            record.faulty_since = min(record.faulty_since, place.end)
            # An excuse matters only once it has held off what would have been an alarm.
            held_s = max(HELD_S, 2 * (place.end - place.start) * (causes[name] in EXCUSES))
            if name in self._spans.outages or place.end - record.faulty_since >= held_s:
                lines += self.fails(name, causes[name], record.faulty_since, place.end)
        return lines

    def fails(self, sensor: str, cause: str, since: float, time: float) -> list[Outage]:
        """Note that a sensor is failing. Gives a start, unless its outage is open already."""
        record, self.trouble[sensor] = self._records[sensor], cause
        worked_s, record.sound_since = since - record.sound_since, math.inf
        if worked_s > LONGEST_FLAP_S:
            record.patience_s = RECOVERY_S
        elif record.has_failed:
            record.patience_s = max(record.patience_s, 2 * worked_s)
        record.has_failed = True
        if outage := self._spans.outages.get(sensor):
            if outage.cause != cause:
                self._spans.keep(replace(outage, cause=cause))
            return []
        start = Outage("start", round(time, 6), sensor, round(since, 6), None, cause)
        return [self._spans.keep(start)]

    def works(self, sensor: str, since: float, time: float) -> list[Outage]:
        """Note that a sensor works. Gives its outage's end, once it has for long enough."""
        record = self._records[sensor]
        record.faulty_since = math.inf
        if since < record.sound_since:
            record.sound_since = since
            self.trouble.pop(sensor, None)
        outage = self._spans.outages.get(sensor)
        if outage is None or time - record.sound_since < record.patience_s:
            return []
        return [self._spans.end(outage, time, record.sound_since, reason="normal")]

    def drop(self, sensor: str, time: float) -> list[Outage]:
        """Stop following a sensor that is no longer needed."""
        self.trouble.pop(sensor, None)
        self._records.pop(sensor, None)
        outage = self._spans.outages.get(sensor)
        return [self._spans.end(outage, time, time, reason="stop")] if outage else []


@dataclass
class Schedule:
    """Learns that a sensor sends short snapshots at a steady pace, so that its pauses are expected.

    Its times are on the caller's clock.
    """

    allowed_s: float = 0.0  # the silence that is no outage
    _began_at: float = -math.inf
    _heard_at: float = -math.inf
    _pauses: list[float] = field(default_factory=list)

    def hear(self, at: float) -> None:
        """Note when the sensor last sent samples."""
        pause_s, length_s = at - self._heard_at, self._heard_at - self._began_at
        if pause_s >= SHORTEST_PAUSE_S:
            is_snapshot = length_s <= MOST_DUTY * pause_s
            self._pauses = [*self._pauses[-1:], pause_s] if is_snapshot else []
            if len(self._pauses) == 2 and max(self._pauses) <= PAUSE_SLACK * min(self._pauses):
                self.allowed_s = PAUSE_SLACK * max(self._pauses)
            self._began_at = at
        elif at - self._began_at > MOST_DUTY * self.allowed_s:
            self.allowed_s = 0.0
        self._heard_at = at
