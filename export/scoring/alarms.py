"""Scores the anomaly score and its alarms on labelled recordings.

A label that the model does not hold to be normal is a fault. An alarm that overlaps no fault is
false, and a fault that no alarm overlaps is missed.
"""

import statistics
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.stats import rankdata

from edge.engine.engine import classify_recording
from edge.engine.results import Alarm, Window
from edge.model.learner import Snapshot
from edge.tuning import Tuning
from export.scoring.stretches import Stretch, is_short


class Watched(NamedTuple):
    """One recording as the engine saw it."""

    stretch: Stretch
    times: list[float]  # of each window's centre
    scores: list[float]
    alarms: list[Alarm]  # their ends


class AlarmTally:
    """Gathers the recordings that are played, under one model or under one for each fold."""

    def __init__(self, tuning: Tuning) -> None:
        self._tuning = tuning
        self.normal: tuple[str, ...] = ()
        self.watched: list[Watched] = []
        self._scores: dict[str, list[float]] = defaultdict(list)  # by label
        self._delays_s: list[float] = []
        self._faults = self._false_alarms = self._unscored = 0
        self._normal_s = 0.0

    def play(self, model: Snapshot, stretches: Sequence[Stretch]) -> None:
        contract = model.manifest.contract
        self.normal = model.manifest.anomaly.normal if model.manifest.anomaly else ()
        for one in stretches:
            stream = not is_short(one, contract)
            results = list(classify_recording(model, one.signals, stream, self._tuning))
            windows = [result for result in results if isinstance(result, Window)]
            self._add(
                one, windows, [x for x in results if isinstance(x, Alarm)], contract.window.seconds
            )

    def summary(self) -> dict[str, Any] | None:
        if not self._scores:
            return None
        by_kind = [
            [x for k, v in self._scores.items() if (k in self.normal) == n for x in v]
            for n in (True, False)
        ]
        return {
            "normal": list(self.normal),
            "auc": _auc(*by_kind),
            "normal_seconds": round(self._normal_s, 3),
            "false_alarms": self._false_alarms,
            "false_alarms_per_hour": self._false_alarms * 3600 / self._normal_s
            if self._normal_s
            else None,
            "faults": self._faults,
            "misses": self._faults - len(self._delays_s),
            "delay_s": round(statistics.median(self._delays_s), 3) if self._delays_s else None,
            "unscored_windows": self._unscored,
            "by_label": {
                label: {
                    "windows": len(scores),
                    "over_limit": float(np.mean(np.array(scores) > 1)),
                    "median": statistics.median(scores),
                }
                for label, scores in sorted(self._scores.items())
            },
        }

    def _add(
        self, one: Stretch, windows: list[Window], alarms: list[Alarm], seconds: float
    ) -> None:
        scored = [window for window in windows if window.anomaly is not None]
        self._unscored += len(windows) - len(scored)
        times, scores = [x.time - seconds / 2 for x in scored], [x.anomaly or 0.0 for x in scored]
        places = np.searchsorted([scene.start for scene in one.scenes[1:]], times, side="right")
        for place, score in zip(places, scores, strict=True):
            self._scores[one.scenes[place].label].append(score)
        if not windows:
            return
        faults = [scene for scene in one.scenes if scene.label not in self.normal]
        self._normal_s += one.seconds - sum(scene.seconds for scene in faults)
        starts, ends = alarms[::2], alarms[1::2]
        meets = np.array(
            [[end.start < x.end and x.start < (end.end or 0) for x in faults] for end in ends], bool
        ).reshape(len(ends), len(faults))
        self._faults += len(faults)
        self._false_alarms += int((~meets.any(axis=1)).sum())
        for scene, met in zip(faults, meets.T, strict=True):
            if met.any():
                self._delays_s.append(max(0.0, starts[int(met.argmax())].time - scene.start))
        self.watched.append(Watched(one, times, scores, ends))


def _auc(normal: list[float], faulty: list[float]) -> float | None:
    """The chance that a faulty window scores above a normal one."""
    if not (normal and faulty):
        return None
    ranks = rankdata(normal + faulty)[len(normal) :]
    return float((ranks.mean() - (len(faulty) + 1) / 2) / len(normal))
