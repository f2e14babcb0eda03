"""Plays labelled recordings through the engine, and counts what a user would see.

A true event is found by the first event with its label that overlaps it, and that has found no
other. Every other event is false.
"""

import statistics
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from edge.arrays import Floats
from edge.contract import WindowSpec
from edge.engine.engine import classify_recording
from edge.engine.events import EventDetector
from edge.engine.results import Event, Window
from edge.model.learner import Snapshot
from edge.model.manifest import Manifest
from edge.signals.grid import Place
from edge.tuning import AS_TRAINED, Tuning
from export.scoring.stretches import ROUNDING_S, Scene, Stretch, as_streams, covered, is_short


@dataclass(frozen=True, eq=False)
class StreamScores:
    """A model's scores for the windows of one stream."""

    stretch: Stretch
    places: Sequence[Place]
    scores: Floats  # (windows, classes)


class Given(NamedTuple):
    """An event that a stream gave."""

    label: str
    start: float
    end: float
    time: float  # when its start was announced


@dataclass
class Matching:
    """The events of one stream against its true ones."""

    found: dict[Scene, Given] = field(default_factory=dict)
    missed: list[Scene] = field(default_factory=list)
    false: list[Given] = field(default_factory=list)
    repeats: int = 0  # those of the false ones that overlap a true event with their label

    @classmethod
    def of(cls, events: Sequence[Event], truth: Sequence[Scene]) -> "Matching":
        matching, by_label = cls(), defaultdict(list)
        for scene in truth:
            by_label[scene.label].append(scene)
        for start, end in zip(events[::2], events[1::2], strict=True):
            given = Given(start.label, start.start, end.end or end.time, start.time)
            matching._add(given, by_label[given.label])
        matching.missed = [scene for scene in truth if scene not in matching.found]
        return matching

    def _add(self, given: Given, scenes: Sequence[Scene]) -> None:
        first = bisect_right(scenes, given.start, key=lambda scene: scene.end)
        last = bisect_right(scenes, given.end - ROUNDING_S, key=lambda scene: scene.start)
        reached = None
        for scene in scenes[first:last]:
            # Takes of one label that were joined with nothing between them cannot be told apart.
            if scene not in self.found and (reached is None or scene.start - reached < ROUNDING_S):
                self.found[scene], reached = given, scene.end
        if reached is None:
            self.false.append(given)
            self.repeats += first < last


@dataclass(frozen=True, eq=False)
class Play(StreamScores):
    """One stream as the engine saw it."""

    manifest: Manifest
    classes: Sequence[str]
    flags: Sequence[tuple[bool, list[str]]]  # each window's ``unknown`` and ``faults``
    truth: Sequence[Scene]
    matching: Matching
    seconds: float

    def rematched(self, tuning: Tuning) -> Matching:
        """What the same windows give under other settings."""
        detector, events = EventDetector(self.manifest, tuning), []
        for place, row, flags in zip(self.places, self.scores.tolist(), self.flags, strict=True):
            scores = dict(zip(self.classes, row, strict=True))
            label = self.classes[row.index(max(row))]
            events += detector.feed(place, Window(0, label, 0, flags[0], scores, 0, flags[1]))
        return Matching.of([*events, *detector.close("stop")], self.truth)


