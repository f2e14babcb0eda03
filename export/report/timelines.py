"""What the report draws of a stream: truth against events, and misses against false events.

The shapes are in per cent of a picture's width and height. Names stay text in the page.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from export.report.samples import COLOURS
from export.scoring.alarms import AlarmTally
from export.scoring.replay import Replay
from export.scoring.stretches import Stretch

MOST_ROWS, ROW_WINDOWS = 8, 100
SENSITIVITIES = (0.25, 0.5, 0.7, 1.0, 1.4, 2.0, 4.0)
MOST_POINTS = 300
ALARM_COLOUR = "#b3261e"


class Bar(NamedTuple):
    left: float
    width: float
    colour: str
    title: str
    is_wrong: bool


class Row(NamedTuple):
    name: str
    start: float
    end: float
    truth: list[Bar]
    given: list[Bar]
    curve: str = ""  # the anomaly score, as a polyline's points; the limit lies at half height


class Trade(NamedTuple):
    sensitivity: float
    misses: int
    false_events: int
    x: float
    y: float


def colour_of(label: str, classes: Sequence[str]) -> str:
    """Past the palette, hues a golden angle apart."""
    index = [*classes, label].index(label)
    return COLOURS[index] if index < len(COLOURS) else f"hsl({index * 137 % 360} 70% 32%)"


def event_rows(replay: Replay, classes: Sequence[str]) -> list[Row]:
    """The stretches with the most mistakes, each some hundred windows long."""
    rows = []
    for play in replay.plays:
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
            rows.append(Row(_name(play.stretch), *span, true_bars, given_bars))
    rows.sort(key=lambda row: (-sum(x.is_wrong for x in row.truth + row.given), -len(row.truth)))
    return rows[:MOST_ROWS]


def alarm_rows(watch: AlarmTally, classes: Sequence[str]) -> list[Row]:
    """The longest recordings, those with a fault first."""
    rows = []
    for one, times, scores, alarms in watch.watched:
        span, step = (one.start, one.end), -(-len(times) // MOST_POINTS) or 1
        faults = [scene for scene in one.scenes if scene.label not in watch.normal]
        truth = [_bar(x.start, x.end, span, colour_of(x.label, classes), x.label) for x in faults]
        given = [_bar(x.start, x.end or x.time, span, ALARM_COLOUR, x.change) for x in alarms]
        points = (
            f"{100 * (times[at] - one.start) / one.seconds:.1f},"
            f"{100 / (1 + max(scores[at : at + step])):.1f}"
            for at in range(0, len(times), step)
        )
        rows.append(Row(_name(one), *span, truth, given, " ".join(points)))
    return sorted(rows, key=lambda row: (not row.truth, row.start - row.end))[:MOST_ROWS]


def trade_off(replay: Replay) -> list[Trade]:
    found = [replay.scores_at(sensitivity) for sensitivity in SENSITIVITIES]
    widest, highest = (max(1, *(x[key] for x in found)) for key in ("false_events", "misses"))
    return [
        Trade(
            sensitivity,
            x["misses"],
            x["false_events"],
            100 * x["false_events"] / widest,
            100 - 100 * x["misses"] / highest,
        )
        for sensitivity, x in zip(SENSITIVITIES, found, strict=True)
    ]


def _name(stretch: Stretch) -> str:
    return "takes played end to end" if stretch.is_joined else stretch.name


def _bar(
    start: float,
    end: float,
    span: tuple[float, float],
    colour: str,
    title: str,
    is_wrong: bool = False,
) -> Bar:
    left, right = 100 * (np.clip([start, end], *span) - span[0]) / (span[1] - span[0])
    return Bar(round(left, 2), round(right - left, 2), colour, title, is_wrong)
