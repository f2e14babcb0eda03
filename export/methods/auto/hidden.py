"""From raw windows to the hidden row: features, a narrow linear map, random Fourier features."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import linalg

from edge.arrays import Floats, Floats32, Windows
from export.estimators.layer import Values
from export.graphs.builder import Tensor, concatenate
from export.methods.auto.sensors import SensorFeatures
from export.methods.auto.weighting import Scatter

COMPONENTS = 96
DISCRIMINANT_SCALE = 0.3  # against the components
STEADINESS = 60.0  # how strongly the components avoid what a changed set-up moves


@dataclass(frozen=True, eq=False)
class Directions:
    """Matrices of (features, directions) that give centred features a mean squared length of 1."""

    full: Floats32
    blind: dict[int, Floats32]  # for each inner fold, found without its labels

    @classmethod
    def find(cls, scatter: Scatter, before: Floats, after: Floats) -> Self:
        """``before`` and ``after`` are the columns' variances, without and with weighing."""
        gram, moments, rows = scatter.gram, scatter.moments, scatter.rows
        components = _unit_energy(_components(scatter, np.sqrt(before * after)), rows)

        def joined(gram: Floats, moments: Floats) -> Floats32:
            discriminants = linalg.cho_solve(linalg.cho_factor(gram + np.diag(1 / after)), moments)
            both = np.hstack([components, DISCRIMINANT_SCALE * _unit_energy(discriminants, rows)])
            scaled: Floats = both / np.hypot(1, DISCRIMINANT_SCALE) / scatter.spread[:, None]
            return scaled.astype(np.float32)

        blind = {f.index: joined(gram - f.gram, moments - f.moments) for f in scatter.folds}
        return cls(joined(gram, moments), blind)


def _components(scatter: Scatter, variances: Floats) -> Floats:
    """The directions that vary most, for the coefficients that they need and their jitter."""
    cost = np.diag(variances.sum() / variances) + STEADINESS * scatter.jitter
    axes: Floats = linalg.eigh(scatter.plain_gram, cost, check_finite=False)[1]
    return axes[:, -COMPONENTS:]


def _unit_energy(directions: Floats, rows: Floats32) -> Floats:
    energy = np.square(rows @ directions.astype(np.float32)).sum(axis=1).mean()
    return directions / np.sqrt(energy) if energy > 1e-12 else directions


GAIN = 0.75  # the standard deviation of the angles, in radians


@dataclass(frozen=True, eq=False)
class HiddenMap:
    """The default method's whole map from windows to hidden rows."""

    sensors: SensorFeatures
    centre: Floats32
    directions: Directions
    frequencies: Floats32  # (directions, hidden / 2)

    def transform(self, inputs: Windows) -> Floats32:
        """Compute the hidden rows, a batch at a time."""
        return np.concatenate([self._forward(batch) for batch in self.sensors.batches(inputs)])

    def write_graph(self, inputs: Mapping[str, Tensor]) -> Tensor:
        """Write the nodes that compute ``transform``."""
        hidden: Tensor = self._forward(inputs)
        return hidden

    def blind(self, inputs: Windows) -> dict[int, Floats32]:
        """Compute, for each inner fold, the rows of a map that never saw its labels."""
        features, by_fold = self.sensors.transform(inputs), self.directions.blind
        return {fold: self._waves(features, directions) for fold, directions in by_fold.items()}

    def _forward(self, inputs: Mapping[str, Values]) -> Values:
        return self._waves(self.sensors.forward(inputs), self.directions.full)

    def _waves(self, features: Values, directions: Floats32) -> Values:
        angles = (features - self.centre) @ directions @ self.frequencies
        return concatenate([np.cos(angles), np.sin(angles)])


def draw_frequencies(size: int, count: int, random: np.random.RandomState) -> Floats32:
    """Columns as long as normal ones, but at right angles in sets, to cover the space evenly."""
    sets = [
        np.linalg.qr(random.normal(size=(size, size)))[0] for _ in range(math.ceil(count / size))
    ]
    frequencies: Floats32 = (GAIN * np.sqrt(size) * np.hstack(sets)[:, :count]).astype(np.float32)
    return frequencies
