"""Fits what is normal: the references, each level's step, and so the limit.

Every training window is scored as a new one would be, without the references that are close to it
in time or, where other groups show the same state, without its whole group. A state that was seen
only briefly sets no limit. It gets a wider one of its own, as one from a short lesson does.
"""

from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from edge.arrays import Bools, Floats, Ints
from edge.model.anomaly import LEVELS, Normal
from edge.model.graph import Graph
from edge.model.limits import LEAST_LIMIT, SLOW_LIMIT, limit_of, slow_span, spread_of
from edge.model.manifest import Anomaly, Level
from edge.model.references import NEAREST, NearestReferences, covering, size_of
from export.anomaly.levels import DECIBELS, Meter
from export.anomaly.lone import Lone, find_lone
from export.fitting.corpus import Corpus, WindowRef, evenly, owners
from export.fitting.fitting import finite

MOST_WINDOWS, METER_WINDOWS, REFERENCES, BRIEF_REFERENCES = 4000, 200, 256, 32
APART, BESIDE = 3.0, 0.999  # window lengths between a held-out window and its references
OWN_STATE = 2.0  # a group that scores more against the others is a state of its own
DRIFT_WINDOWS, DRIFT_SHARE = 20, 0.6


def fit_normal(corpus: Corpus, refs: Sequence[WindowRef]) -> Normal:
    """Fit to windows that are all normal. Lessons shape the steps, but a device adds their own."""
    refs = [refs[row] for row in evenly(np.arange(len(refs)), MOST_WINDOWS)]
    probe = [refs[row] for row in evenly(np.arange(len(refs)), METER_WINDOWS)]
    meter = Meter(corpus.contract, corpus.examples(probe).inputs)
    graph = Graph(meter.onnx(meter.levels))
    levels = finite(np.concatenate([graph.run(LEVELS, cut.inputs) for cut in corpus.cuts(refs)]))
    windows = _Windows(corpus, refs, levels.astype(np.float64))
    is_linear = np.array([level.unit != DECIBELS for level in meter.levels])
    floors = np.hypot(1 / LEAST_LIMIT, is_linear * windows.drift())

    changes, rows, lone = windows.held_out(floors)
    is_taught, counts = windows.is_taught, lone.counts
    spread = np.hypot(floors, spread_of(changes[counts]))
    steps = spread * limit_of(changes[counts], spread, windows.independent)
    slow_steps = SLOW_LIMIT * windows.slow_spread(changes, counts)
    named = tuple(map(_widened, meter.levels, steps, slow_steps))
    onnx = meter.onnx(named)
    brief = [own[covering(levels[own] / steps, BRIEF_REFERENCES)] for own in lone.states]
    rows = np.concatenate([rows[~(is_taught | lone.is_lone)[rows]], *brief])
    rows = rows if is_taught.all() else np.resize(rows[::-1], max(NEAREST, len(rows)))[::-1]
    references = levels[rows] * [a.step / b.step for a, b in zip(meter.levels, named, strict=True)]
    spec = Anomaly(corpus.classes, named, len(corpus.classes) == 1, brief=tuple(map(len, brief)))
    return Normal(spec, onnx, Graph(onnx), references.astype(np.float32))


def _widened(level: Level, step: float, slow_step: float) -> Level:
    """The level with these steps, which are counted in its least one."""
    slow = level.slow_step and float(f"{np.hypot(level.slow_step, slow_step * level.step):.4g}")
    return replace(level, step=float(f"{step * level.step:.4g}"), slow_step=slow)


