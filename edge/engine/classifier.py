"""Turns cut windows into results: an answer for each, and the events and alarms that follow."""

from collections import Counter, deque
from collections.abc import Iterator
from functools import partial

import numpy as np

from edge.arrays import Floats32
from edge.engine.alarms import SCORED_FAULTS, AlarmDetector
from edge.engine.events import EventDetector
from edge.engine.outages import OutageDetector
from edge.engine.results import Alarm, EndReason, Output, Window
from edge.engine.spans import Spans, UnknownDetector
from edge.engine.verdict import novelties, verdict
from edge.model.graph import GraphError
from edge.model.learner import Snapshot
from edge.model.novelty import SMOOTHED_WINDOWS
from edge.signals.faults import Fault
from edge.signals.windows import Cut
from edge.tuning import Tuning

ABSURD_PEAKS = 100  # an input this many times the training peak may overflow any graph
SOUND_LENGTH = 1e15  # of a hidden row


class Classifier:
    """Keeps what spans windows: the smoothed novelty, and what is under way."""

    def __init__(
        self, model: Snapshot, tuning: Tuning, spans: Spans, outages: OutageDetector
    ) -> None:
        self.model = model
        self.faults: list[Fault] = []  # of the last window
        self.fault_counts: Counter[tuple[str, str]] = Counter()  # windows, by sensor and kind
        self._sensitivity = tuning.alarm_sensitivity
        self._events = EventDetector(model.manifest, tuning)
        self._alarms = AlarmDetector(model.manifest, spans)
        self._unknowns = UnknownDetector(model.manifest.contract.window, spans)
        self._spans = spans
        self._outages = outages
        self._distances: deque[float] = deque(maxlen=SMOOTHED_WINDOWS)

    def use(self, model: Snapshot) -> None:
        """Go on with a model that cuts the same windows, such as this one after a lesson."""
        self.model = model
        self._distances.clear()  # what was strange a moment ago may be known now
        self._events.use(model.manifest)
        self._alarms.use(model.manifest)

    def classify(self, cut: Cut) -> list[Output]:
        results: list[Output] = []
        normal = self.model.normal
        levels = normal.levels(cut.inputs) if normal else None
        windows = answers(self.model, cut, levels, self._distances, self._sensitivity)
        for index, (place, window) in enumerate(zip(cut.places, windows, strict=True)):
            self.faults = cut.faults[index]
            self.fault_counts.update(fault[:2] for fault in self.faults)
            results += [window, *self._spans.follow(self._events.feed(place, window))]
            results += self._unknowns.feed(window)
            if normal and levels is not None:
                results += self._alarms.feed(place, window, partial(normal.describe, levels[index]))
            results += self._outages.feed(place, cut.inputs, self.faults)
        return results

    def close(self, reason: EndReason) -> list[Output]:
        """End the event and the unknown stretch, because no more windows follow."""
        return [*self._spans.follow(self._events.close(reason)), *self._unknowns.close()]

    def last_chance(self) -> list[Alarm]:
        """Start the alarm of a stream that ends too soon for one to start otherwise."""
        return self._alarms.last_chance()


def answers(
    model: Snapshot,
    cut: Cut,
    levels: Floats32 | None,
    recent: deque[float],
    alarm_sensitivity: float = 1.0,
) -> Iterator[Window]:
    """The answer for each window. ``recent`` holds the novelties that are averaged with its own."""
    hidden = _sound_hidden(model, cut)
    scores = hidden.dot(model.beta).tolist()
    distances = novelties(model, hidden).tolist()
    anomalies = model.normal.scores(levels) if model.normal and levels is not None else None
    for index, place in enumerate(cut.places):
        if place.starts_segment:
            recent.clear()
        recent.append(distances[index])
        anomaly = np.nan if anomalies is None else float(anomalies[index]) * alarm_sensitivity
        yield _window(model, cut, index, scores[index], sum(recent) / len(recent), anomaly)


def _sound_hidden(model: Snapshot, cut: Cut) -> Floats32:
    """NaN from a plausible window is the model's fault; from a wild one, it joins the sensor's."""
    hidden = model.graph.hidden(cut.inputs)
    if np.vdot(hidden, hidden) < SOUND_LENGTH**2:
        return hidden
    for index in np.flatnonzero(~(np.abs(hidden) < SOUND_LENGTH).all(axis=1)):
        cut.faults[index] += [
            Fault(spec.name, "range", "Values are far beyond the training data's. Check the unit.")
            for spec in model.manifest.contract.sensors
            if np.abs(cut.inputs[spec.name][index]).max() > ABSURD_PEAKS * (spec.profile.peak or 1)
        ]
        if not any(fault.spoils for fault in cut.faults[index]):
            raise GraphError("The model gives NaN for an ordinary window. Retrain it.")
        hidden[index] = 0
    return hidden


def _window(
    model: Snapshot,
    cut: Cut,
    index: int,
    scores: list[float],
    novelty: float,
    anomaly: float,
) -> Window:
    faults = sorted({fault.kind for fault in cut.faults[index] if fault.spoils})
    found = verdict(model, scores, novelty, anomaly if SCORED_FAULTS.issuperset(faults) else np.nan)
    return Window(
        time=round(cut.places[index].end, 6),
        label=found.label,
        confidence=0.0 if faults else found.confidence,
        unknown=bool(faults) or found.is_unknown,
        scores=dict(zip(model.classes, scores, strict=True)),
        novelty=round(novelty, 4),
        faults=faults,
        anomaly=None if found.anomaly is None else round(found.anomaly, 4),
        rms=cut.readings[index].rms,
        max_temperature=cut.readings[index].max_temperature,
        velocity=cut.readings[index].velocity,
        crest=cut.readings[index].crest,
    )
