"""Turns windows into events: one gesture, one event.

Each window votes for one class, or for none. An event starts once a class has had enough votes in
a row. It ends when another event starts, or when its class has had no vote for a while.
"""

import math
from collections import deque
from dataclasses import dataclass

from edge.contract import WindowSpec
from edge.engine.results import EndReason, Event, Phase, Window
from edge.model.manifest import Manifest
from edge.signals.grid import Place
from edge.tuning import AS_TRAINED, EventRule, EventRules, Tuning

ONSET_SHARE = 0.375  # of a window's length, for which a label must hold
STILL_ONSET = 3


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

    def extend(self, place: Place, confidence: float) -> None:
        self.last, self.windows = place, self.windows + 1
        self.confidence += (confidence - self.confidence) / self.windows

    def event(self, time: float, reason: EndReason | None = None) -> Event:
        """The run's start or, with a reason, its end."""
        start, end = round(self.first.start, 6), round(self.last.end, 6) if reason else None
        phase: Phase = "end" if reason else "start"
        return Event(phase, round(time, 6), self.label, start, end, self.confidence, reason)


class EventDetector:
    """Applies a model's event rules, as the user has tuned them, to one stream of windows."""

    def __init__(self, manifest: Manifest, tuning: Tuning = AS_TRAINED) -> None:
        self._tuning = tuning
        self._open: _Votes | None = None
        self._candidate: _Votes | None = None
        self._absent = 0  # windows since the open event's last vote
        self._ended: dict[str, float] = {}  # when each label's last event was over
        self.use(manifest)

    def use(self, manifest: Manifest) -> None:
        """Go on with new scores, as after a lesson, and with this model's rules."""
        self._rules = manifest.events or plain_rules(manifest.contract.window)
        self._is_plain = manifest.events is None and self._tuning.sensitivity == 1
        self._sharpness = manifest.calibration.sharpness
        self._scores: deque[tuple[float, ...]] = deque(maxlen=self._rules.smoothing)

    def feed(self, place: Place, window: Window) -> list[Event]:
        """The starts and ends that this window causes."""
        events = self.close("gap") if place.starts_segment else []
        label, confidence = self._vote(window)
        if self._open and label == self._open.label:
            self._open.extend(place, confidence)
            self._candidate, self._absent = None, 0
            return events
        self._absent += 1
        if label is None:
            self._candidate = None
        else:
            if self._candidate is None or self._candidate.label != label:
                self._candidate = _Votes(label, place, place)
            self._candidate.extend(place, confidence)
        if (run := self._candidate) and self._is_due(run):
            events += [*self._end("label"), run.event(place.end)]
            self._open, self._candidate, self._absent = run, None, 0
        elif self._absent > self._rules.patience:
            events += self._end("fault" if window.faults else "label", place.end)
        return events

    def close(self, reason: EndReason) -> list[Event]:
        """End the open event, because the stream has."""
        self._candidate = None
        self._scores.clear()
        return self._end(reason)

    def _end(self, reason: EndReason, time: float | None = None) -> list[Event]:
        run, self._open = self._open, None
        if run is None:
            return []
        self._ended[run.label] = run.last.end
        return [run.event(run.last.end if time is None else time, reason)]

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
