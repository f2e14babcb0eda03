"""Plays labelled recordings through the engine, and counts the events that a user would see.

A true event is found by the first event with its label that overlaps it, that was not announced
before it began, and that has found no other. Every other event is false.
"""

import statistics
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from edge.arrays import Floats
from edge.contract import WindowSpec
from edge.engine.engine import classify_recording
from edge.engine.events import EventDetector
from edge.engine.results import Event, Window
from edge.model.learner import Snapshot
from edge.model.manifest import Manifest
from edge.signals.grid import Place
from edge.tuning import Tuning
from export.scoring.stretches import ROUNDING_S, Scene, Stretch, as_streams, covered_s


class SeenEvent(NamedTuple):
    """An event that a stream gave."""

    label: str
    start: float
    end: float
    time: float  # when its start was announced


@dataclass
class Matching:
    """The events of one stream against its true ones."""

    found: dict[Scene, SeenEvent] = field(default_factory=dict)
    missed: list[Scene] = field(default_factory=list)
    false: list[SeenEvent] = field(default_factory=list)
    repeats: int = 0  # those of the false ones that overlap a true event with their label

    @classmethod
    def of(cls, lines: Sequence[Event], truth: Sequence[Scene]) -> "Matching":
        """Match events, each a start and an end, to the scenes that should give one."""
        matching, by_label = cls(), defaultdict(list)
        for scene in truth:
            by_label[scene.label].append(scene)
        for start, end in zip(lines[::2], lines[1::2], strict=True):
            seen = SeenEvent(start.label, start.start, end.end or end.time, start.time)
            matching._add(seen, by_label[seen.label])
        matching.missed = [scene for scene in truth if scene not in matching.found]
        return matching

    def _add(self, seen: SeenEvent, scenes: Sequence[Scene]) -> None:
        first = bisect_right(scenes, seen.start, key=lambda scene: scene.end)
        last = bisect_right(scenes, seen.end - ROUNDING_S, key=lambda scene: scene.start)
        reached = -np.inf
        for scene in scenes[first:last]:
            is_first = reached == -np.inf and scene.start < seen.time
            # Takes of one label that were joined with nothing between them cannot be told apart.
            if scene not in self.found and (is_first or scene.start < reached + ROUNDING_S):
                self.found[scene], reached = seen, scene.end
        if reached == -np.inf:
            self.false.append(seen)
            self.repeats += first < last


@dataclass(frozen=True, eq=False)
class Play:
    """One stream as the engine saw it."""

    stretch: Stretch
    manifest: Manifest
    windows: Sequence[Window]
    truth: Sequence[Scene]  # the scenes that are no background
    matching: Matching
    has_background: bool

    def rematched(self, tuning: Tuning) -> Matching:
        """What the same windows give under other settings."""
        detector, events = EventDetector(self.manifest, tuning), []
        for place, window in _placed(self.windows, self.manifest.contract.window):
            events += detector.feed(place, window)
        return Matching.of([*events, *detector.close("stop")], self.truth)

    def judged(self) -> Iterator[tuple[Window, str]]:
        """The windows that have a right answer, each with the label that lies at its centre."""
        spec = self.manifest.contract.window
        is_seamed = self.stretch.is_joined and not self.has_background
        for window in self.windows:
            scene = self.stretch.scene_at(centre := window.time - spec.seconds / 2)
            # With nothing between takes, only the windows inside one count, or else its middle one.
            reach_s = max(scene.seconds - spec.seconds, spec.hop_s) / 2 + ROUNDING_S
            if not is_seamed or abs(centre - (scene.start + scene.end) / 2) <= reach_s:
                yield window, scene.label

    def background_in_events(self) -> Floats:
        """For each window of background, 1 if it lies inside an event."""
        half_s = self.manifest.contract.window.seconds / 2
        centres = np.array([window.time - half_s for window in self.windows])
        events = [*self.matching.found.values(), *self.matching.false]
        inside = _within(centres, [(x.start + half_s, x.end - half_s) for x in events])
        return inside.compress(_within(centres, [(x.start, x.end) for x in self.truth]) == 0)


