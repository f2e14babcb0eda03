"""From the features to the hidden row: a narrow linear map, then random Fourier features."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import linalg

from edge.arrays import Floats, Floats32, Windows
from export.estimators.layer import Values
from export.graphs.builder import Tensor, concatenate
from export.methods.auto.operations import cosine
from export.methods.auto.scatter import Scatter
from export.methods.auto.sensors import SensorFeatures

COMPONENTS = 96
DISCRIMINANT_SCALE = 0.5  # against the components
GAIN = 0.75  # the spread of the angles


@dataclass(frozen=True, eq=False)
class AutoFeatures:
    sensors: SensorFeatures
    centre: Floats32
    projection: Floats32  # (features, directions)
    frequencies: Floats32  # (directions, hidden / 2)

    @classmethod
    def of(
        cls,
        sensors: SensorFeatures,
        scatter: Scatter,
        directions: Floats,
        hidden: int,
        random: np.random.RandomState,
    ) -> Self:
        projection = (directions / scatter.spread[:, None]).astype(np.float32)
        frequencies = GAIN * _orthogonal_normals(directions.shape[1], hidden // 2, random)
        return cls(sensors, scatter.centre, projection, frequencies.astype(np.float32))

    def transform(self, inputs: Windows) -> Floats32:
        return np.concatenate([self._forward(batch) for batch in self.sensors.batches(inputs)])

    def write_graph(self, inputs: Mapping[str, Tensor]) -> Tensor:
        hidden: Tensor = self._forward(inputs)
        return hidden

    def _forward(self, inputs: Mapping[str, Values]) -> Values:
        angles = (self.sensors.forward(inputs) - self.centre) @ self.projection @ self.frequencies
        return concatenate([cosine(angles), np.sin(angles)])


def find_directions(scatter: Scatter, before: Floats, after: Floats) -> Floats:
    """Directions that tell the training classes apart, and ones in which the features vary most.

    The second kind knows no labels, and is what lets a class be taught later.
    """
    gram, rows = scatter.gram, scatter.rows
    discriminants = linalg.solve(gram + np.diag(1 / after), scatter.moments, assume_a="pos")
    scales = (before * after) ** 0.25
    largest = (max(0, len(gram) - COMPONENTS), len(gram) - 1)
    _, axes = linalg.eigh(gram * np.outer(scales, scales), subset_by_index=largest)
    components = axes * scales[:, None]
    both = [_unit_energy(components, rows), DISCRIMINANT_SCALE * _unit_energy(discriminants, rows)]
    return np.hstack(both) / np.hypot(1, DISCRIMINANT_SCALE)


def _unit_energy(directions: Floats, rows: Floats32) -> Floats:
    energy = np.square(rows @ directions).sum(axis=1).mean()
    return directions / np.sqrt(energy) if energy > 1e-12 else directions


def _orthogonal_normals(size: int, count: int, random: np.random.RandomState) -> Floats:
    """Columns as long as standard normal ones, at right angles in sets, to cover space evenly."""
    sets = [np.linalg.qr(random.normal(size=(size, size)))[0] for _ in range(-(-count // size))]
    return np.hstack(sets)[:, :count] * np.sqrt(size)
