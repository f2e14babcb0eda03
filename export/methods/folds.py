"""The one rule for which windows are held out together, in scoring and inside training.

The groups are sorted, and group i goes in fold i mod the count. If a training fold would then lack
a class, the folds are stratified. A class that is still held out all at once is split by time.
"""

import warnings
from typing import NamedTuple

import numpy as np
from sklearn.model_selection import StratifiedGroupKFold

from edge.arrays import Ints

INNER_FOLDS = 3
NEVER = -1  # the fold of a class's only window


class Assignment(NamedTuple):
    """Each window's fold, and how the folds came about."""

    folds: Ints  # for each window
    stratified: bool
    by_time: list[int]  # the classes that had no second group to hold out


def assign_folds(labels: Ints, groups: Ints, count: int) -> Assignment:
    """Give a fold to each window. Groups are numbered from 0, and windows are in time order."""
    folds = groups % count
    if not _confined(labels, folds):
        return Assignment(folds, False, [])
    varied = ~np.isin(labels, _confined(labels, groups))
    folds = np.zeros_like(folds)
    if varied.any():
        folds[varied] = _stratified(labels[varied], groups[varied], count)
    count, by_time = folds.max() + 1 if folds.any() else count, _confined(labels, folds)
    for label in by_time:
        size = np.count_nonzero(labels == label)
        folds[labels == label] = np.arange(size) * count // size if size > 1 else NEVER
    return Assignment(folds, True, by_time)


def inner_folds(labels: Ints, groups: Ints) -> Ints:
    """The folds on which a method chooses its settings. Every window is in one."""
    ranks = np.unique(groups, return_inverse=True)[1]
    return assign_folds(labels, ranks, INNER_FOLDS).folds.clip(min=0)


def _confined(labels: Ints, parts: Ints) -> list[int]:
    """The classes that lie wholly in one part."""
    return [label for label in np.unique(labels) if np.ptp(parts[labels == label]) == 0]


def _stratified(labels: Ints, groups: Ints, count: int) -> Ints:
    count = min(count, len(np.unique(groups)), np.bincount(labels).max())
    folds = np.zeros_like(groups)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The least populated class|The number of unique classes")
        for fold, (_, held) in enumerate(StratifiedGroupKFold(count).split(labels, labels, groups)):
            folds[held] = fold
    return folds
