"""Decides which windows are held out together.

The groups are sorted by name, and group i goes in fold i mod 5. If a training fold would then lack
a class, the folds are stratified. A class that is still held out all at once is split by time.
"""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from sklearn.model_selection import StratifiedGroupKFold

from edge.arrays import Bools, Floats, Ints
from edge.recordings import Recording
from export.training.corpus import Corpus, Spot, owners

FOLDS = 5
NEVER = -1  # the fold of a class's only window
ROUNDING_S = 1e-6


@dataclass(frozen=True, eq=False)
class Fold:
    spots: list[Spot]  # to score; they do not overlap
    spans: Floats  # (recordings, 2): the time held out of each; NaN for none

    def may_train_on(self, spots: Sequence[Spot]) -> Bools:
        """Which windows share no sample with those held out."""
        starts, ends = np.array([(spot.place.start, spot.place.end) for spot in spots]).T
        first, last = self.spans[owners(spots)].T
        margin = np.where(ends > starts, ROUNDING_S, -ROUNDING_S)  # a still has no length
        allowed: Bools = ~((starts < last - margin) & (ends > first + margin))
        return allowed

    def recordings(self, corpus: Corpus) -> list[Recording]:
        """What is held out, as recordings."""
        return [
            replace(one, signals={name: s.between(*span) for name, s in one.signals.items()})
            for one, span in zip(corpus.recordings, self.spans, strict=True)
            if not np.isnan(span[0])
        ]


@dataclass(frozen=True, eq=False)
class Split:
    rule: Literal["groups", "stratified groups", "time"]
    folds: list[Fold]
    by_time: list[str]  # the classes whose scores are optimistic


def split(corpus: Corpus) -> Split:
    spots = corpus.spots()
    labels, groups = corpus.labels[owners(spots)], corpus.groups[owners(spots)]
    folds = groups % FOLDS
    if not _confined(labels, folds):
        return Split("groups", _folds(spots, folds), [])
    varied = ~np.isin(labels, _confined(labels, groups))
    folds = np.zeros_like(folds)
    if varied.any():
        folds[varied] = _stratified(labels[varied], groups[varied])
    count, by_time = folds.max() + 1 if folds.any() else FOLDS, _confined(labels, folds)
    for label in by_time:
        size = np.count_nonzero(labels == label)
        folds[labels == label] = np.arange(size) * count // size if size > 1 else NEVER
    return Split(
        "stratified groups" if len(by_time) < len(corpus.classes) else "time",
        _folds(spots, folds),
        [corpus.classes[label] for label in by_time],
    )


def _confined(labels: Ints, parts: Ints) -> list[int]:
    """The classes that lie wholly in one part."""
    return [label for label in np.unique(labels) if np.ptp(parts[labels == label]) == 0]


def _stratified(labels: Ints, groups: Ints) -> Ints:
    count = min(FOLDS, len(np.unique(groups)), np.bincount(labels).max())
    folds = np.zeros_like(groups)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The least populated class|The number of unique classes")
        for fold, (_, held) in enumerate(StratifiedGroupKFold(count).split(labels, labels, groups)):
            folds[held] = fold
    return folds


def _folds(spots: Sequence[Spot], folds: Ints) -> list[Fold]:
    owner = owners(spots)
    totals, result = np.bincount(owner), []
    for fold in np.unique(folds[folds != NEVER]):
        held = [spots[row] for row in np.flatnonzero(folds == fold)]
        spans = np.full((len(totals), 2), np.nan)
        for recording, place in held:
            spans[recording] = np.fmin(spans[recording, 0], place.start), place.end
        spans[np.bincount(owners(held), minlength=len(totals)) == totals] = -np.inf, np.inf
        result.append(Fold(held, spans))
    return result
