"""What the held-out answers say about the data: what to check, and what to record next."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from export.fitting.corpus import some_of
from export.scoring.answers import Answers

ENOUGH_GROUPS, ENOUGH_WINDOWS = 3, 20
SCARCE_SHARE = 1 / 3  # of the median class's windows
CONFUSED_SHARE, MOST_PAIRS = 0.05, 3
WEAK_GROUP_GAP, WEAK_GROUP_WINDOWS = 0.15, 10


class Suspect(NamedTuple):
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


def advice(answers: Answers) -> list[str]:
    found = [
        *_untaught(answers),
        *_few_groups(answers),
        *_scarce(answers),
        *_confused(answers),
        *_weak_groups(answers),
    ]
    return found or [
        "No class or group stands out. Record a new group where the sensor will be installed, "
        "and score the model on it with evaluate --model."
    ]


def _named(answers: Answers, chosen: np.ndarray) -> str:
    return some_of([f"\u201c{answers.classes[index]}\u201d" for index in np.flatnonzero(chosen)], 8)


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
            f"Record \u201c{answers.classes[truth]}\u201d and \u201c{answers.classes[given]}\u201d "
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
