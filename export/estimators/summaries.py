"""A few named measures of a window, for methods whose inputs people are meant to read."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from export.estimators.layer import Array, Layer, Values
from export.estimators.scaling import usable_scale
from export.graphs.builder import concatenate

# Name -> how many samples apart the values are whose difference it measures
_CHANGES = {"fast change": 1, "medium change": 4, "slow change": 16}
_QUIET = 1e-3  # of a series' training spread; keeps the logarithm of a still series finite

FRAME_MEASURES = (
    "peak above the mean",
    "contrast",
    "edge strength",
    "warm area",
    "warm spot's row",
    "warm spot's column",
    "warm spot's height",
    "warm spot's width",
)


@dataclass(eq=False, repr=False)
class SeriesSummary(Layer):
    """(samples, series) to the level, trend and variation of each series."""

    detailed: bool

    def statistics(self, samples: int) -> list[str]:
        """Name what is measured of a series of this length."""
        if samples == 1:
            return ["level"]
        changes = [name for name, lag in _CHANGES.items() if lag < samples]
        details = ["low", "high", *changes] if self.detailed else []
        return ["level", "trend", "variation", *details]

    def names(self, samples: int, series: Sequence[str]) -> list[str]:
        """Name each column."""
        return [f"{one} {statistic}" for statistic in self.statistics(samples) for one in series]

    def _fit(self, X: Array) -> None:
        spread = usable_scale(X.std(axis=(0, 1)), np.abs(X).max(axis=(0, 1)))
        self.quiet_ = np.square(_QUIET * spread)

    def forward(self, X: Values) -> Values:
        """Measure every series."""
        names = self.statistics(self.input_shape_[0])
        return concatenate([self._statistic(name, X) for name in names])

    def _statistic(self, name: str, X: Values) -> Values:
        half = self.input_shape_[0] // 2
        match name:
            case "level":
                return X.mean(1)
            case "trend":
                return X[:, -half:].mean(1) - X[:, :half].mean(1)
            case "variation":
                return self._log_power(X - X.mean(1, keepdims=True))
            case "low":
                return X.min(1)
            case "high":
                return X.max(1)
        return self._log_power(X[:, _CHANGES[name] :] - X[:, : -_CHANGES[name]])

    def _log_power(self, deviations: Values) -> Values:
        return np.log((deviations * deviations).mean(1) + self.quiet_)


class FrameMeasures(Layer):
    """(frames, rows, columns) to (frames, FRAME_MEASURES). Positions run from 0 to 1."""

    def _fit(self, X: Array) -> None:
        self.rows_, self.columns_ = (np.linspace(0, 1, n, dtype=X.dtype) for n in X.shape[2:])
        spread = usable_scale(X[:, 0].std(axis=(1, 2)).mean(), np.abs(X[:, 0]).max())
        self.quiet_ = float(np.square(_QUIET * spread))

    def working_values(self) -> int:
        """Count the copies of the clip."""
        return 5 * self.input_size

    def forward(self, X: Values) -> Values:
        """Measure every frame."""
        frames, rows, columns = self.input_shape_
        images = X.reshape(-1, rows, columns)
        images = images - images.mean((1, 2), keepdims=True)
        warmth = np.maximum(images, 0)
        heat = warmth * warmth + self.quiet_
        row, height = _centre_and_spread(heat.sum(2), self.rows_)
        column, width = _centre_and_spread(heat.sum(1), self.columns_)
        peak, area = warmth.max((1, 2)), heat.mean((1, 2)) / heat.max((1, 2))
        steps = images[:, 1:] - images[:, :-1] if rows > 1 else images[:, :, 1:] - images[:, :, :-1]
        measures = [peak, _rms(images), _rms(steps), area, row, column, height, width]
        return concatenate([measure.reshape(-1, frames, 1) for measure in measures], axis=2)


def _centre_and_spread(masses: Values, positions: Array) -> tuple[Values, Values]:
    shares = masses / masses.sum(1, keepdims=True)
    centre = (shares * positions).sum(1, keepdims=True)
    offsets = positions - centre
    return centre, np.sqrt((shares * offsets * offsets).sum(1))


def _rms(images: Values) -> Values:
    return np.sqrt((images * images).mean((1, 2)))
