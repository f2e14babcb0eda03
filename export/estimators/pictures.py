"""Turns a sensor's window into an image, (rows, columns, channels), for receptive fields."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from export.estimators.layer import Array, Layer, Values
from export.estimators.scaling import usable_scale
from export.graphs.builder import Tensor

SEGMENT = 32  # samples in one column of a spectrogram
HOP = 4
MOST_COLUMNS = 32
TIME_SLICES = 3
LARGEST_SIDE = 32


class Spectrogram(Layer):
    """(samples, axes) to log magnitudes shaped (frequencies, times, axes).

    Each axis loses its mean and is divided by its training spread, so the unit does not matter.
    """

    @staticmethod
    def shape_of(shape: Sequence[int]) -> tuple[int, int, int]:
        samples, axes = shape
        segment, hop = _segment_and_hop(samples)
        return segment // 2 + 1, 1 + (samples - segment) // hop, axes

    def _fit(self, X: Array) -> None:
        segment, self.hop_ = _segment_and_hop(X.shape[1])
        phases = 2 * np.pi * np.arange(segment) / segment
        waves = np.exp(-1j * np.arange(segment // 2 + 1)[:, None] * phases)
        waves *= (1 - np.cos(phases)) / 2  # a periodic Hann window
        self.waves_ = np.concatenate([waves.real, waves.imag]).astype(X.dtype)
        spread = np.sqrt(X.var(axis=1).mean(axis=0))
        self.scale_ = usable_scale(spread, np.abs(X).max(axis=(0, 1)))

    def working_values(self) -> int:
        return self.input_size + 6 * math.prod(self.output_shape_)

    def forward(self, X: Values) -> Values:
        bins, times, axes = self.shape_of(self.input_shape_)
        series = ((X - X.mean(1, keepdims=True)) / self.scale_).transpose(0, 2, 1)
        parts = self._correlate(series.reshape(-1, 1, self.input_shape_[0]))
        power = (parts * parts).reshape(-1, axes, 2, bins, times).sum(2)
        return np.log(np.sqrt(power) + 1).transpose(0, 2, 3, 1)

    def _correlate(self, series: Values) -> Values:
        if isinstance(series, Tensor):
            return series.op("Conv", self.waves_[:, None], strides=[self.hop_])
        segments = sliding_window_view(series[:, 0], self.waves_.shape[1], axis=1)
        return self.waves_ @ segments[:, :: self.hop_].transpose(0, 2, 1)


class TimeSlices(Layer):
    """(frames, rows, columns) to the mean frame of each third of the window, as channels.

    Each loses its mean, which is mostly the room's temperature. Large frames are shrunk.
    """

    @staticmethod
    def shape_of(shape: Sequence[int]) -> tuple[int, int, int]:
        frames, rows, columns = shape
        shrink = math.ceil(max(rows, columns) / LARGEST_SIDE)
        return math.ceil(rows / shrink), math.ceil(columns / shrink), min(frames, TIME_SLICES)

    def _fit(self, X: Array) -> None:
        rows, columns, slices = self.shape_of(X.shape[1:])
        self.over_time_, self.over_rows_, self.over_columns_ = (
            averaging(length, parts).astype(X.dtype)
            for length, parts in zip(X.shape[1:], (slices, rows, columns), strict=True)
        )

    def forward(self, X: Values) -> Values:
        frames, rows, columns = self.input_shape_
        pixels = X.reshape(-1, frames, rows * columns)
        slices = self.over_time_ @ (pixels - pixels.mean(2, keepdims=True))
        images = slices.reshape(-1, len(self.over_time_), rows, columns)
        return (self.over_rows_ @ images @ self.over_columns_.T).transpose(0, 2, 3, 1)


def averaging(length: int, parts: int) -> Array:
    """The (parts, length) matrix that averages each of so many nearly equal runs."""
    members = np.arange(length) * parts // length == np.arange(parts)[:, None]
    weights: Array = members / members.sum(axis=1, keepdims=True)
    return weights


def _segment_and_hop(samples: int) -> tuple[int, int]:
    """Short windows get shorter segments; long ones get longer segments, further apart."""
    segment = max(min(SEGMENT, samples // 2), min(samples // 16, 2 * SEGMENT), 1)
    least_hop = max(1, HOP * segment // SEGMENT)
    return segment, max(least_hop, math.ceil((samples - segment) / (MOST_COLUMNS - 1)))
