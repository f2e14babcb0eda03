"""Turns cut windows into results: an answer for each, and the spans that follow."""

import math
from collections import Counter, deque
from functools import cached_property

import numpy as np

from edge.arrays import Bools, Floats, Floats32
from edge.engine.alarms import Evidence
from edge.engine.comparison import Comparison, Look
from edge.engine.events import EventDetector
from edge.engine.results import EndReason, Output, Window
from edge.engine.spans import UnknownDetector
from edge.engine.supervisor import Supervisor
from edge.engine.verdict import novelties, verdict
from edge.engine.watch import TOO_HOT_SCORE, Watch
from edge.model.anomaly import Normal
from edge.model.graph import GraphError
from edge.model.learner import Snapshot
from edge.model.novelty import SMOOTHED_WINDOWS
from edge.signals.faults import Fault
from edge.signals.windows import Cut

ABSURD_PEAKS = 100  # an input this many times the training peak may overflow any graph
SOUND_LENGTH = 1e15  # of a hidden row
SURE = 0.8  # the confidence at which a fault's name is enough for an alarm
MOVED = "It has been moved or turned. Put it back, or teach the new position as normal."
UNEVEN = "Its samples are not evenly timed."


class Classifier:
    """Keeps what spans windows: the smoothed novelty, the slow average, and the detectors."""

    def __init__(self, model: Snapshot, watch: Watch, supervisor: Supervisor) -> None:
        self.model = model
        self.faults: list[Fault] = []  # of the last window
        self.fault_counts: Counter[tuple[str, str]] = Counter()  # windows, by sensor and kind
        self._watch, self._supervisor = watch, supervisor
        self._events = EventDetector(model.manifest, watch.tuning)
        self._unknowns = UnknownDetector(model.manifest.contract.window, watch.spans)
        self._distances: deque[float] = deque(maxlen=SMOOTHED_WINDOWS)
        self._comparison: Comparison | None = None
        self.use(model)

    def use(self, model: Snapshot) -> None:
        """Go on with a model that cuts the same windows, such as this one after a lesson."""
        self.model, normal, sensitivity = model, model.normal, self._watch.tuning.alarm_sensitivity
        self._distances.clear()  # what was strange a moment ago may be known now
        self._events.use(model.manifest, self._watch.tuning.renamed(model.renamed))
        self._scorer = Scorer(model, sensitivity)
        if not (normal and normal.can_score):
            self._comparison = None
        elif not (self._comparison and _are_alike(normal, self._comparison.normal)):
            self._comparison = Comparison(normal, model.manifest.contract, sensitivity)
            self._watch.relearn()

    def classify(self, cut: Cut) -> list[Output]:
        """Give each window's answer, and the lines that it causes."""
        cut = self._supervisor.completed(cut)
        scores, distances, levels, changes, anomalies = self._scorer.figures(cut)
        lines: list[Output] = []
        for index, place in enumerate(cut.places):
            if place.starts_segment:
                self._distances.clear()
            self._distances.append(distances[index])
            novelty, anomaly = sum(self._distances) / len(self._distances), anomalies[index]
            self.faults, readings, look = cut.faults[index], cut.readings[index], None
            if self._comparison and not math.isnan(anomaly):
                look = self._comparison.look(
                    place, levels[index], changes[index], anomaly, readings
                )
            window = _window(self.model, cut, index, scores[index], novelty, anomaly, look)
            lines += [window, *self._events_of(cut, index, window)]
            lines += self._watch.feed(place, readings, self._evidence(window, look), look)
            lines += self._supervisor.outages.feed(place, cut.inputs, self.faults)
            self.fault_counts.update(fault[:2] for fault in self.faults)
        return lines

    def close(self, reason: EndReason) -> list[Output]:
        """End the event and the unknown stretch, because no more windows follow."""
        return [*self._watch.spans.follow(self._events.close(reason)), *self._unknowns.close()]

    def _events_of(self, cut: Cut, index: int, window: Window) -> list[Output]:
        if not self.model.classes:
            return self.close("label")
        samples = {name: windows[index] for name, windows in cut.inputs.items()}
        events = self._watch.spans.follow(self._events.feed(cut.places[index], window, samples))
        is_learning = self._watch.is_learning
        return [*events, *(self._unknowns.close() if is_learning else self._unknowns.feed(window))]

    def _evidence(self, window: Window, look: Look | None) -> Evidence | None:
        """What a window says of the machine, unless one of its sensors explains it."""
        comparison, manifest = self._comparison, self.model.manifest
        if comparison is None or manifest.anomaly is None or self._watch.is_learning:
            self._watch.unlearn()
            return None
        if look is None:
            return None
        is_named = not (window.unknown or manifest.anomaly.includes(window.label))
        if not is_named and (excuse := self._excuse(comparison, look)):
            self.faults.append(excuse)
            comparison.distrust()
            return None
        seen = comparison.evidence(look, "clipping" in window.faults)
        if is_named:  # a class that is taught to a classifier is seldom meant as a fault
            is_meant = manifest.anomaly.watches or window.label in manifest.classes
            seen.name, seen.is_named_fault = window.label, is_meant and window.confidence >= SURE
        return seen

    def _excuse(self, comparison: Comparison, look: Look) -> Fault | None:
        for name, own in self._scorer.owned.items() if look.is_over else ():
            sensor = self._supervisor.inputs.sensors[name]
            if comparison.is_moved(look, own):
                return Fault(name, "moved", MOVED)
            if comparison.is_smeared(look, own) and sensor.is_doubted(*look.place[:2]):
                return Fault(name, "timing", sensor.timing_problem or UNEVEN)
        return None


