"""Joins all that may stand against the machine into one alarm, and counts its running time.

The learned score and the owner's limits each have a detector. The alarm starts with the first
finding, has the level of the worst, and ends when the last is over.
"""

import math
from collections import defaultdict
from functools import partial
from typing import TYPE_CHECKING

from msgspec.structs import replace

from edge.contract import WindowSpec
from edge.engine.alarms import Evidence, FaultDetector, Finding
from edge.engine.results import Alarm, Output
from edge.engine.spans import Spans
from edge.signals.conform import CELSIUS_RANGE
from edge.signals.grid import Place
from edge.signals.readings import Readings
from edge.tuning import Tuning

if TYPE_CHECKING:
    from edge.engine.comparison import Look

LEARNED, VELOCITY, TEMPERATURE = "learned", "velocity", "temperature"
DEGREES_PER_SCORE = 20.0
TOO_HOT_SCORE = 100.0
TOO_HOT = f"too hot to read (over {CELSIUS_RANGE[1]:g} °C)"
CHANGE_S, CHANGE_WINDOWS = 3.0, 2  # for which the machine must run, or stand, to count as such


class Watch:
    """The machine's alarm. It outlives any model."""

    def __init__(self, tuning: Tuning, spans: Spans) -> None:
        self.is_learning = False
        self.running = RunningTime()
        self.tuning, self.spans = tuning, spans
        self.readings, self.time = Readings(), 0.0  # of the latest window
        self._limits = tuning.limits
        self._window = WindowSpec("still", 1.0, 1.0)
        self._detectors: defaultdict[str, FaultDetector] = defaultdict(self._new_detector)
        self._end = 0.0  # of the latest window that spoke against the machine

    def use(self, window: WindowSpec) -> None:
        """Go on with windows of another length. What stands still does."""
        self._window = window
        for key, detector in self._detectors.items():
            self._detectors[key] = FaultDetector(window, detector.finding)

    def resume(self, alarm: Alarm) -> None:
        """Take over an alarm. Its cause is not known, so all that was measured must clear it."""
        measured = {VELOCITY: alarm.velocity, TEMPERATURE: alarm.max_temperature}
        for key in (LEARNED, *(key for key in self._limits if measured[key] is not None)):
            self._detectors[key].finding = Finding(alarm.start, alarm.start, slow_bound=1.0)

    @property
    def unmeasured(self) -> list[str]:
        """The limits for which the latest window had no reading."""
        if not self._limits:
            return []
        values = {VELOCITY: self.readings.velocity, TEMPERATURE: self.readings.celsius}
        return [key for key in self._limits if values[key] is None]

    def relearn(self) -> None:
        """Note that what is normal has changed."""
        self._detectors[LEARNED].forget()

    def unlearn(self) -> None:
        """Drop the learned finding, as nothing is held to be normal now."""
        self._detectors.pop(LEARNED, None)

    def feed(
        self,
        place: Place,
        readings: Readings,
        seen: Evidence | None = None,
        look: "Look | None" = None,
    ) -> list[Output]:
        """Give the lines that follow from one window's readings, and from its learned score."""
        self.readings, self.time = readings, place.end
        detectors, limits = self._detectors, self._limits
        knock = detectors[LEARNED].feed(seen) if seen else None
        if look and look.strength is not None and (readings.rms is None or not self.is_learning):
            self.running.feed(place.end, not look.is_still)
        elif readings.rms is not None:
            self.running.feed(place.end, not readings.is_quiet)
        if VELOCITY in limits and readings.velocity is not None:
            detectors[VELOCITY].feed(_limited(place, VELOCITY, readings.velocity, limits))
        if readings.is_too_hot:
            hot = Evidence(place.start, place.end, TOO_HOT_SCORE, lambda: TOO_HOT, True)
            detectors[TEMPERATURE].feed(hot)
        elif readings.celsius is not None and (TEMPERATURE in limits or TEMPERATURE in detectors):
            detectors[TEMPERATURE].feed(_limited(place, TEMPERATURE, readings.celsius, limits))
        return [*self.lines(place.end), knock] if knock else [*self.lines(place.end)]

    def last_chance(self, time: float) -> list[Alarm]:
        """Start the alarm of a stream that ends too soon for one to start otherwise."""
        for detector in self._detectors.values():
            detector.last_chance()
        return self.lines(time)

    def lines(self, time: float) -> list[Alarm]:
        """Bring the alarm up to date with the findings. Gives its start, its rise or its end."""
        findings = [x.finding for x in self._detectors.values() if x.finding]
        before = self.spans.alarm
        if not findings:
            return [self.spans.end(before, time, self._end, reason="normal")] if before else []
        self._end, time = max(self._end, *(finding.end for finding in findings)), round(time, 6)
        worst = max(findings, key=lambda x: (x.level == "danger", x.change == TOO_HOT, x.peak))
        alarm = before or Alarm("start", time, round(worst.start, 6), None, 0.0, "")
        readings = self.readings
        if worst.peak > alarm.peak + 1e-4:
            alarm = replace(alarm, peak=round(worst.peak, 4), velocity=readings.velocity)
            alarm = replace(alarm, rms=readings.rms, max_temperature=readings.max_temperature)
        alarm = replace(
            alarm,
            change=worst.change or alarm.change,
            label=next((finding.name for finding in findings if finding.name), alarm.label),
            level="danger" if worst.level == "danger" else alarm.level,
        )
        self.spans.keep(alarm)
        if before is None:
            return [alarm]
        return [replace(alarm, phase="rise", time=time)] if alarm.level != before.level else []

    def _new_detector(self) -> FaultDetector:
        return FaultDetector(self._window)


def _limited(
    place: Place, key: str, value: float, limits: dict[str, tuple[float, float]]
) -> Evidence:
    """A reading against its limits, as a score that is 1 at the lower one."""
    warning, danger = limits.get(key, (CELSIUS_RANGE[1], math.inf))
    score = value / warning if key == VELOCITY else 1 + (value - warning) / DEGREES_PER_SCORE
    describe = partial(_over, key, value, danger if value > danger else warning)
    return Evidence(place.start, place.end, score, describe, value > danger)


def _over(key: str, value: float, limit: float) -> str:
    unit = "mm/s" if key == VELOCITY else "°C"
    return f"{key} {round(value, 1):g} {unit}, over the limit of {limit:g}"


class RunningTime:
    """Counts how long a machine has run, and how often it has started."""

    def __init__(self) -> None:
        self.seconds, self.starts = 0.0, 0
        self.is_running: bool | None = None
        self._time = math.inf
        self._otherwise: list[float] = []  # when the latest windows said the opposite

    def feed(self, time: float, is_running: bool) -> None:
        """Take one window. The time since the last counts as the state that held."""
        if self.is_running and time > self._time:
            self.seconds += time - self._time
        self._time = time
        self._otherwise = [] if is_running == self.is_running else [*self._otherwise, time]
        if self.is_running is None:
            self.is_running = is_running
        elif len(self._otherwise) >= CHANGE_WINDOWS and time - self._otherwise[0] >= CHANGE_S:
            self.is_running, self._otherwise = is_running, []
            self.starts += 1 if is_running else 0

    def interrupt(self) -> None:
        """Leave out the time until the next window, in which nothing was seen."""
        self._time = math.inf