class ClassEvents(Struct):
    """The events of one class."""

    found: int
    misses: int
    false_events: int


class StreamScores(Struct):
    """What a model's sliding windows and events got right and wrong."""

    windows: int
    accuracy: float  # the share that were right and known
    unknown: float
    faulty: float
    recordings: int  # the true events
    seconds: float
    f1: float | None
    found: int
    misses: int
    repeats: int
    false_events: int
    false_events_per_hour: float
    background_in_events: float | None  # the share of its time
    delay_s: float | None
    by_class: dict[str, ClassEvents]
    joined: bool  # separate takes were played end to end


def play(
    model: Snapshot, stretches: Sequence[Stretch], spare: Sequence[Stretch], tuning: Tuning
) -> list[Play]:
    """Play stretches as streams. ``spare`` lends background to put between takes."""
    manifest, plays = model.manifest, []
    background = {label for label in model.classes if not tuning.sensitivity_of(label)}
    background |= set(manifest.events.background if manifest.events else ())
    for stream in as_streams(stretches, manifest.contract, background, spare):
        results = list(classify_recording(model, stream.signals, tuning=tuning))
        windows = [result for result in results if isinstance(result, Window)]
        truth = [scene for scene in stream.scenes if scene.label not in background]
        matching = Matching.of([x for x in results if isinstance(x, Event)], truth)
        plays.append(Play(stream, manifest, windows, truth, matching, bool(background)))
    return plays


def stream_scores(plays: Sequence[Play]) -> StreamScores | None:
    """Sum up some streams. None if no window had a right answer."""
    if not (judged := [pair for one in plays for pair in one.judged()]):
        return None
    matchings = [one.matching for one in plays]
    pairs = [pair for matching in matchings for pair in matching.found.items()]
    delays_s = [max(0.0, seen.time - scene.start) for scene, seen in pairs]
    found = Counter(scene.label for scene, _ in pairs)
    missed = Counter(scene.label for matching in matchings for scene in matching.missed)
    false = Counter(seen.label for matching in matchings for seen in matching.false)
    true, wrong = len(pairs) + missed.total(), missed.total() + false.total()
    seconds = sum(covered_s(one.stretch, one.manifest.contract) for one in plays)
    background = np.concatenate([one.background_in_events() for one in plays])
    return StreamScores(
        windows=len(judged),
        accuracy=statistics.fmean(x.label == truth and not x.unknown for x, truth in judged),
        unknown=statistics.fmean(x.unknown for x, _ in judged),
        faulty=statistics.fmean(bool(x.faults) for x, _ in judged),
        recordings=true,
        seconds=round(seconds, 3),
        f1=2 * len(pairs) / (2 * len(pairs) + wrong) if true else None,
        found=len(pairs),
        misses=missed.total(),
        repeats=sum(matching.repeats for matching in matchings),
        false_events=false.total(),
        false_events_per_hour=false.total() * 3600 / seconds,
        background_in_events=float(background.mean()) if len(background) else None,
        delay_s=round(statistics.median(delays_s), 3) if delays_s else None,
        by_class={
            label: ClassEvents(found[label], missed[label], false[label])
            for label in sorted(found + missed + false)
        },
        joined=any(one.stretch.is_joined for one in plays),
    )


def _within(times: Floats, spans: Collection[tuple[float, float]]) -> Floats:
    """For each of some rising times, 1 if it lies in any span."""
    inside = np.zeros(len(times))
    for start, end in spans:
        inside[slice(*times.searchsorted([start - ROUNDING_S, end + ROUNDING_S]))] = 1
    return inside


def _placed(windows: Sequence[Window], spec: WindowSpec) -> Iterator[tuple[Place, Window]]:
    due = -np.inf
    for window in windows:
        follows_gap = abs(window.time - due) > 10 * ROUNDING_S
        yield Place(window.time - spec.seconds, window.time, follows_gap), window
        due = window.time + spec.hop_s
