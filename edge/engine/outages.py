"""Tells when a sensor stops working, and when it works again."""

from collections.abc import Iterable

from edge.engine.results import Outage
from edge.engine.spans import Spans
from edge.signals.faults import Fault
from edge.signals.grid import Place

HELD_S = 1.0  # for which windows must be faulty, or sound again
PASSING_FAULTS = ("clipping",)  # a hard knock is no failure


class OutageDetector:
    def __init__(self, spans: Spans) -> None:
        self._spans = spans
        self._changed: dict[str, float] = {}  # when its windows began to say otherwise

    def feed(self, place: Place, sensors: Iterable[str], faults: list[Fault]) -> list[Outage]:
        """The starts and ends that one window's faults cause."""
        causes = {x.sensor: x.kind for x in faults if x.spoils and x.kind not in PASSING_FAULTS}
        outages = []
        for name in sensors:
            if (name in causes) == (name in self._spans.outages):
                self._changed.pop(name, None)
            elif place.end - (since := self._changed.setdefault(name, place.end)) >= HELD_S:
                outages += self.set(name, causes.get(name), since, place.end)
        return outages

    def set(self, sensor: str, cause: str | None, since: float, time: float) -> list[Outage]:
        """Start an outage, or with no ``cause`` end it. Gives nothing if it was so already."""
        if (cause is not None) == (sensor in self._spans.outages):
            return []
        self._changed.pop(sensor, None)
        since, time = round(since, 6), round(time, 6)
        if cause is None:
            return [self._spans.end(self._spans.outages[sensor], time, since, reason="normal")]
        return [self._spans.keep(Outage("start", time, sensor, since, None, cause))]
