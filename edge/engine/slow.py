"""The slow score: changes averaged over many windows, so that noise cancels.

The noise of the references does not cancel while the same few are used again and again, as for a
state that is known from one short lesson. So the limit widens by the error that they may have.
"""

import numpy as np

from edge.arrays import Floats, Floats32
from edge.model.anomaly import Normal

FALL_WEIGHT = 0.6  # wear raises levels, while running in and a lighter load lower them
DULLED_FROM = 0.8  # of a spectrum; above it, resampling a stream lowers the power
LONE_WINDOW = 1.2  # the slow limit, in quick ones, of a state that is known from one window


class SlowAverage:
    """``overlap`` is how many of a lesson's windows hold each sample."""

    def __init__(self, normal: Normal, overlap: float) -> None:
        self.weights = normal.slow_weights  # what turns ``changes`` into a score now
        self._normal, self._overlap = normal, max(1.0, overlap)
        tops = [(x.series, x.band[1] if x.band else 0.0) for x in normal.spec.levels]
        highest = dict(sorted(tops, key=lambda each: each[1]))
        is_dulled = np.array([top > DULLED_FROM * highest[series] for series, top in tops])
        self._falls = -FALL_WEIGHT * ~is_dulled
        self.clear()

    def clear(self) -> None:
        """Begin afresh."""
        self.changes = np.zeros(len(self.weights))
        self.score = self.filled = 0.0  # ``filled`` is the share that windows have made
        self._leaning = np.zeros(len(self._normal.settled))  # errors, by lesson

    def add(self, levels: Floats32, changes: Floats, share: float) -> None:
        """Give a window this share of the average."""
        self.changes = self.changes + share * (changes - self.changes)
        self.filled += share * (1 - self.filled)
        if self.filled and self._normal.has_slack:
            self._leaning *= 1 - share
            if support := self._normal.support(levels):
                independent = 1 + (support.own - 1) / self._overlap
                self._leaning[support.lesson] += share / independent**0.5
            error = LONE_WINDOW * self._leaning.dot(self._leaning) ** 0.5 / self.filled
            self.weights = np.minimum(self._normal.slow_weights, 1 / max(error, 1e-6))
        scaled = self.changes * self.weights
        squares = np.maximum(scaled, self._falls * scaled) ** 2
        self.score = float(squares.dot(squares)) ** 0.25