class _Windows:
    """The training windows' levels, and where each window comes from."""

    def __init__(self, corpus: Corpus, refs: Sequence[WindowRef], levels: Floats) -> None:
        self.levels, self._owners = levels, owners(refs)
        self._groups, self._labels = corpus.groups[self._owners], corpus.labels[self._owners]
        self._times = np.array([ref.place.end for ref in refs]) / corpus.contract.window.seconds
        self.independent = len(np.unique(np.c_[self._owners, np.floor(self._times)], axis=0))
        self.is_taught = np.array([bool(x.lesson_id) for x in corpus.recordings])[self._owners]
        self._contract = corpus.contract

    def held_out(self, floors: Floats) -> tuple[Floats, Ints, Lone]:
        """Choose the references. Gives each window's change without its own, and their rows."""
        spread = np.hypot(floors, self.levels.std(axis=0))
        count = np.clip(len(self.levels), NEAREST, REFERENCES)
        for _ in range(2):  # which references are nearest depends on the spread
            rows = np.resize(covering(self.levels / spread, REFERENCES), count)
            changes = self.changes(spread, rows, self.near_in_time(rows, APART))
            spread = np.hypot(floors, spread_of(changes))
        beside = self.changes(spread, rows, self.near_in_time(rows, BESIDE))
        lone = find_lone(changes, beside, floors, self._owners, self._times, self.is_taught)
        changes[lone.is_lone] = beside[lone.is_lone]
        counted = changes[lone.counts]
        spread = np.hypot(floors, spread_of(counted))
        across = self.changes(spread, rows, self.in_same_group(rows))
        limit = limit_of(counted, spread, self.independent)
        by_group = self.shared_states(size_of(across / spread) / limit, rows) & ~lone.is_lone
        return np.where(by_group[:, None], across, changes), rows, lone

    def slow_spread(self, changes: Floats, counts: Bools) -> Floats:
        """How far the slow average of each level wanders. It is no less than chance makes it."""
        changes, times, owners = changes[counts], self._times[counts], self._owners[counts]
        elapsed_s = np.diff(times, prepend=-np.inf) * self._contract.window.seconds
        elapsed_s[1:][np.diff(owners) != 0] = np.inf
        average, averages = np.zeros(changes.shape[1]), []
        span_s, weight = slow_span(self._contract)
        for change, share in zip(changes, np.minimum(elapsed_s / span_s, weight), strict=True):
            average = average + share * (change - average)
            averages.append(average)
        by_chance = spread_of(changes) * np.sqrt(weight / (2 - weight))
        spreads = by_chance, spread_of(np.array(averages)), self._between(changes, owners)
        margin = 1 + (weight * self.independent) ** -0.5  # few spans show little of the wandering
        spread: Floats = margin * np.max(spreads, axis=0)
        return spread

    def _between(self, changes: Floats, owners: Ints) -> Floats:
        """How far a recording's own mean lies off, beyond chance. Short ones blur in an average."""
        each = [changes[owners == owner] for owner in np.unique(owners)]
        means = spread_of(np.array([own.mean(axis=0) for own in each]))
        by_chance = np.square(spread_of(changes)) * len(each) / self.independent
        spread: Floats = np.sqrt(np.maximum(0, np.square(means) - by_chance))
        return spread

    def near_in_time(self, rows: Ints, apart: float) -> Bools:
        apart = min(apart, self.independent / 4)
        is_near = np.abs(self._times[:, None] - self._times[rows]) < apart
        near: Bools = is_near & (self._owners[:, None] == self._owners[rows])
        return near

    def in_same_group(self, rows: Ints) -> Bools:
        same: Bools = self._groups[:, None] == self._groups[rows]
        return same

    def changes(self, spread: Floats, rows: Ints, barred: Bools) -> Floats:
        """Each window less the mean of its nearest references, of which barred ones come last."""
        points = self.levels / spread
        return NearestReferences(points[rows]).changes(points, barred) * spread

    def shared_states(self, scores: Floats, rows: Ints) -> Bools:
        """The windows of each group and class that the other groups come close to."""
        shared = np.zeros(len(scores), dtype=bool)
        parts = self._groups * (self._labels.max() + 1) + self._labels
        for part in np.unique(parts):
            own = parts == part
            shared[own] = np.quantile(scores[own], 0.9) < OWN_STATE
        shared &= (~self.in_same_group(rows)).sum(axis=1) >= NEAREST
        return shared

    def drift(self) -> Floats:
        """How far each level may wander, by how much more it moves in many windows than one."""
        near, far = self._movement(1), self._movement(min(DRIFT_WINDOWS, self.independent / 3))
        drift: Floats = DRIFT_SHARE * far * far / np.hypot(near, 1e-2)
        return drift

    def _movement(self, lag: float) -> Floats:
        """The median change in so many window lengths. A switch between states is too rare."""
        clock = self._owners * 2 * (np.ptp(self._times) + lag + 1) + self._times
        later = np.searchsorted(clock, clock + lag - 1e-6).clip(max=len(clock) - 1)
        pairs = np.flatnonzero(
            (self._owners[later] == self._owners) & (clock[later] > clock + lag - 1e-6)
        )
        if not len(pairs):
            return np.zeros(self.levels.shape[1])
        movement: Floats = np.median(np.abs(self.levels[later[pairs]] - self.levels[pairs]), axis=0)
        return movement
