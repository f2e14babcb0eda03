"""What a model makes of a clip: what it would gain from an answer, and which clips are alike."""

from typing import NamedTuple

import numpy as np

from edge.arrays import Floats, Floats32
from edge.engine.verdict import judge
from edge.history.moments import doubt
from edge.model.features import check_faults, some_windows
from edge.model.learner import Snapshot
from edge.protocol.history import Reason
from edge.signals.signal import Signals
from firmware_bridge.errors import FieldelmError

WINDOWS_PER_CLIP = 5
# Added to a clip's doubt, which is at most 1, while the model still cannot explain it
UNEXPLAINED: dict[Reason, float] = {"alarm": 2.0, "unknown": 1.0, "knock": 1.0}
BRIEF_WINDOWS = 2.0  # an unknown stretch of fewer is more often a stumble than a new state


class ClipWindows(NamedTuple):
    """A few of a clip's windows, as one model sees them whatever it is taught."""

    hidden: Floats32
    levels: Floats32  # for the anomaly score; no columns if the model has none


class Appraisal(NamedTuple):
    """What a model makes of a clip."""

    label: str  # the class that it is nearest to
    is_unknown: bool
    usefulness: float
    place: Floats  # a unit vector: where it lies among the classes
    change: Floats | None  # a unit vector: how it differs from normal, if it is over the limit

    def likeness(self, other: "Appraisal") -> float:
        """1 for a copy. A fault that only grows keeps the direction of its change."""
        if self.change is not None and other.change is not None:
            return float(self.change @ other.change)
        return float(self.place @ other.place)


def features_of(signals: Signals, model: Snapshot) -> ClipWindows | None:
    """Cut a few windows of a clip; None if the model could not learn from it."""
    try:
        cut = some_windows(signals, model.manifest, WINDOWS_PER_CLIP)
        check_faults(cut.faults, model.manifest, label=None)
        hidden = model.graph.hidden(cut.inputs)
        levels = model.normal.levels(cut.inputs) if model.normal else hidden[:, :0]
    except FieldelmError:
        return None
    is_sound = np.isfinite(hidden).all() and np.isfinite(levels).all()
    return ClipWindows(hidden, levels) if is_sound else None


def appraise(
    windows: ClipWindows, reason: Reason, seconds: float, model: Snapshot, alarm_sensitivity: float
) -> Appraisal:
    """Say what a model, with today's lessons, makes of a clip's windows."""
    verdicts = judge(model, windows.hidden, windows.levels, alarm_sensitivity)
    scores = np.array([verdict.scores for verdict in verdicts])
    label = model.classes[int(scores.mean(axis=0).argmax())]
    unknown, over = np.mean([(x.is_unknown, x.is_over) for x in verdicts], axis=0)
    change = None
    if model.normal and over > 0.5:
        change = _unit(model.normal.changes(windows.levels))
    usefulness, window = doubt(scores), model.manifest.contract.window
    is_brief = window.kind == "fixed" and seconds < min(BRIEF_WINDOWS * window.seconds, 20.0)
    if reason in ("alarm", "knock"):  # until it has a fault's name, or is taught to be normal
        is_named = model.normal is not None and label not in model.normal.spec.normal
        usefulness += UNEXPLAINED[reason] * (unknown if is_named else max(unknown, over))
    elif not is_brief:
        usefulness += UNEXPLAINED.get(reason, 0.0) * unknown
    points = model.novelty.embedding.points(windows.hidden) if model.novelty else windows.hidden
    return Appraisal(label, bool(unknown >= 0.5), float(usefulness), _unit(points), change)


def _unit(rows: Floats32 | Floats) -> Floats:
    mean = rows.mean(axis=0, dtype=np.float64)
    return np.asarray(mean / (np.linalg.norm(mean) + 1e-12))
