"""What lets an estimator for arrays serve as a method: all the sensors' windows as one row."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from edge.arrays import Floats, Floats32, Windows
from export.estimators.classifier import ReadoutClassifier
from export.estimators.layer import Layer, batches
from export.estimators.samples import LabelledRows
from export.graphs.builder import Tensor, concatenate
from export.methods.base import Examples


@dataclass(frozen=True, eq=False)
class Joined:
    """Flattens the windows, sets them side by side, and passes them through fitted layers."""

    sensors: tuple[str, ...]
    layers: tuple[Layer, ...] = ()

    @classmethod
    def of(cls, examples: Examples) -> "Joined":
        return cls(tuple(sensor.name for sensor in examples.contract.sensors))

    def then(self, layer: Layer) -> "Joined":
        return Joined(self.sensors, (*self.layers, layer))

    def then_features_of(
        self, estimator: ReadoutClassifier, examples: Examples, weights: Floats | None = None
    ) -> "Joined":
        """Add the estimator's feature map, fitted on these examples. Its readout is not needed."""
        rows = self.transform(examples.inputs)
        weights = np.ones(len(rows)) if weights is None else weights
        samples = LabelledRows(rows, examples.labels, weights, len(examples.classes))
        random = np.random.RandomState(estimator.random_state)
        return self.then(estimator.fit_features(samples, random))

    def transform(self, inputs: Windows) -> Floats32:
        windows = [inputs[name] for name in self.sensors]
        sizes = [window[0].size for window in windows]
        width = self.layers[-1].output_shape_[0] if self.layers else sum(sizes)
        result = np.empty((len(windows[0]), width), np.float32)
        for batch in batches(len(result), max(sum(sizes), width)):
            rows = np.hstack([w[batch].reshape(-1, n) for w, n in zip(windows, sizes, strict=True)])
            for layer in self.layers:
                rows = layer.transform(rows)
            result[batch] = rows
        return result

    def write_graph(self, inputs: Mapping[str, Tensor]) -> Tensor:
        rows = concatenate([inputs[name].flatten() for name in self.sensors])
        for layer in self.layers:
            rows = layer.write_graph(rows)
        return rows
