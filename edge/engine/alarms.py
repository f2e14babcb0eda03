"""Debounces anomaly scores into alarms: a knock gives none, and a lasting fault gives one."""

from collections import Counter
from collections.abc import Callable

from msgspec.structs import replace

from edge.engine.results import Alarm, Window
from edge.engine.spans import Spans
from edge.model.manifest import Manifest
from edge.signals.grid import Place

SHORTEST_HOLD_S = 1.0
FEWEST_WINDOWS = 3
CALM, UNEASY_PACE = 0.9, 0.1  # just under the limit, an alarm takes ten times as long to end
ROUNDING_S = 1e-6
# Violent vibration causes these itself. Under any other fault there is nothing to score.
SCORED_FAULTS = frozenset({"clipping", "unit"})


class AlarmDetector:
    """An alarm starts once the score has been over 1 for the hold, net of the time under it.

    It ends once the score has stayed under 1 for twice the hold. The hold is two windows long,
    because one knock shows in every window that overlaps it. Gaps and windows with no score count
    for nothing, so only a machine that is seen to be well ends an alarm.
    """

    def __init__(self, manifest: Manifest, spans: Spans) -> None:
        window, self._spans = manifest.contract.window, spans
        self._hop_s = window.hop_s
        self._hold_s = max(2 * window.seconds, FEWEST_WINDOWS * window.hop_s, SHORTEST_HOLD_S)
        self._suspect: Alarm | None = None  # what may become an alarm
        self._labels = Counter[str]()
        self._over_s = self._under_s = 0.0
        self._time: float | None = None
        self._last_over: float | None = None
        self._always_over = True
        self.use(manifest)

    def use(self, manifest: Manifest) -> None:
        """Go on with another model that cuts the same windows."""
        self._normal = manifest.anomaly.normal if manifest.anomaly else ()

    def feed(self, place: Place, window: Window, describe: Callable[[], str]) -> list[Alarm]:
        """Give the alarm that this window starts or ends. ``describe`` says what changed in it."""
        if window.anomaly is None:
            return []
        elapsed_s = 0.0 if self._time is None else window.time - self._time
        counted_s = max(self._hop_s, min(elapsed_s, self._hold_s / FEWEST_WINDOWS)) + ROUNDING_S
        self._time, alarm = window.time, self._spans.alarm
        if window.anomaly > 1:
            self._over_s, self._under_s = min(self._hold_s, self._over_s + counted_s), 0.0
            self._suspect = self._extended(place, window, window.anomaly, describe)
            if alarm or self._over_s == self._hold_s:
                self._spans.keep(self._suspect)
                return [] if alarm else [self._suspect]
            return []
        self._always_over = False
        if alarm:
            self._under_s += counted_s if window.anomaly < CALM else counted_s * UNEASY_PACE
            if self._under_s < 2 * self._hold_s:
                return []
            self._over_s, self._suspect = 0.0, None
            self._labels.clear()
            end = place.start if self._last_over is None else self._last_over
            return [self._spans.end(alarm, window.time, end, reason="normal")]
        self._over_s = max(0.0, self._over_s - counted_s)
        if self._over_s == 0:
            self._suspect = None
            self._labels.clear()
        return []

    def last_chance(self) -> list[Alarm]:
        """Start an alarm for a stream that is shorter than the hold, and was over throughout."""
        if self._suspect and self._always_over and not self._spans.alarm:
            return [self._spans.keep(self._suspect)]
        return []

    def _extended(
        self, place: Place, window: Window, score: float, describe: Callable[[], str]
    ) -> Alarm:
        alarm = self._spans.alarm or self._suspect
        alarm = alarm or Alarm("start", window.time, round(place.start, 6), None, 0.0, "")
        if score > alarm.peak:
            figures = {"rms": window.rms, "max_temperature": window.max_temperature}
            alarm = replace(alarm, peak=score, change=describe(), **figures)
        if not window.unknown and window.label not in self._normal:
            self._labels[window.label] += 1
        label, windows = next(iter(self._labels.most_common(1)), (None, 0))
        self._last_over = place.end
        time = alarm.time if self._spans.alarm else window.time
        return replace(alarm, time=time, label=label if windows >= FEWEST_WINDOWS else alarm.label)
