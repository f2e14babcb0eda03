"""The spectra of a vibration, as graph nodes. What they cover follows from the sensor's rate."""

import math
from itertools import pairwise

import numpy as np

from export.graphs.builder import Tensor

DB_PER_LOG = 10 / math.log(10)
SEGMENT, MOST_BANDS, ALL_BANDS = 128, 32, 96
SLOWED_HZ = 1600.0  # enough for a shaft's harmonics, and for the rates at which bearings knock
LOW_BANDS, LEAST_LOW_FACTOR = 8, 4
ENVELOPE_SEGMENT = 256
SKIRT = 0.2  # of its neighbours that a band hears, so a tone that drifts over an edge moves little


class Spectra:
    """Wide bands, so that a slight change of speed moves little.

    A fast sensor also gets narrower bands at its low end, and an envelope level: how far the
    clearest rhythm in its high frequencies stands out, as that of a damaged bearing does.
    """

    def __init__(self, samples: int, rate_hz: float, channels: int) -> None:
        self._samples, self._channels = samples, channels
        self._factor = factor = max(2, round(rate_hz / SLOWED_HZ))
        length = min(SEGMENT, samples // 2)
        edges = np.geomspace(8, 8 + length // 2, max(1, min(MOST_BANDS, ALL_BANDS // channels)) + 1)
        edges = np.unique(2 * np.rint((edges[:-1] - 8) / 2)).astype(int)
        self._wide = _Welch(samples, length, [*edges[edges < length // 2].tolist(), length // 2])
        self.bands = self._wide.bands(rate_hz)  # in Hz
        self._low = self._rhythms = None
        slowed = (samples - 1) // factor - 2
        if slowed >= 2 * SEGMENT and rate_hz >= SLOWED_HZ / 2:
            length = min(ENVELOPE_SEGMENT, slowed // 2)
            self._rhythms = _Welch(slowed, length, list(range(2, length // 2, 2)))
            if factor >= LEAST_LOW_FACTOR:
                edges = np.rint(np.geomspace(4, 4 + SEGMENT // 4, LOW_BANDS + 1) - 4).astype(int)
                self._low = _Welch(slowed, SEGMENT, edges.tolist())
                self.bands += self._low.bands(rate_hz / factor)
        self.has_envelope = self._rhythms is not None

    def powers(self, swing: Tensor) -> list[Tensor]:
        """Turn (n, channels, samples) into parts of (n, channels, bands)."""
        low = [self._low.powers(self._slowed(swing, self._samples))] if self._low else []
        return [self._wide.powers(swing), *low]

    def envelope(self, swing: Tensor) -> list[Tensor]:
        """Give (n, channels, 1) in decibels, or nothing if the sensor is too slow."""
        if not self._rhythms:
            return []
        high = swing[:, :, 1:] - swing[:, :, :-1]
        outline = self._slowed(high.op("Abs"), self._samples - 1)
        logs = (self._rhythms.powers(outline - outline.mean(2, True)) + 1e-12).op("Log")
        return [(logs.max(2, True) - logs.mean(2, True)) * DB_PER_LOG]

    def _slowed(self, series: Tensor, samples: int) -> Tensor:
        kernel = np.hanning(3 * self._factor + 2)[1:-1]
        weights = (kernel / kernel.sum()).reshape(1, 1, -1)
        slowed = series.reshape(-1, 1, samples).op("Conv", weights, strides=[self._factor])
        return slowed.reshape(-1, self._channels, (samples - len(kernel)) // self._factor + 1)


class _Welch:
    """Band powers by Welch's method. ``edges`` count the bins of a segment."""

    def __init__(self, samples: int, length: int, edges: list[int]) -> None:
        starts = np.linspace(0, samples - length, math.ceil(1.5 * samples / length))
        self._segments = np.rint(starts).astype(np.intp)[:, None] + np.arange(length)
        self._length, self._edges = length, edges

    def bands(self, rate_hz: float) -> list[tuple[float, float]]:
        exact = [edge * rate_hz / self._length for edge in self._edges]
        hertz = [float(f"{edge:.2g}") for edge in exact]
        if len(set(hertz)) < len(hertz):
            hertz = [float(f"{edge:.3g}") for edge in exact]
        return list(pairwise(hertz))

    def powers(self, swing: Tensor) -> Tensor:
        """(n, channels, samples) to (n, channels, bands): each band's part of the mean square."""
        length, bins = self._length, np.arange(self._edges[0], self._edges[-1])
        times = np.arange(length) + 0.5
        taper = np.sin(np.pi * times / length) ** 2
        angles = 2 * np.pi * np.outer(times, bins + 0.5) / length  # so bands end on whole bins
        waves = np.hstack([np.cos(angles), np.sin(angles)]) * taper[:, None]
        count = len(self._edges) - 1
        members = np.eye(count)[np.searchsorted(self._edges, bins, "right") - 1]
        members = members + SKIRT * members @ (np.eye(count, k=1) + np.eye(count, k=-1))
        scale = 2 / (length * len(self._segments) * np.square(taper).sum())
        amplitudes = swing.take(self._segments, axis=2) @ waves
        squares = amplitudes.op("ReduceSumSquare", axes=[2], keepdims=0)
        powers: Tensor = squares @ (np.tile(members, (2, 1)) * scale)
        return powers
