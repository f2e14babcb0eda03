"""What the scores say about the data: what to check, and what to record next."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from export.fitting.corpus import some_of
from export.report.verdict import MISSED_SHARE, most_missed, quoted
from export.scoring.alarms import ENOUGH_NORMAL_S, AlarmScores
from export.scoring.answers import Answers
from export.scoring.evaluation import Evaluation
from export.scoring.replay import StreamScores

ENOUGH_GROUPS, ENOUGH_WINDOWS = 3, 20
SCARCE_SHARE = 1 / 3  # of the median class's windows
CONFUSED_SHARE, MOST_PAIRS = 0.05, 3
WEAK_GROUP_GAP, WEAK_GROUP_WINDOWS = 0.15, 10


class Suspect(NamedTuple):
    """A recording that may have the wrong label."""

    strength: float  # the mean score for the answer, less that for the label
    name: str
    label: str
    answer: str
    agreeing: int  # windows with that answer
    windows: int


def suspects(answers: Answers) -> list[Suspect]:
    """Recordings in which most windows got one other label, the clearest first."""
    order = np.argsort(answers.owners, kind="stable")
    indices, starts = np.unique(answers.owners[order], return_index=True)
    found = []
    for index, rows in zip(indices, np.split(order, starts[1:]), strict=True):
        votes, truth = np.bincount(answers.given[rows]), answers.truth[rows[0]]
        top, scores = votes.argmax(), answers.scores[rows].mean(axis=0)
        if top != truth and 2 * votes[top] > len(rows) and answers.known[truth]:
            names = answers.recordings[index].name, answers.classes[truth]
            strength = scores[top] - scores[truth]
            found.append(Suspect(strength, *names, answers.classes[top], votes[top], len(rows)))
    return sorted(found, reverse=True)


def advice(evaluation: Evaluation) -> list[str]:
    """What to record next, the most pressing first."""
    answers = evaluation.answers
    found: list[str] = []
    if evaluation.anomaly:
        found += _for_alarms(evaluation.anomaly, len(answers.groups))
    if evaluation.stream:
        found += _for_events(evaluation.stream)
    if answers.known.sum() > 1:
        for rule in (_untaught, _confused, _weak_groups, _few_groups, _scarce):
            found += rule(answers)
    return found or [
        "No class or group stands out. Record a new group where the sensor will be installed, "
        "and score the model on it with evaluate --model."
    ]


def _for_alarms(scores: AlarmScores, groups: int) -> Iterator[str]:
    if loud := [name for name, own in scores.normal_by_group.items() if own.in_alarm]:
        yield (
            f"Find what was different in {some_of(loud)}. If the machine was healthy, record that "
            "load or speed again on another day and train on both, or run fieldelm baseline on "
            "the device while it lasts."
        )
    masked = [label for label, own in scores.by_label.items() if own.in_alarm > 0.5]
    if unseen := [label for label in scores.missed_labels if label not in masked]:
        yield (
            f"Record {quoted(unseen)} with the sensor nearer to the fault, or at a higher rate, "
            "and for longer: no alarm began during it."
        )
    if groups < ENOUGH_GROUPS or scores.normal_seconds < ENOUGH_NORMAL_S:
        yield (
            f"Record an hour or more of healthy running, over {ENOUGH_GROUPS} days or more, with "
            "every usual speed and load, and with starts and stops."
        )
    if not scores.faults:
        yield "Record a fault that is safe to cause, and score it with evaluate --model."


def _for_events(scores: StreamScores) -> Iterator[str]:
    if missed := most_missed(scores):
        how = ", in unbroken labelled recordings" if scores.joined else ""
        yield f"Record more of {quoted(missed)}{how}: too many were missed."
    false = {label: own.false_events for label, own in scores.by_class.items()}
    often = [x for x in false if false[x] > MISSED_SHARE * max(1, scores.by_class[x].found)]
    if often := sorted(often, key=lambda label: -false[label]):
        what = "background" if scores.background_in_events is not None else "of other classes"
        yield f"Record more {what} that could pass for {quoted(often)}: too many events were false."


def _named(answers: Answers, chosen: np.ndarray) -> str:
    return quoted([answers.classes[index] for index in np.flatnonzero(chosen)])


def _untaught(answers: Answers) -> Iterator[str]:
    if names := _named(answers, ~answers.known):
        yield f"Teach {names}, or add recordings to the training data: the model has no such class."


def _few_groups(answers: Answers) -> Iterator[str]:
    groups = answers.groups_per_class
    if names := _named(answers, (groups > 0) & (groups < ENOUGH_GROUPS)):
        yield (
            f"Record {names} on other days, or with other people or mountings. Fewer than "
            f"{ENOUGH_GROUPS} groups say little about the next one."
        )


def _scarce(answers: Answers) -> Iterator[str]:
    windows, present = answers.confusion.sum(axis=1), answers.groups_per_class > 0
    enough = max(ENOUGH_WINDOWS, round(SCARCE_SHARE * np.median(windows[present])))
    if names := _named(answers, present & (windows < enough)):
        yield f"Record more of {names}, to reach at least {enough:,} windows."


def _confused(answers: Answers) -> Iterator[str]:
    known = answers.known.sum()
    confusion = answers.confusion[:known, :known]
    shares = confusion / np.maximum(1, confusion.sum(axis=1, keepdims=True))
    np.fill_diagonal(shares, 0)
    for _ in range(MOST_PAIRS):
        truth, given = np.unravel_index(shares.argmax(), shares.shape)
        if shares[truth, given] < CONFUSED_SHARE:
            return
        yield (
            f"Record “{answers.classes[truth]}” and “{answers.classes[given]}” "
            f"in the same conditions: {shares[truth, given]:.0%} of the first was taken for the "
            "second."
        )
        shares[truth, given] = shares[given, truth] = 0


def _weak_groups(answers: Answers) -> Iterator[str]:
    limit = answers.accuracy - WEAK_GROUP_GAP
    sizeable = (item for item in answers.groups.items() if len(item[1]) >= WEAK_GROUP_WINDOWS)
    weak = sorted((right.mean(), name) for name, right in sizeable if right.mean() < limit)
    if weak:
        names = some_of([f"{name} ({accuracy:.0%})" for accuracy, name in weak])
        yield f"Record more groups like {names}: the other groups did not prepare the model."
