"""A window's channels as scaled series, and their band powers by Welch's method."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import DTypeLike

from edge.arrays import Floats, Ints
from export.estimators.layer import Array, Values
from export.estimators.pictures import averaging
from export.estimators.scaling import usable_scale
from export.graphs.builder import concatenate
from export.methods.auto.blocks import sum_of_squares

QUIET = 0.02  # of the training data's spread; less than this is taken for noise
FAINTEST = 0.03  # of a vector's length: a smaller scale would bring up 32-bit rounding
MOST_PLAIN = 12  # more channels outside any vector give way to their principal components


@dataclass(frozen=True, eq=False)
class Series:
    """A window's scaled channels, and the series about gravity that no mounting changes."""

    offset: Array  # (channels,)
    scaling: Array  # (scaled series, channels): each vector's three axes, then the plain channels
    vectors: int

    @classmethod
    def fit(cls, windows: Array, vectors: Sequence[Sequence[int]]) -> Self:
        """Fix the scales from some training windows."""
        samples = windows.reshape(-1, windows.shape[2]).astype(np.float64)
        mean, identity = samples.mean(axis=0), np.eye(samples.shape[1])
        is_plain = ~np.isin(np.arange(len(mean)), vectors)
        rows = [identity[list(axes)] / _common_scale(samples[:, list(axes)]) for axes in vectors]
        plain = (identity / usable_scale(samples.std(axis=0), mean))[is_plain]
        if len(plain) > MOST_PLAIN:
            plain = _leading_axes((samples - mean) @ plain.T) @ plain
        offset, scaling = mean * is_plain, np.vstack([*rows, plain])
        return cls(offset.astype(windows.dtype), scaling.astype(windows.dtype), len(vectors))

    @property
    def count(self) -> int:
        """The number of series."""
        return len(self.scaling) + 2 * self.vectors

    @property
    def is_derived(self) -> list[bool]:
        """For each series, whether it is one about gravity."""
        return [index >= len(self.scaling) for index in range(self.count)]

    def of(self, windows: Values) -> Values:
        """(n, samples, channels) to (n, series, samples); all runs faster with time last."""
        centred = windows - self.offset if self.offset.any() else windows
        scaled = self.scaling @ centred.transpose(0, 2, 1)
        if not self.vectors:
            return scaled
        starts = range(0, 3 * self.vectors, 3)
        vectors = [scaled] if len(self.scaling) == 3 else [scaled[:, s : s + 3] for s in starts]
        mean = vectors[0].mean(2)
        down = (mean / np.sqrt(sum_of_squares(mean) + QUIET**2)).reshape(-1, 1, 3)
        return concatenate([scaled, *(part for xyz in vectors for part in self._about(down, xyz))])

    def _about(self, down: Values, xyz: Values) -> tuple[Values, Values]:
        """The part along a direction, and the length of the rest."""
        along = down @ xyz
        rest = xyz - down.transpose(0, 2, 1) @ along
        return along, np.sqrt(np.ones((1, 3), self.scaling.dtype) @ (rest * rest))


def _common_scale(xyz: Floats) -> float:
    """One for all three axes, which also keep their offsets, so that directions stay true."""
    length = np.linalg.norm(xyz.mean(axis=0))
    return float(usable_scale(max(np.sqrt(xyz.var(axis=0).mean()), FAINTEST * length), 0))


def _leading_axes(samples: Floats) -> Floats:
    variances, axes = np.linalg.eigh(samples.T @ samples / len(samples))
    leading: Floats = axes[:, -MOST_PLAIN:].T / np.sqrt(variances[-MOST_PLAIN:].mean() or 1.0)
    return leading


LONGEST_SEGMENT = 128
MOST_BANDS = 20
FINE_SEGMENT, MOST_FINE_BANDS = 256, 640  # the second is for all series together
EVEN_BINS = 12  # bands widen from about here on
FLOOR = 1e-3  # of the series' mean power, so that a quieter sensor gives the same features


@dataclass(frozen=True, eq=False)
class Bands:
    """Log band powers by Welch's method, as matrix products."""

    series: int
    segments: Ints  # (segments, length): the samples of each
    waves: Array  # (length, 2 * bins): tapered cosines, then sines
    pooling: Array  # (segments * 2 * bins, bands), or (bins, bands) for a fine spectrum

    @classmethod
    def of(cls, samples: int, series: int, dtype: DTypeLike) -> Self:
        """Lay out bands that widen with the frequency."""
        length = samples if samples <= LONGEST_SEGMENT else min(LONGEST_SEGMENT, samples // 2)
        segments = _segments(samples, length)
        pooling = np.tile(_membership(length // 2 + 1), (2 * len(segments), 1)) / len(segments)
        waves = _waves(length, taper_power=1)
        return cls(series, segments, waves.astype(dtype), (samples * pooling).astype(dtype))

    @classmethod
    def fine(cls, samples: int, series: int, dtype: DTypeLike) -> Self | None:
        """Narrow, even bands, for a window that is long enough to show them, as of vibration."""
        if samples < 2 * FINE_SEGMENT:
            return None
        segments, bins = _segments(samples, FINE_SEGMENT), FINE_SEGMENT // 2
        bands = averaging(bins, min(bins, MOST_FINE_BANDS // series)).T
        pooling = samples * np.pad(bands, [(1, 0), (0, 0)]) / len(segments)
        waves = _waves(FINE_SEGMENT, taper_power=2)
        return cls(series, segments, waves.astype(dtype), pooling.astype(dtype))

    @property
    def count(self) -> int:
        """The number of bands."""
        return len(self.pooling.T)

    def powers(self, series: Values) -> Values:
        """(n, series, samples), each of about unit length, to (n, series, bands)."""
        if len(self.segments) == 1:
            amplitudes = series @ self.waves
            return np.log((amplitudes * amplitudes) @ self.pooling + FLOOR)
        amplitudes = series.take(self.segments, axis=2).reshape(-1, len(self.waves)) @ self.waves
        powers = amplitudes * amplitudes
        if len(self.pooling) < len(self.waves.T):
            powers = powers.reshape(-1, 2 * len(self.segments), len(self.pooling)).sum(1)
        return np.log(powers.reshape(-1, self.series, len(self.pooling)) @ self.pooling + FLOOR)


def _segments(samples: int, length: int) -> Ints:
    starts = np.linspace(0, samples - length, math.ceil(2 * samples / length) - 1)
    return np.rint(starts).astype(np.intp)[:, None] + np.arange(length)


def _waves(length: int, taper_power: int) -> Array:
    angles = 2 * np.pi * np.outer(np.arange(length), np.arange(length // 2 + 1)) / length
    taper = np.sin(np.pi * (np.arange(length) + 0.5) / length) ** taper_power / np.sqrt(length)
    waves: Array = np.hstack([np.cos(angles), np.sin(angles)]) * taper[:, None]
    return waves


def _membership(bins: int) -> Array:
    """(bins, bands): single bins at low frequencies, and ever more of them above."""
    position = np.log1p(np.arange(bins) / EVEN_BINS) / np.log1p(bins / EVEN_BINS)
    band = np.unique((position * MOST_BANDS).astype(int), return_inverse=True)[1]
    return np.eye(band.max() + 1)[band]
