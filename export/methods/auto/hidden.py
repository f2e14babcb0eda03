"""From raw windows to the hidden row: features, a narrow linear map, random Fourier features."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from edge.arrays import Floats32, Windows
from export.estimators.layer import Values
from export.graphs.builder import Tensor, concatenate
from export.methods.auto.directions import Directions
from export.methods.auto.operations import cosine
from export.methods.auto.sensors import SensorFeatures

GAIN = 0.75  # the standard deviation of the angles, in radians


@dataclass(frozen=True, eq=False)
class HiddenMap:
    sensors: SensorFeatures
    centre: Floats32
    directions: Directions
    frequencies: Floats32  # (directions, hidden / 2)

    def transform(self, inputs: Windows) -> Floats32:
        return np.concatenate([self._forward(batch) for batch in self.sensors.batches(inputs)])

    def write_graph(self, inputs: Mapping[str, Tensor]) -> Tensor:
        hidden: Tensor = self._forward(inputs)
        return hidden

    def blind(self, inputs: Windows) -> dict[int, Floats32]:
        features, by_fold = self.sensors.transform(inputs), self.directions.blind
        return {fold: self._waves(features, directions) for fold, directions in by_fold.items()}

    def _forward(self, inputs: Mapping[str, Values]) -> Values:
        return self._waves(self.sensors.forward(inputs), self.directions.full)

    def _waves(self, features: Values, directions: Floats32) -> Values:
        angles = (features - self.centre) @ directions @ self.frequencies
        return concatenate([cosine(angles), np.sin(angles)])


def draw_frequencies(size: int, count: int, random: np.random.RandomState) -> Floats32:
    """Columns as long as normal ones, but at right angles in sets, to cover the space evenly."""
    sets = [np.linalg.qr(random.normal(size=(size, size)))[0] for _ in range(-(-count // size))]
    frequencies: Floats32 = (GAIN * np.sqrt(size) * np.hstack(sets)[:, :count]).astype(np.float32)
    return frequencies
