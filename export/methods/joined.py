"""What lets an estimator serve as a method: all the sensors as one row, and a choice of ridge."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import linalg

from edge.arrays import Bools, Floats, Floats32, Windows
from edge.contract import SensorSpec
from export.estimators.classifier import LabelledRows, ReadoutClassifier
from export.estimators.compose import each_part
from export.estimators.layer import Layer, batches
from export.estimators.summaries import FRAME_MEASURES, FrameMeasures, SeriesSummary
from export.graphs.builder import Tensor, concatenate
from export.graphs.features import FeatureMap
from export.methods.base import Examples
from export.methods.folds import inner_folds


@dataclass(frozen=True, eq=False)
class Joined:
    """Flattens the windows, sets them side by side, and passes them through fitted layers."""

    sensors: tuple[str, ...]
    layers: tuple[Layer, ...] = ()

    @classmethod
    def of(cls, examples: Examples) -> "Joined":
        """Start a map with no layers."""
        return cls(tuple(sensor.name for sensor in examples.contract.sensors))

    def then(self, layer: Layer) -> "Joined":
        """Add a fitted layer."""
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
        """Compute the rows, a batch at a time."""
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
        """Write the nodes that compute ``transform``."""
        rows = concatenate([inputs[name].flatten() for name in self.sensors])
        for layer in self.layers:
            rows = layer.forward(rows)
        return rows


def summary_names(sensor: SensorSpec) -> list[str]:
    """Name the measures that a sensor's window gives."""
    series = FRAME_MEASURES if sensor.shape else sensor.channels
    return _series_summary(sensor).names(sensor.samples, series)


def fit_summaries(examples: Examples) -> Joined:
    """The map to every sensor's named measures, in the contract's order."""
    return fit_each_sensor(examples, _summary_layers)


def fit_each_sensor(examples: Examples, layers_for: Callable[[SensorSpec], list[Layer]]) -> Joined:
    """The map that passes each sensor's window through its own layers, and joins the rows."""
    sensors, joined = examples.contract.sensors, Joined.of(examples)
    branches = each_part([(sensor.window_shape, layers_for(sensor)) for sensor in sensors])
    return joined.then(branches.fit(joined.transform(examples.inputs)))


def _summary_layers(sensor: SensorSpec) -> list[Layer]:
    summary = _series_summary(sensor)
    return [FrameMeasures(), summary] if sensor.shape else [summary]


def _series_summary(sensor: SensorSpec) -> SeriesSummary:
    return SeriesSummary(detailed=not sensor.shape)  # frames already give eight series


MOST_ROWS = 3000
# Times the rows' mean squared distance from their centre, so that they suit any scale of features.
RELATIVE_RIDGES = (1e-3, 1e-2, 0.1, 0.3, 1.0, 3.0, 10.0)


def ridge_for(features: FeatureMap, examples: Examples) -> float:
    """The ridge with the least squared error on groups that were left out in turn."""
    hidden, labels, groups = features.transform(examples.inputs), examples.labels, examples.groups
    kept = slice(None, None, math.ceil(len(hidden) / MOST_ROWS))
    rows, targets = hidden[kept].astype(np.float64), np.eye(labels.max() + 1)[labels[kept]]
    spread = rows.var(axis=0).sum() + 1e-6 * np.square(rows).sum(axis=1).mean()
    ridges = [float(spread or 1.0) * relative for relative in RELATIVE_RIDGES]
    if len(rows) < rows.shape[1]:  # ridge regression is blind to this rotation to fewer columns
        rows = linalg.qr(rows.T, mode="r")[0][: len(rows)].T
    folds = inner_folds(labels[kept], groups[kept])
    errors = sum(_errors(rows, targets, folds == fold, ridges) for fold in np.unique(folds))
    return ridges[int(np.argmin(errors))]


def _errors(rows: Floats, targets: Floats, held: Bools, ridges: Sequence[float]) -> Floats:
    gram, moments = rows[~held].T @ rows[~held], rows[~held].T @ targets[~held]
    identity = np.eye(len(gram))
    betas = (linalg.cho_solve(linalg.cho_factor(gram + r * identity), moments) for r in ridges)
    return np.array([np.square(rows[held] @ beta - targets[held]).sum() for beta in betas])