class Replay:
    """Gathers the streams that are played, under one model or under one for each fold."""

    def __init__(self, tuning: Tuning = AS_TRAINED) -> None:
        self.tuning = tuning
        self.plays: list[Play] = []
        self._windows = Counter[str]()

    def play(
        self, model: Snapshot, stretches: Sequence[Stretch], spare: Sequence[Stretch] = ()
    ) -> None:
        """Play stretches. ``spare`` lends background to put between takes, if they have none."""
        contract, rules = model.manifest.contract, model.manifest.events
        muted = {label for label in model.classes if not self.tuning.sensitivity_of(label)}
        background = muted | set(rules.background if rules else ())
        for stream in as_streams(stretches, contract, background, spare):
            windows, events = self._results(model, stream)
            if background or not stream.is_joined:
                self._count(windows, stream, contract.window.seconds)
            self.plays.append(_play(model, stream, windows, events, background))
        # With nothing between them, a window across two takes has no right answer.
        for take in stretches if not background else ():
            if is_short(take, contract):
                self._count(self._results(model, take)[0], take, contract.window.seconds)

    def summary(self) -> dict[str, Any] | None:
        if not (total := self._windows["all"]) or not self.plays:
            return None
        shares = {key: self._windows[key] / total for key in ("accuracy", "unknown", "faulty")}
        events = event_scores([play.matching for play in self.plays], self.seconds)
        joined = any(play.stretch.is_joined for play in self.plays)
        return {"windows": total} | shares | events | {"joined": joined}

    @property
    def seconds(self) -> float:
        return sum(play.seconds for play in self.plays)

    def scores_at(self, sensitivity: float) -> dict[str, Any]:
        """The event scores with this sensitivity for all classes that have none of their own."""
        tuning = self.tuning.updated({"sensitivity": sensitivity})
        return event_scores([play.rematched(tuning) for play in self.plays], self.seconds)

    def _results(self, model: Snapshot, stream: Stretch) -> tuple[list[Window], list[Event]]:
        results = list(classify_recording(model, stream.signals, tuning=self.tuning))
        windows = [result for result in results if isinstance(result, Window)]
        return windows, [result for result in results if isinstance(result, Event)]

    def _count(self, windows: Sequence[Window], stream: Stretch, seconds: float) -> None:
        """A window is right if it is known, and has the label that lies at its centre."""
        starts = [scene.start for scene in stream.scenes[1:]]
        for window in windows:
            truth = stream.scenes[bisect_right(starts, window.time - seconds / 2)].label
            self._windows["all"] += 1
            self._windows["accuracy"] += window.label == truth and not window.unknown
            self._windows["unknown"] += window.unknown
            self._windows["faulty"] += bool(window.faults)


def event_scores(matchings: Sequence[Matching], seconds: float) -> dict[str, Any]:
    found = [pair for matching in matchings for pair in matching.found.items()]
    delays_s = [max(0.0, given.time - scene.start) for scene, given in found]
    hits = Counter(scene.label for scene, _ in found)
    missed = Counter(scene.label for matching in matchings for scene in matching.missed)
    false = Counter(given.label for matching in matchings for given in matching.false)
    wrong = missed.total() + false.total()
    return {
        "recordings": len(found) + missed.total(),
        "seconds": round(seconds, 3),
        "f1": 2 * len(found) / (2 * len(found) + wrong) if found or missed else None,
        "found": len(found),
        "misses": missed.total(),
        "repeats": sum(matching.repeats for matching in matchings),
        "false_events": false.total(),
        "false_events_per_hour": false.total() * 3600 / seconds if seconds else 0.0,
        "delay_s": round(statistics.median(delays_s), 3) if delays_s else None,
        "by_class": {
            label: {"found": hits[label], "misses": missed[label], "false_events": false[label]}
            for label in sorted(hits + missed + false)
        },
    }


def _play(
    model: Snapshot,
    stream: Stretch,
    windows: Sequence[Window],
    events: Sequence[Event],
    background: Collection[str],
) -> Play:
    contract = model.manifest.contract
    truth = [scene for scene in stream.scenes if scene.label not in background]
    return Play(
        stream,
        list(_places(windows, contract.window)),
        np.array([list(x.scores.values()) for x in windows]).reshape(-1, len(model.classes)),
        model.manifest,
        model.classes,
        [(window.unknown, window.faults) for window in windows],
        truth,
        Matching.of(events, truth),
        sum(end - start for start, end in covered(stream.signals, contract)),
    )


def _places(windows: Sequence[Window], spec: WindowSpec) -> Iterator[Place]:
    due = -np.inf
    for window in windows:
        yield Place(
            window.time - spec.seconds, window.time, abs(window.time - due) > 10 * ROUNDING_S
        )
        due = window.time + spec.hop_s
