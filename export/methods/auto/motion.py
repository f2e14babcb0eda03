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
from export.graphs.builder import concatenate
from export.methods.auto.blocks import FITTING_EXAMPLES, Block, BlockLayer, ranked, sum_of_squares
from export.methods.auto.series import QUIET, Bands, Series
from firmware_bridge.errors import FieldelmError

COURSE_PARTS = 8
# A window up to this long shows little of a spectrum, so its values and steps are measured too.
SHORT_WINDOW, QUANTILES, SMOOTH = 64, 5, 1e-3
ENVELOPE_STEP = 4  # samples in each value of a long window's envelope, which shows repeated knocks
MOST_LAGS, MOST_CORRELATIONS, MOST_POSITIONS = 8, 600, 256
# In a varied example: the spread of the turn about each axis, and of noise against the swing
TILT_DEGREES, NOISE = 20.0, 0.03


class MotionFeatures(BlockLayer):
    """Levels, course, spectrum and lagged correlations of (samples, channels) windows.

    A flat example is one channel.

    Parameters
    ----------
    vectors : the x, y, z channels of each three-axis sensor, such as ``[(0, 1, 2)]``. Each adds
        its parts along and across the first one's mean, which no turn of the sensor changes.
    random_state : seeds the choice of the windows that fix the scales.
    """

    def __init__(self, vectors: Sequence[Sequence[int]] = (), random_state: Any = None) -> None:
        self.vectors = vectors
        self.random_state = random_state

    def _fit(self, X: Array) -> None:
        self._check(X)
        windows = sample_rows(X, FITTING_EXAMPLES, check_random_state(self.random_state))
        self.samples_ = X.shape[1]
        self.series_ = Series.fit(self._windows(windows), self.vectors)
        parts = averaging(self.samples_, min(self.samples_, COURSE_PARTS))
        self.course_ = (math.sqrt(self.samples_) * parts.T).astype(X.dtype)
        self.spectra_ = {"spectrum": Bands.of(self.samples_, self.series_.count, X.dtype)}
        if fine := Bands.fine(self.samples_, self.series_.count, X.dtype):
            self.spectra_["fine spectrum"] = fine
        steps = self.samples_ // ENVELOPE_STEP
        self.envelope_ = Bands.of(steps, self.series_.count, X.dtype) if fine else None
        is_short = QUANTILES < self.samples_ <= SHORT_WINDOW
        self.steps_ = _steps(self.samples_, X.dtype) if is_short else None
        self.taps_ = _taps(self.samples_, MOST_CORRELATIONS // self.series_.count**2)
        self.blocks_ = self._name_blocks()

    def _check(self, X: Array) -> None:
        if X.ndim > 3:
            raise FieldelmError(f"A window must be (samples, channels), not {X.shape[1:]}.")
        for vector in self.vectors:
            if np.shape(vector) != (3,) or not set(vector) <= set(range(X[0, 0].size)):
                raise FieldelmError(f"A vector must name three of the channels, not {vector}.")

    def _windows(self, X: Values) -> Values:
        return X if len(self.input_shape_) == 2 else X.reshape(-1, self.samples_, 1)

    def _parts(self, X: Values) -> list[Values]:
        series = self.series_.of(self._windows(X))
        mean = series.mean(2, keepdims=True)
        swing = series - mean
        if self.samples_ > MOST_POSITIONS:  # a 32-bit sum this long leaves some of the mean in
            swing = swing - swing.mean(2, keepdims=True)
        length = np.sqrt(sum_of_squares(swing) + self.samples_ * QUIET**2)
        form = swing / length
        levels = [mean, np.log(length), series.max(2, keepdims=True), series.min(2, keepdims=True)]
        spectra = [bands.powers(form) for bands in self.spectra_.values()]
        each = [*levels, form @ self.course_, *spectra]
        if self.envelope_:
            each.append(self.envelope_.powers(self._envelope(form)))
        if self.steps_:
            ranks = np.rint(np.linspace(0, self.samples_ - 1, QUANTILES + 2)[1:-1]).astype(np.intp)
            differences, means = self.steps_
            each.append(ranked(series, self.samples_).take(ranks, axis=2))
            each.append(np.log(np.abs(series @ differences) @ means + SMOOTH))
        each.append(self._correlations(form))
        return [concatenate(each, axis=2).reshape(-1, len(self.blocks_))]

    def _envelope(self, form: Values) -> Values:
        shape = (-1, self.series_.count, self.samples_ // ENVELOPE_STEP)
        whole = form[:, :, : shape[2] * ENVELOPE_STEP]
        sizes = np.sqrt(sum_of_squares(whole.reshape(*shape, ENVELOPE_STEP))).reshape(*shape)
        return sizes - sizes.mean(2, keepdims=True)

    def _correlations(self, form: Values) -> Values:
        """Of each series with every series at every lag."""
        positions, lags = self.taps_.shape
        delayed = form.transpose(0, 2, 1).take(self.taps_, axis=1)
        delayed = delayed.reshape(-1, positions, lags * self.series_.count)
        if positions == self.samples_:
            return form @ delayed
        return form.take(self.taps_[:, 0], axis=2) @ delayed * (self.samples_ / positions)

    def _name_blocks(self) -> list[Block]:
        derived = self.series_.is_derived
        sizes = {"levels": 4, "course": self.course_.shape[1]}
        sizes |= {name: bands.count for name, bands in self.spectra_.items()}
        if self.envelope_:
            sizes["envelope"] = self.envelope_.count
        if self.steps_:
            sizes |= {"quantiles": QUANTILES, "steps": 2}
        blocks = []
        for own in derived:
            blocks += [_block(name, own) for name, size in sizes.items() for _ in range(size)]
            at_one_lag = [_block("correlations", own and other) for other in derived]
            blocks += at_one_lag * self.taps_.shape[1]
        return blocks

    def working_values(self) -> int:
        """Count the series and their delayed copies."""
        return int(self.input_size + (8 * self.samples_ + self.taps_.size) * self.series_.count)

    def varied(self, X: Array, random: np.random.RandomState) -> Array:
        """Tilt each window a little, and add some noise."""
        turns = Rotation.from_rotvec(random.normal(0, TILT_DEGREES, (len(X), 3)), degrees=True)
        result: Array = X + random.normal(0, NOISE, X.shape) * X.std(axis=1, keepdims=True)
        for vector in map(list, self.vectors):
            result[..., vector] = result[..., vector] @ turns.as_matrix()
        return result.astype(X.dtype)


def _block(name: str, derived: bool) -> Block:
    # An envelope changes little with the load, and much from one machine to the next.
    is_envelope = name == "envelope"
    block = Block(name, 2.0 if is_envelope else 1.0, is_doubtful=is_envelope)
    return block._replace(name=f"{name} about gravity", prior=block.prior / 2) if derived else block


def _taps(samples: int, lags: int) -> Ints:
    """For each position, itself and the samples at growing lags, wrapping round the window."""
    later = np.geomspace(max(1, samples / 4), 1, np.clip(lags, 2, MOST_LAGS) - 1)
    positions = np.arange(0, samples, math.ceil(samples / MOST_POSITIONS))
    taps: Ints = positions[:, None] + np.append(0, np.unique(np.rint(later)).astype(np.intp))
    return taps % samples


def _steps(samples: int, dtype: Any) -> tuple[Array, Array]:
    """The matrices that take the first and second differences, and the mean of each."""
    differences = np.hstack([np.diff(np.eye(samples), order) for order in (1, 2)])
    return differences.astype(dtype), averaging(2 * samples - 3, 2).T.astype(dtype)
