"""Features of a window of channels: an accelerometer, a gyroscope, or any other series."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation
from sklearn.utils import check_random_state

from edge.arrays import Ints
from export.estimators.layer import Array, Values, sample_rows
from export.estimators.pictures import averaging
from export.estimators.scaling import usable_scale
from export.graphs.builder import concatenate
from export.methods.auto.blocks import FITTING_EXAMPLES, Block, BlockLayer
from export.methods.auto.operations import absolute, norm
from export.methods.auto.spectrum import Bands
from firmware_bridge.errors import FieldelmError

COURSE_PARTS = 10
LAGS = 8
FILTERS = 64
MOST_POSITIONS = 256
MOST_SERIES = 10
TILT_DEGREES = 10.0
QUIET = 0.02


class MotionFeatures(BlockLayer):
    """Levels, spectra, lagged correlations and filter energies of (samples, channels) windows.

    A flat example is one channel.

    Parameters
    ----------
    vectors : the x, y, z channels of each three-axis sensor, such as ``[(0, 1, 2)]``. Each adds
        its parts along and across the first one's mean, which no turn of the sensor changes.
    random_state : seeds the filters.
    """

    def __init__(self, vectors: Sequence[Sequence[int]] = (), random_state: Any = None) -> None:
        self.vectors = vectors
        self.random_state = random_state

    def _fit(self, X: Array) -> None:
        random = check_random_state(self.random_state)
        self._check(X)
        self.samples_, self.channels_ = X.shape[1], X[0, 0].size
        windows = sample_rows(X, FITTING_EXAMPLES, random).reshape(-1, X.shape[1], self.channels_)
        self._fit_scales(windows)
        self.course_ = averaging(self.samples_, min(self.samples_, COURSE_PARTS)).T.astype(X.dtype)
        self.bands_ = Bands.of(self.samples_, self.series_, X.dtype)
        self.taps_ = _taps(self.samples_)
        self.filters_ = _filters(self.taps_.shape[1], self._is_derived(), random).astype(X.dtype)
        self.blocks_ = self._name_blocks()

    def _check(self, X: Array) -> None:
        if X.ndim > 3:
            raise FieldelmError(f"A window must be (samples, channels), not {X.shape[1:]}.")
        for vector in self.vectors:
            if len(vector) != 3 or not set(vector) <= set(range(X[0, 0].size)):
                raise FieldelmError(f"A vector must name three of the channels, not {vector}.")

    def _fit_scales(self, windows: Array) -> None:
        first = windows[..., list(self.vectors[0])] if self.vectors else windows
        self.faint_ = float(usable_scale(0.1 * first.std(axis=1).mean(), np.abs(first).max()))
        series = self._with_derived(windows)
        self.series_ = series.shape[2]
        self.offset_ = series.mean(axis=(0, 1), dtype=np.float64).astype(windows.dtype)
        spread = (series - self.offset_).std(axis=(0, 1), dtype=np.float64)
        self.scale_ = usable_scale(spread, self.offset_).astype(windows.dtype)

    def _with_derived(self, windows: Values) -> Values:
        columns, down = [windows], None
        for vector in self.vectors:
            whole = list(vector) == list(range(self.channels_))
            xyz = windows if whole else windows.take(vector, axis=2)
            if down is None:
                mean = xyz.mean(1, keepdims=True)
                down = mean / (norm(mean, 2) + 0.1 * self.faint_)
            along = xyz @ down.reshape(-1, 3, 1)
            columns += [along, norm(xyz - along @ down, 2)]
        return concatenate(columns, axis=2)

    def _parts(self, X: Values) -> list[Values]:
        windows = self._with_derived(X.reshape(-1, self.samples_, self.channels_))
        series = ((windows - self.offset_) / self.scale_).transpose(0, 2, 1)
        mean = series.mean(2, keepdims=True)
        swing = series - mean
        spread = np.sqrt((swing * swing).mean(2, keepdims=True) + QUIET**2)
        shape = swing / spread
        extremes = [series.max(2, keepdims=True), series.min(2, keepdims=True)]
        each = [mean, np.log(spread), *extremes, shape @ self.course_, self.bands_.powers(swing)]
        positions, taps = self.taps_.shape
        delayed = shape.transpose(0, 2, 1).take(self.taps_, axis=1)
        delayed = delayed.reshape(-1, positions, taps * self.series_)
        present = shape if positions == self.samples_ else shape.take(self.taps_[:, 0], axis=2)
        each.append(present @ delayed / positions)
        energies = np.log(absolute(delayed @ self.filters_).mean(1) + QUIET)
        return [concatenate(each, axis=2).reshape(-1, len(self.blocks_) - FILTERS), energies]

    def _is_derived(self) -> Any:
        return np.arange(self.series_) >= self.channels_

    def _name_blocks(self) -> list[Block]:
        derived = self._is_derived()
        sizes = {"levels": 4, "course": self.course_.shape[1], "spectrum": self.bands_.count}
        blocks = []
        for own in derived:
            blocks += [_block(name, own) for name, size in sizes.items() for _ in range(size)]
            blocks += [
                _block("correlations", own and other) for other in derived
            ] * self.taps_.shape[1]
        on_axes = self.filters_.reshape(-1, self.series_, FILTERS)[:, ~derived].any(axis=(0, 1))
        return blocks + [_block("filters", not axes) for axes in on_axes]

    def working_values(self) -> int:
        return 8 * self.samples_ * self.series_ + len(self.taps_) * sum(self.filters_.shape) * 2

    def varied(self, X: Array, random: np.random.RandomState) -> Array:
        turns = Rotation.from_rotvec(random.normal(0, TILT_DEGREES, (len(X), 3)), degrees=True)
        result = X.copy()
        for vector in map(list, self.vectors):
            result[..., vector] = X[..., vector] @ turns.as_matrix()
        return result


def _block(name: str, derived: bool) -> Block:
    return Block(f"{name} about gravity", 0.5) if derived else Block(name)


def _taps(samples: int) -> Ints:
    """For each position, itself and the samples at growing lags, wrapping round the window."""
    lags = np.unique(np.rint(np.geomspace(1, max(1, samples / 4), LAGS - 1)).astype(np.intp))
    positions = np.arange(0, samples, math.ceil(samples / MOST_POSITIONS))
    return (positions[:, None] + np.append(0, lags)) % samples


def _filters(taps: int, derived: Any, random: np.random.RandomState) -> Array:
    """Random weights on a few taps of a few series."""
    weights = random.normal(size=(taps, len(derived), FILTERS))
    weights *= random.random((taps, 1, FILTERS)) < 0.5
    weights[0] = random.normal(size=weights[0].shape)
    used = random.random((len(derived), FILTERS)) < 0.25
    own = random.randint(len(derived), size=FILTERS)
    used[own, np.arange(FILTERS)] = True
    flat = (weights * (used & (derived[:, None] == derived[own]))).reshape(-1, FILTERS)
    return flat / np.linalg.norm(flat, axis=0)
