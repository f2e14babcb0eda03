"""Turns windows into events: one gesture, one event.

Each window votes for one class, or for none. An event starts once a class has had enough votes in
a row. It ends when another event starts, or when its class has had no vote for a while.
"""

import math
from collections import deque
from dataclasses import dataclass, field

import numpy as np

from edge.arrays import Ints, Windows
from edge.contract import SensorSpec, WindowSpec
from edge.engine.results import EndReason, Event, Window
from edge.engine.rhythm import RhythmCounter
from edge.model.manifest import Manifest
from edge.signals.grid import Place
from edge.tuning import AS_TRAINED, EventRule, EventRules, Tuning
from firmware_bridge.layout import ACCEL_CHANNELS

ONSET_SHARE = 0.375  # of a window's length, for which a label must hold
STILL_ONSET = 3
# Under plain rules, other classes must lead an open event by this much score, for a window's length
# or in proportion, so that two classes that are nearly tied do not take turns.
LEAST_LEAD = 0.2


def plain_rules(window: WindowSpec) -> EventRules:
    """The rules of a model that stores none: each window votes for its label."""
    overlap = window.seconds / window.hop_s
    sliding = 1 if overlap < 2 else max(2, math.ceil(ONSET_SHARE * overlap))
    onset = STILL_ONSET if window.kind == "still" else sliding
    return EventRules(smoothing=1, patience=2 * onset, default=EventRule(0.0, onset))


@dataclass
class _Votes:
    """Windows that voted for one class."""

    label: str
    first: Place
    last: Place
    confidence: float = 0.0  # the mean
    windows: int = 0
    rhythm: RhythmCounter = field(default_factory=RhythmCounter)

    def extend(self, place: Place, confidence: float) -> None:
        self.last, self.windows = place, self.windows + 1
        self.confidence += (confidence - self.confidence) / self.windows

    def started(self, time: float) -> Event:
        start = round(self.first.start, 6)
        return Event("start", round(time, 6), self.label, start, None, self.confidence)

    def ended(self, time: float, reason: EndReason) -> Event:
        start, end = round(self.first.start, 6), round(self.last.end, 6)
        count = self.rhythm.total(self.last.end)
        return Event("end", round(time, 6), self.label, start, end, self.confidence, reason, count)


