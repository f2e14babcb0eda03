"""Fits what is normal: the references, each level's step, and so the limit.

Every training window is scored as a new one would be, without the references that are close to it
in time or, where other groups show the same state, without its whole group.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from skl2onnx.common.data_types import FloatTensorType

from edge.arrays import Bools, Floats, Ints
from edge.contract import Contract
from edge.model.anomaly import LEVELS, NEAREST, NearestReferences, Normal, size_of
from edge.model.graph import Graph
from edge.model.manifest import Anomaly, Level
from edge.model.references import covering
from export.anomaly.levels import DECIBELS, Meter
from export.fitting.corpus import Corpus, WindowRef, evenly, owners
from export.fitting.fitting import finite
from export.graphs.builder import Tensor
from export.graphs.converter import Convertible
from export.graphs.features import convert

FALSE_SHARE = 0.01  # of held-out windows may lie over the limit
MOST_WINDOWS, METER_WINDOWS, REFERENCES = 4000, 200, 256
APART = 3.0  # window lengths between a held-out window and its references
LEAST_LIMIT = 3.35  # in spreads
OWN_STATE = 2.0  # a group that scores more against the others is a state of its own
DRIFT_WINDOWS, DRIFT_SHARE = 20, 0.6


def fit_normal(corpus: Corpus, spots: Sequence[WindowRef]) -> Normal:
    spots = [spots[row] for row in evenly(np.arange(len(spots)), MOST_WINDOWS)]
    probe = [spots[row] for row in evenly(np.arange(len(spots)), METER_WINDOWS)]
    meter = Meter(corpus.contract, corpus.examples(probe).inputs)
    least = np.array([level.step for level in meter.levels])
    graph = Graph(_onnx(meter, least, corpus.contract))
    levels = finite(np.concatenate([graph.run(LEVELS, c.inputs) for c in corpus.cuts(spots)]))
    windows = _Windows(corpus, spots, levels.astype(np.float64))
    is_linear = np.array([level.unit != DECIBELS for level in meter.levels])
    floors = np.hypot(1 / LEAST_LIMIT, is_linear * windows.drift())

    spread = np.hypot(floors, windows.levels.std(axis=0))
    for _ in range(2):  # which references are nearest depends on the spread
        rows = np.resize(
            covering(windows.levels / spread, REFERENCES), np.clip(len(spots), NEAREST, REFERENCES)
        )
        changes = windows.changes(spread, rows, windows.near_in_time(rows))
        spread = np.hypot(floors, _spread(changes))
    across = windows.changes(spread, rows, windows.in_same_group(rows))
    limit = _limit(size_of(changes / spread), windows.independent)
    by_group = windows.shared_states(size_of(across / spread) / limit, rows)
    changes = np.where(by_group[:, None], across, changes)
    spread = np.hypot(floors, _spread(changes))
    steps = spread * _limit(size_of(changes / spread), windows.independent)

    named = tuple(
        Level(level.name, level.unit, float(f"{step:.4g}"))
        for level, step in zip(meter.levels, least * steps, strict=True)
    )
    onnx = _onnx(meter, least * steps, corpus.contract)
    spec = Anomaly(corpus.classes, named, watches=len(corpus.classes) == 1)
    return Normal(spec, onnx, Graph(onnx), (levels[rows] / steps).astype(np.float32))


class _Windows:
    """The training windows' levels, and where each window comes from."""

    def __init__(self, corpus: Corpus, spots: Sequence[WindowRef], levels: Floats) -> None:
        self.levels, self._owners = levels, owners(spots)
        self._groups, self._labels = corpus.groups[self._owners], corpus.labels[self._owners]
        self._times = np.array([spot.place.end for spot in spots]) / corpus.contract.window.seconds
        self.independent = len(np.unique(np.c_[self._owners, np.floor(self._times)], axis=0))

    def near_in_time(self, rows: Ints) -> Bools:
        apart = min(APART, self.independent / 4)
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


def _spread(changes: Floats) -> Floats:
    """The standard deviation of each column, were it not for rare knocks."""
    spread: Floats = np.quantile(np.abs(changes), 0.9, axis=0) / 1.645
    return spread


def _limit(sizes: Floats, independent: int) -> float:
    """Few windows show little of the tail, so they get a wider margin."""
    seen = float(np.quantile(sizes, 1 - FALSE_SHARE, method="higher"))
    return max(LEAST_LIMIT, seen * (1 + independent**-0.5))


class _Scaled(Convertible):
    """Presents a meter to skl2onnx, with its levels counted in steps."""

    def __init__(self, meter: Meter, steps: Floats, names: Sequence[str]) -> None:
        self.meter, self.steps, self.names = meter, steps, names

    def _onnx_output_types(self, inputs: Sequence[Any]) -> list[Any]:
        return [FloatTensorType([None, len(self.steps)])]

    def _write_outputs(self, inputs: Sequence[Tensor]) -> list[Tensor]:
        return [self.meter.write_graph(dict(zip(self.names, inputs, strict=True))) / self.steps]


def _onnx(meter: Meter, steps: Floats, contract: Contract) -> bytes:
    shapes = {spec.name: spec.input_shape for spec in contract.sensors}
    return convert(_Scaled(meter, steps, list(shapes)), shapes, [LEVELS]).SerializeToString()