class Scorer:
    """Runs a model on windows. The levels of a sensor that has failed are left out."""

    def __init__(self, model: Snapshot, sensitivity: float = 1.0) -> None:
        self._model, self._sensitivity = model, sensitivity
        self._partial: dict[frozenset[str], Normal] = {}

    @cached_property
    def owned(self) -> dict[str, Bools]:
        """For each sensor, the levels that it feeds: those that turn NaN with it."""
        return _owned_levels(self._model)

    def figures(
        self, cut: Cut
    ) -> tuple[list[list[float]], list[float], Floats32, Floats, list[float]]:
        """Give the windows' scores, novelties, levels, changes and anomalies (NaN for none)."""
        model, normal = self._model, self._model.normal
        hidden = _sound_hidden(model, cut)
        scores, distances = hidden.dot(model.beta).tolist(), novelties(model, hidden).tolist()
        if not (normal and normal.can_score):
            return scores, distances, hidden[:, :0], np.empty(0), [math.nan] * len(cut)
        levels = normal.levels(cut.inputs)
        changes, unscored = normal.changes(levels), []
        for index, faults in enumerate(cut.faults):
            if faults and (blind := frozenset(fault.sensor for fault in faults if fault.blinds)):
                lost = np.any([self.owned[name] for name in blind], axis=0)
                levels[index, lost] = np.nan
                if lost.all():
                    unscored.append(index)
                    continue
                if blind not in self._partial:
                    self._partial[blind] = normal.without(lost)
                changes[index] = self._partial[blind].changes(np.nan_to_num(levels[[index]]))[0]
        anomalies = (normal.scores_of(levels, changes) * self._sensitivity).tolist()
        for index in unscored:
            anomalies[index] = math.nan
        return scores, distances, levels, changes, anomalies


def answers(model: Snapshot, cut: Cut) -> list[Window]:
    """Give the answer for each window, taken by itself."""
    scores, distances, _, _, anomalies = Scorer(model).figures(cut)
    rows = enumerate(zip(scores, distances, anomalies, strict=True))
    return [_window(model, cut, index, *figures) for index, figures in rows]


def _are_alike(first: Normal, second: Normal) -> bool:
    return first.spec == second.spec and np.array_equal(first.references, second.references)


def _owned_levels(model: Snapshot) -> dict[str, Bools]:
    specs, normal = model.manifest.contract.sensors, model.normal
    if normal is None or len(specs) == 1:
        return {specs[0].name: np.ones(len(normal.spec.levels) if normal else 0, dtype=bool)}
    inputs = {x.name: np.zeros((len(specs), *x.input_shape), np.float32) for x in specs}
    for index, spec in enumerate(specs):
        inputs[spec.name][index] = np.nan
    levels = normal.levels(inputs)
    return {spec.name: ~np.isfinite(levels[index]) for index, spec in enumerate(specs)}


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
    look: Look | None = None,
) -> Window:
    faults = sorted({fault.kind for fault in cut.faults[index] if fault.spoils})
    readings = cut.readings[index]
    if readings.is_too_hot:  # the pixels were painted over, so the model saw nothing of it
        anomaly, novelty = TOO_HOT_SCORE, max(novelty, TOO_HOT_SCORE)
    found = verdict(model, scores, novelty, anomaly)
    return Window(
        time=round(cut.places[index].end, 6),
        label=found.label,
        confidence=0.0 if faults else found.confidence,
        unknown=bool(faults) or found.is_unknown,
        scores=dict(zip(model.classes, scores, strict=True)),
        novelty=round(novelty, 4),
        faults=faults,
        anomaly=None if found.anomaly is None else round(found.anomaly, 4),
        rms=readings.rms,
        max_temperature=readings.max_temperature,
        velocity=readings.velocity,
        crest=readings.crest,
        slow_anomaly=None if look is None or look.slow is None else round(look.slow, 4),
    )