class EventDetector:
    """Applies a model's event rules, as the user has tuned them, to one stream of windows."""

    def __init__(self, manifest: Manifest, tuning: Tuning = AS_TRAINED) -> None:
        self._tuning = tuning
        self._open: _Votes | None = None
        self._candidate: _Votes | None = None
        self._absent = 0  # windows since the open event's last vote
        self._lead = 0.0  # of other classes over the open event, summed as for ``LEAST_LEAD``
        self._ended: dict[str, float] = {}  # when each label's last event was over
        self.use(manifest)

    def use(self, manifest: Manifest, tuning: Tuning | None = None) -> None:
        """Go on with new scores, as after a lesson, and with this model's rules."""
        self._tuning = tuning or self._tuning
        self._rules = manifest.events or plain_rules(manifest.contract.window)
        self._has_rules = manifest.events is not None
        self._is_plain = manifest.events is None and self._tuning.sensitivity == 1
        self._sharpness = manifest.calibration.sharpness
        self._scores: deque[tuple[float, ...]] = deque(maxlen=self._rules.smoothing)
        self._window = manifest.contract.window
        self._counted = {x.name: _counted(x) for x in manifest.contract.sensors if not x.shape}

    def feed(self, place: Place, window: Window, samples: Windows | None = None) -> list[Event]:
        """The starts and ends that this window causes. Its ``samples`` give events their count."""
        events = self.close("gap") if place.starts_segment else []
        label, confidence = self._vote(window)
        self._tally(place, label, confidence)
        is_close = self._is_close_call(window, label)
        if samples and (self._open or self._candidate):
            self._follow_rhythm(place, samples)
        if is_close:
            return events
        if self._candidate and self._is_due(self._candidate):
            events += [*self._end("label"), self._candidate.started(place.end)]
            self._open, self._candidate, self._absent = self._candidate, None, 0
        elif self._open and self._absent > self._patience(self._open.label):
            events += self._end("fault" if window.faults else "label", place.end)
        return events

    def close(self, reason: EndReason) -> list[Event]:
        """End the open event, because the stream has."""
        self._candidate = None
        self._scores.clear()
        return self._end(reason)

    def _end(self, reason: EndReason, time: float | None = None) -> list[Event]:
        run, self._open, self._lead = self._open, None, 0.0
        if run is None:
            return []
        self._ended[run.label] = run.last.end
        return [run.ended(run.last.end if time is None else time, reason)]

    def _tally(self, place: Place, label: str | None, confidence: float) -> None:
        if self._open and label == self._open.label:
            self._open.extend(place, confidence)
            self._candidate, self._absent = None, 0
            return
        self._absent += 1
        if label is None:
            self._candidate = None
            return
        if self._candidate is None or self._candidate.label != label:
            self._candidate = _Votes(label, place, place)
        self._candidate.extend(place, confidence)

    def _is_close_call(self, window: Window, label: str | None) -> bool:
        """Add to the lead over the open event, and say whether that is still too slight."""
        if self._has_rules or not (self._open and label and self._open.label in window.scores):
            return False
        others, spec = dict(window.scores), self._window
        own = others.pop(self._open.label)
        lead = max(others.values(), default=own) - own
        self._lead = max(0.0, self._lead + lead * spec.hop_s / spec.seconds)
        return self._lead < LEAST_LEAD and self._tuning.sensitivity_of(label) <= 1

    def _follow_rhythm(self, place: Place, samples: Windows) -> None:
        """Count on the first sensor that is there and is no camera."""
        name = next((name for name in self._counted if name in samples), None)
        for run in (self._open, self._candidate):
            if run and name and place.end > place.start:
                run.rhythm.add(place, samples[name], self._counted[name])

    def _vote(self, window: Window) -> tuple[str | None, float]:
        """The best class that gives events, if its mean score is enough, and its confidence."""
        if self._is_plain:
            return None if window.unknown else window.label, window.confidence
        if window.faults:
            self._scores.clear()
            return None, 0.0
        self._scores.append(tuple(window.scores.values()))
        means = (sum(own) / len(own) for own in zip(*self._scores, strict=True))
        scores = dict(zip(window.scores, means, strict=True))
        shares = {k: max(0.0, v) for k, v in scores.items() if k not in self._rules.background}
        if window.unknown or not shares:
            return None, 0.0
        # A raised sensitivity lets a class win sooner. A lowered one hands its vote to no other.
        of = self._tuning.sensitivity_of
        label = max(shares, key=lambda label: shares[label] ** (1 / max(1, of(label))))
        if not of(label) or shares[label] < self._rule(label).threshold ** of(label):
            return None, 0.0
        top = max(scores.values())
        odds = {k: math.exp(self._sharpness * (score - top)) for k, score in scores.items()}
        return label, odds[label] / sum(odds.values())

    def _is_due(self, run: _Votes) -> bool:
        least = self._rule(run.label).least_windows / self._tuning.sensitivity_of(run.label)
        since_s = run.last.end - self._ended.get(run.label, -math.inf)
        is_cooling = 0 <= since_s < self._tuning.cooldown_of(run.label)
        return run.windows >= round(least) and not is_cooling

    def _rule(self, label: str) -> EventRule:
        return self._rules.classes.get(label, self._rules.default)

    def _patience(self, label: str) -> int:
        own = self._rule(label).patience
        return self._rules.patience if own is None else own


def _counted(spec: SensorSpec) -> Ints:
    """A sensor's channels of acceleration, or else all of them."""
    is_axis = np.isin(spec.channels, ACCEL_CHANNELS)
    return np.flatnonzero(is_axis if is_axis.any() else ~is_axis)
