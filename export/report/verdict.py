"""Answers the report's first question: is this model good enough?"""

import math
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from export.fitting.corpus import some_of
from export.scoring.alarms import ENOUGH_NORMAL_S, AlarmScores
from export.scoring.answers import Answers
from export.scoring.evaluation import Evaluation
from export.scoring.replay import StreamScores

GOOD_SCORE = 0.9  # of accuracy, and of F1
MISSED_SHARE = 0.2  # of a class's windows or events, past which it is named

Grade = Literal["poor", "unproven", "good"]
HEADINGS: dict[Grade, str] = {
    "poor": "Not good enough yet",
    "unproven": "Promising, but not proven",
    "good": "Good on this data",
}


class Verdict(NamedTuple):
    """The worst grade of any finding, and all the findings, the worst first."""

    grade: Grade
    heading: str
    reasons: list[str]


def verdict(evaluation: Evaluation) -> Verdict:
    """Judge each kind of score that a model has."""
    found: list[tuple[Grade, str]] = []
    if evaluation.anomaly:
        found += [_of_healthy_time(evaluation.anomaly), _of_faults(evaluation.anomaly)]
    if evaluation.stream:
        found.append(_of_events(evaluation.stream))
    if evaluation.answers.known.sum() > 1:
        found += _of_windows(evaluation.answers)
    if evaluation.optimistic:
        seen = quoted(evaluation.optimistic)
        found.append(("unproven", f"It was scored on groups that it was trained on, for {seen}."))
    found = found or [("unproven", "No window could be scored: the sensor was faulty in them all.")]
    found.sort(key=lambda finding: list(HEADINGS).index(finding[0]))
    return Verdict(found[0][0], HEADINGS[found[0][0]], [reason for _, reason in found])


def most_missed(scores: StreamScores) -> list[str]:
    """The classes that lose too many of their events, the worst first."""
    shares = {k: x.misses / (x.misses + x.found) for k, x in scores.by_class.items() if x.misses}
    return sorted((k for k in shares if shares[k] > MISSED_SHARE), key=lambda k: -shares[k])


def quoted(labels: Sequence[str]) -> str:
    """Some labels, for a sentence."""
    return some_of([f"“{label}”" for label in labels], 5)


def _of_healthy_time(scores: AlarmScores) -> tuple[Grade, str]:
    if scores.normal_in_alarm is None:
        return "unproven", "The data has no healthy running, so false alarms were not measured."
    spent = f"{scores.normal_seconds:,.0f} s of healthy running"
    if scores.false_alarms:
        text = f"It was in alarm for {scores.normal_in_alarm:.1%} of {spent}."
        group, worst = next(iter(scores.normal_by_group.items()))
        return "poor", f"{text} The worst group is {group}, at {worst.in_alarm:.1%}."
    text = f"It raised no false alarm in {spent}"
    if scores.normal_seconds >= ENOUGH_NORMAL_S:
        return "good", f"{text}."
    # With none in a time T, the rate may still be 3 / T, at 95% confidence.
    hourly = math.ceil(3 * 3600 / scores.normal_seconds)
    return "unproven", f"{text}, which is too short to rule out {hourly:,} an hour."


def _of_faults(scores: AlarmScores) -> tuple[Grade, str]:
    if scores.misses:
        missed = f"{scores.misses:,} of {scores.faults:,} faults: {quoted(scores.missed_labels)}"
        return "poor", f"No alarm began during {missed}."
    if scores.faults:
        return "good", f"It found every fault in the data ({scores.faults:,})."
    return "unproven", "The data has no fault, so nothing shows that it would find one."


def _of_events(scores: StreamScores) -> tuple[Grade, str]:
    false = (
        f"gave {scores.false_events:,} false events ({scores.false_events_per_hour:,.1f} an hour)"
    )
    if scores.f1 is None:
        return "poor" if scores.false_events else "good", f"On background alone, it {false}."
    text = f"As a stream, it found {scores.found:,} of {scores.recordings:,} events, and {false}."
    counts = {k: f"{x.misses:,} of {x.misses + x.found:,}" for k, x in scores.by_class.items()}
    if missed := [f"“{label}” ({counts[label]})" for label in most_missed(scores)]:
        return "poor", f"{text} It misses {some_of(missed, 5)}."
    return "good" if scores.f1 >= GOOD_SCORE else "poor", text


def _of_windows(answers: Answers) -> Iterator[tuple[Grade, str]]:
    text, recall = f"It got {answers.accuracy:.1%} of single windows right.", answers.recall
    weak = sorted((x for x in recall if recall[x] < 1 - MISSED_SHARE), key=lambda x: recall[x])
    if weak:
        text += f" It is weak on {some_of([f'“{x}” ({recall[x]:.0%})' for x in weak], 5)}."
    yield "poor" if weak or answers.accuracy < GOOD_SCORE else "good", text
    if absent := [label for label in answers.classes if label not in recall]:
        yield "unproven", f"The data lacks {quoted(absent)}, so the scores say nothing of that."
