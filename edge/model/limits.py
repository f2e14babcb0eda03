"""Sets limits from how far held-out healthy windows lie from their references.

Training and a device's baseline both use these rules.
"""

from collections.abc import Sequence

import numpy as np

from edge.arrays import Floats, Floats32
from edge.contract import Contract
from edge.model.references import NEAREST, NearestReferences, size_of

FALSE_SHARE = 0.01  # of held-out windows may lie over the limit
LEAST_LIMIT, SLOW_LIMIT = 3.35, 4.5  # in spreads
SLOW_S, SLOW_WINDOWS, SLOW_SAMPLES = 20.0, 10, 20_000  # what the slow average spans
FEWEST_LESSONS, MOST_LESSONS, ROWS_PER_LESSON = 8, 128, 8
OWN_STATE = 2.5  # a lesson so much further from the rest than is usual shows something else
SAME_STATE = 1.5  # the most that two windows of one state score against each other


def spread_of(changes: Floats) -> Floats:
    """Give the standard deviation of each column, were it not for rare knocks."""
    spread: Floats = np.quantile(np.abs(changes), 0.9, axis=0) / 1.645
    return spread


def limit_of(changes: Floats, spread: Floats, independent: int) -> float:
    """Give the limit, in spreads. Few windows show little of the tail, so they get a margin."""
    seen = float(np.quantile(size_of(changes / spread), 1 - FALSE_SHARE, method="higher"))
    return max(LEAST_LIMIT, seen * (1 + independent**-0.5))


def slow_span(contract: Contract) -> tuple[float, float]:
    """Give the seconds that the slow average spans, and the largest share of one window in it.

    New signal counts by its length. A snapshot after a long pause counts for more, as far as it
    has the samples to be steady by itself.
    """
    seconds, samples = contract.window.seconds, max(spec.samples for spec in contract.sensors)
    span_s = max(SLOW_S, SLOW_WINDOWS * seconds)
    return span_s, max(seconds / span_s, min(0.5, samples / SLOW_SAMPLES))


def steps_for_lessons(references: Floats32, lessons: Sequence[Floats32]) -> tuple[Floats, Floats]:
    """Give the quick and the slow steps that lessons need, each held against all the others."""
    # Every other reference of a lesson is an ordinary window; see ``covering``.
    kept = [rows[::2][:ROWS_PER_LESSON] for rows in lessons[-MOST_LESSONS:]]
    rows, owners = np.concatenate(kept), np.repeat(np.arange(len(kept)), list(map(len, kept)))
    barred = owners[:, None] == np.append(owners, np.full(len(references), -1))
    changes = NearestReferences(np.concatenate([rows, references])).changes(rows, barred)
    by_lesson = [changes[owners == index] for index in range(len(kept))]
    sizes = np.array([np.median(size_of(own)) for own in by_lesson])
    # Most lessons may be of standing still, which varies far less than running does.
    is_usual = sizes <= OWN_STATE * np.quantile(sizes, 0.75)
    is_usual &= sizes <= [_furthest(own) for own in kept]
    if not (usual := [by_lesson[i] for i in np.flatnonzero(is_usual)]):
        return np.ones(rows.shape[1]), np.zeros(rows.shape[1])
    # The windows of a start or a stop would otherwise set the limit.
    usual = [own[size_of(own) <= OWN_STATE * np.median(size_of(own))] for own in usual]
    changes = np.concatenate(usual)
    spread = np.maximum(1 / LEAST_LIMIT, spread_of(changes))
    # The slow average spans over twice a lesson's windows, so chance moves it less than their mean.
    means = spread_of(np.array([own.mean(axis=0) for own in usual]))
    within = spread_of(np.concatenate([own - own.mean(axis=0) for own in usual]))
    by_chance = np.minimum(means**2, within**2 * len(usual) / len(changes))
    slow = SLOW_LIMIT * np.sqrt(means**2 - by_chance / 2)
    return spread * limit_of(changes, spread, len(changes)), slow


def _furthest(lesson: Floats32) -> float:
    """How far a lesson may lie from all others, by its own scatter, and be no state of its own."""
    if len(lesson) <= NEAREST:
        return np.inf
    return max(SAME_STATE, OWN_STATE * float(np.median(size_of(lesson - lesson.mean(axis=0)))))
