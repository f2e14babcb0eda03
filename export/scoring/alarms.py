"""Scores alarms on labelled recordings, in which each label that is not normal is a fault.

An alarm finds the fault in which it starts. One that starts in healthy time is false, and finds
nothing however long it lasts, as the owner could not tell that anything had changed.
"""

import statistics
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

from msgspec import Struct
from sklearn.metrics import roc_auc_score

from edge.engine.engine import classify_recording
from edge.engine.results import Alarm, Window
from edge.model.learner import Snapshot
from edge.model.manifest import NORMAL
from edge.tuning import Tuning
from export.scoring.stretches import ROUNDING_S, Scene, Stretch, as_snapshots, covered_s, is_short

ENOUGH_NORMAL_S = 3600.0  # for a lack of false alarms to mean much


class Moment(NamedTuple):
    """One window that has an anomaly score."""

    time: float  # of its centre
    label: str
    group: str
    score: float
    in_alarm: bool


class Raised(NamedTuple):
    """An alarm that a recording gave."""

    time: float  # when it was announced
    until: float
    change: str
    found: list[Scene]  # empty if it is false


class Watched(NamedTuple):
    """One recording as the engine saw it."""

    stretch: Stretch
    faults: list[Scene]
    normal_s: float
    moments: list[Moment]
    alarms: list[Raised]
    unscored: int  # windows with a faulty sensor


class Shares(Struct):
    """How some windows were scored."""

    windows: int
    in_alarm: float
    over_limit: float
    median: float


class AlarmScores(Struct):
    """What the alarms got right and wrong."""

    normal: list[str]
    normal_in_alarm: float | None  # the share of healthy time
    normal_seconds: float
    false_alarms: int
    false_alarms_per_hour: float | None
    faults: int
    misses: int
    missed_labels: list[str]
    delay_s: float | None
    auc: float | None
    unscored_windows: int
    by_label: dict[str, Shares]
    normal_by_group: dict[str, Shares]  # of healthy time, the worst first


def normal_labels(model: Snapshot) -> tuple[str, ...]:
    """The labels under which a model should raise no alarm."""
    return (*model.manifest.anomaly.normal, NORMAL) if model.manifest.anomaly else ()


def watch(model: Snapshot, stretches: Sequence[Stretch], tuning: Tuning) -> list[Watched]:
    """Play recordings through the engine, and match its alarms to their faults."""
    contract, watched = model.manifest.contract, []
    normal = normal_labels(model)
    slides = not all(is_short(one, contract) for one in stretches)
    for one in as_snapshots(stretches, contract, normal):
        results = list(classify_recording(model, one.signals, slides, tuning))
        faults = [scene for scene in one.scenes if scene.label not in normal]
        lines = [x for x in results if isinstance(x, Alarm) and x.phase != "rise"]
        alarms = []
        for start, end in zip(lines[::2], lines[1::2], strict=True):
            until = one.end + ROUNDING_S if end.reason == "stop" else end.time
            alarms.append(Raised(start.time, until, end.change, _found_by(start, until, faults)))
        windows = [result for result in results if isinstance(result, Window)]
        moments = _moments(one, windows, alarms, contract.window.seconds)
        normal_s = sum(scene.seconds for scene in one.scenes if scene.label in normal)
        if one.is_joined:  # its gaps were made up
            normal_s = min(
                normal_s, covered_s(one, contract), len(windows) * contract.window.seconds
            )
        watched.append(Watched(one, faults, normal_s, moments, alarms, len(windows) - len(moments)))
    return watched


def alarm_scores(watched: Sequence[Watched], normal: Collection[str]) -> AlarmScores | None:
    """Sum up some recordings. None if no window had a score."""
    if not (moments := [moment for one in watched for moment in one.moments]):
        return None
    healthy = [moment for moment in moments if moment.label in normal]
    is_fault = [moment.label not in normal for moment in moments]
    seconds = sum(one.normal_s for one in watched)
    alarms = [alarm for one in watched for alarm in one.alarms]
    false = sum(not alarm.found for alarm in alarms)
    delays_s = {x: max(0.0, alarm.time - x.start) for alarm in alarms[::-1] for x in alarm.found}
    faults = [fault for one in watched for fault in one.faults]
    by_group = _shares_by(lambda moment: moment.group, healthy)
    has_both = 0 < len(healthy) < len(moments)
    return AlarmScores(
        normal=list(normal),
        normal_in_alarm=statistics.fmean(x.in_alarm for x in healthy) if healthy else None,
        normal_seconds=round(seconds, 3),
        false_alarms=false,
        false_alarms_per_hour=false * 3600 / seconds if seconds else None,
        faults=len(faults),
        misses=len(faults) - len(delays_s),
        missed_labels=sorted({fault.label for fault in faults if fault not in delays_s}),
        delay_s=round(statistics.median(delays_s.values()), 3) if delays_s else None,
        auc=float(roc_auc_score(is_fault, [x.score for x in moments])) if has_both else None,
        unscored_windows=sum(one.unscored for one in watched),
        by_label=_shares_by(lambda moment: moment.label, moments),
        normal_by_group=dict(sorted(by_group.items(), key=lambda item: -item[1].in_alarm)),
    )


def _found_by(start: Alarm, until: float, faults: Sequence[Scene]) -> list[Scene]:
    """The fault in which an alarm starts, and those that follow it with no healthy time between."""
    found: list[Scene] = []
    for fault in faults:
        starts_in_it = fault.start < start.time and start.start < fault.end
        follows_on = found and fault.start < min(found[-1].end + ROUNDING_S, until)
        if starts_in_it or follows_on:
            found.append(fault)
    return found


def _moments(
    stretch: Stretch, windows: Sequence[Window], alarms: Sequence[Raised], seconds: float
) -> list[Moment]:
    starts, moments = [alarm.time for alarm in alarms], []
    for window in windows:
        if window.anomaly is not None:
            centre, latest = window.time - seconds / 2, bisect_right(starts, window.time) - 1
            in_alarm = latest >= 0 and window.time <= alarms[latest].until
            label = stretch.scene_at(centre).label
            moments.append(Moment(centre, label, stretch.group, window.anomaly, in_alarm))
    return moments


def _shares_by(key: Callable[[Moment], str], moments: Sequence[Moment]) -> dict[str, Shares]:
    parts = defaultdict(list)
    for moment in moments:
        parts[key(moment)].append(moment)
    return {
        name: Shares(
            windows=len(own),
            in_alarm=statistics.fmean(moment.in_alarm for moment in own),
            over_limit=statistics.fmean(moment.score > 1 for moment in own),
            median=statistics.median(moment.score for moment in own),
        )
        for name, own in sorted(parts.items())
    }
