"""What the report draws of a stream: truth against events, and misses against false events.

The shapes are in per cent of a picture's width and height. Names stay text in the page.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from export.fitting.corpus import some_of
from export.report.samples import COLOURS
from export.scoring.alarms import Watched
from export.scoring.evaluation import Evaluation
from export.scoring.replay import Play
from export.scoring.stretches import Stretch

MOST_ROWS, ROW_WINDOWS = 8, 100
SENSITIVITIES = (0.25, 0.5, 0.7, 1.0, 1.4, 2.0, 4.0)
MOST_POINTS = 300
ALARM_COLOUR = "#b3261e"

Span = tuple[float, float]


class Bar(NamedTuple):
    """A span on a timeline."""

    left: float
    width: float
    colour: str
    title: str
    is_wrong: bool


class Row(NamedTuple):
    """A stretch of time, with its truth above what the model gave."""

    name: str
    start: float
    end: float
    truth: list[Bar]
    given: list[Bar]
    curve: str = ""  # the anomaly score, as a polyline's points; the limit lies at half height


class Trade(NamedTuple):
    """What one sensitivity gives."""

    sensitivity: float
    misses: int
    false_events: int
    x: float
    y: float


def colour_of(label: str, classes: Sequence[str]) -> str:
    """A label's colour: from the palette, and past its end, hues a golden angle apart."""
    index = [*classes, label].index(label)
    return COLOURS[index] if index < len(COLOURS) else f"hsl({index * 137 % 360} 70% 32%)"


def event_rows(plays: Sequence[Play], classes: Sequence[str]) -> list[Row]:
    """The stretches with the most mistakes, each some hundred windows long."""
    rows = []
    for play in plays:
        matching, length = play.matching, ROW_WINDOWS * play.manifest.contract.window.seconds
        truth = [(scene, scene not in matching.found) for scene in play.truth]
        given = [(x, False) for x in matching.found.values()] + [(x, True) for x in matching.false]
        for start in np.arange(play.stretch.start, play.stretch.end, length).tolist():
            span = start, min(start + length, play.stretch.end)
            true_bars, given_bars = (
                [
                    _bar(x.start, x.end, span, colour_of(x.label, classes), x.label, is_wrong)
                    for x, is_wrong in own
                    if x.start < span[1] and x.end > span[0]
                ]
                for own in (truth, given)
            )
            if true_bars or given_bars:
                rows.append(Row(_name(play.stretch), *span, true_bars, given_bars))
    rows.sort(key=lambda row: (-sum(x.is_wrong for x in row.truth + row.given), -len(row.truth)))
    return rows[:MOST_ROWS]


def alarm_rows(evaluation: Evaluation) -> list[Row]:
    """The recordings with the most healthy time in alarm, then those with missed faults."""

    def badness(one: Watched) -> tuple[float, ...]:
        healthy = [x for x in one.moments if x.label in evaluation.normal]
        share = sum(x.in_alarm for x in healthy) / max(1, len(healthy))
        missed = len(one.faults) - sum(len(alarm.found) for alarm in one.alarms)
        return share, missed, len(one.faults), max(x.score for x in one.moments)

    worst = sorted((one for one in evaluation.watched if one.moments), key=badness, reverse=True)
    return [_alarm_row(one, evaluation.answers.classes) for one in worst[:MOST_ROWS]]


def trade_off(evaluation: Evaluation) -> list[Trade]:
    """The misses and false events at each sensitivity, for classes with none of their own."""
    counts = []
    for sensitivity in SENSITIVITIES:
        tuning = evaluation.tuning.updated({"sensitivity": sensitivity})
        found = [play.rematched(tuning) for play in evaluation.plays]
        counts.append((sum(len(x.missed) for x in found), sum(len(x.false) for x in found)))
    highest, widest = np.max([(1, 1), *counts], axis=0).tolist()
    return [
        Trade(sensitivity, misses, false, 100 * false / widest, 100 - 100 * misses / highest)
        for sensitivity, (misses, false) in zip(SENSITIVITIES, counts, strict=True)
    ]


def _alarm_row(one: Watched, classes: Sequence[str]) -> Row:
    stretch, step = one.stretch, math.ceil(len(one.moments) / MOST_POINTS)
    span, found = (stretch.start, stretch.end), {x for alarm in one.alarms for x in alarm.found}
    truth = [
        _bar(x.start, x.end, span, colour_of(x.label, classes), x.label, x not in found)
        for x in one.faults
    ]
    given = [_bar(x.time, x.until, span, ALARM_COLOUR, x.change, not x.found) for x in one.alarms]
    points = [
        (one.moments[at].time, max(x.score for x in one.moments[at : at + step]))
        for at in range(0, len(one.moments), step)
    ]
    if len(points) == 1:  # a line needs two
        points = [(time, points[0][1]) for time in span]
    curve = (
        f"{100 * (time - span[0]) / stretch.seconds:.1f},{100 / (1 + score):.1f}"
        for time, score in points
    )
    labels = ", ".join(dict.fromkeys(scene.label for scene in stretch.scenes))
    return Row(f"{_name(stretch)} ({labels})", *span, truth, given, " ".join(curve))


def _name(stretch: Stretch) -> str:
    groups = sorted({str(scene.source.group) for scene in stretch.scenes})
    return f"{some_of(groups)}: {'takes played end to end' if stretch.is_joined else stretch.name}"


def _bar(start: float, end: float, span: Span, colour: str, title: str, is_wrong: bool) -> Bar:
    left, right = 100 * (np.clip([start, end], *span) - span[0]) / (span[1] - span[0])
    return Bar(round(left, 2), round(right - left, 2), colour, title, is_wrong)
