"""The one place that decides whether a window is unknown, and whether it is over the limit."""

import math
from typing import NamedTuple

import numpy as np

from edge.arrays import Floats, Floats32
from edge.model.learner import Snapshot


class Verdict(NamedTuple):
    """What a model makes of one window."""

    label: str  # the best class, even if the window is unknown
    confidence: float
    scores: list[float]  # in the order of the model's classes
    novelty: float
    anomaly: float | None  # 1 at the limit
    is_unknown: bool

    @property
    def is_over(self) -> bool:
        """True if the anomaly score is over its limit."""
        return self.anomaly is not None and self.anomaly > 1


def judge(
    model: Snapshot,
    hidden: Floats32,
    levels: Floats32 | None,
    alarm_sensitivity: float = 1.0,
) -> list[Verdict]:
    """Judge windows, each by itself, from their hidden rows and ``Normal.levels``."""
    anomalies = np.full(len(hidden), np.nan)
    if model.normal and levels is not None:
        anomalies = model.normal.scores(levels) * alarm_sensitivity
    rows = hidden.dot(model.beta).tolist(), novelties(model, hidden).tolist(), anomalies.tolist()
    return [verdict(model, *row) for row in zip(*rows, strict=True)]


def novelties(model: Snapshot, hidden: Floats32) -> Floats:
    """Give each window's distance from all that was learned, where over 1 is strange."""
    return model.novelty.of(hidden) if model.novelty else np.zeros(len(hidden))


def verdict(model: Snapshot, scores: list[float], novelty: float, anomaly: float) -> Verdict:
    """Judge one window from its figures. An ``anomaly`` of NaN means that it has none."""
    is_scored = not math.isnan(anomaly)
    if not scores:  # nothing has been taught yet
        return Verdict("", 0.0, scores, novelty, anomaly if is_scored else None, True)
    best, manifest = max(scores), model.manifest
    label, spec = model.classes[scores.index(best)], manifest.anomaly
    if is_scored and spec and spec.watches and spec.includes(label):
        is_unknown = anomaly > 1
    else:
        is_unknown = novelty > 1
    if is_unknown:  # the calibration holds only for input like the training data
        confidence = 1 / max(2, len(scores))
    else:
        sharpness = manifest.calibration.sharpness
        confidence = 1 / sum(math.exp(sharpness * (score - best)) for score in scores)
    return Verdict(label, confidence, scores, novelty, anomaly if is_scored else None, is_unknown)
