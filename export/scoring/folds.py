"""Decides what is held out together, by the rule of ``export.methods.folds``."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby, pairwise
from typing import Literal, NamedTuple

import numpy as np

from edge.arrays import Bools, Floats, Ints
from edge.recordings import Recording
from export.fitting.corpus import Corpus, WindowRef, owners
from export.methods.folds import NEVER, Assignment, assign_folds
from export.scoring.stretches import ROUNDING_S, Scene, Stretch

FOLDS, TRIALS = 5, 3

Rule = Literal["groups", "stratified groups", "time"]


@dataclass(frozen=True, eq=False)
class Fold:
    spots: list[WindowRef]  # to score; they do not overlap
    spans: Floats  # (recordings, 2): the time held out of each; NaN for none

    def may_train_on(self, spots: Sequence[WindowRef]) -> Bools:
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
    rule: Rule
    folds: list[Fold]
    by_time: list[str]  # the classes whose scores are optimistic


def split(corpus: Corpus) -> Split:
    spots = corpus.spots()
    assigned = assign_folds(corpus.labels[owners(spots)], corpus.groups[owners(spots)], FOLDS)
    by_time = [corpus.classes[label] for label in assigned.by_time]
    return Split(_rule(assigned, len(corpus.classes)), _folds(spots, assigned.folds), by_time)


class Episode(NamedTuple):
    """A span of a stretch that is held out as a whole."""

    stretch: Stretch
    start: float
    end: float
    fold: int
    trial: int  # its fold when settings are tried


@dataclass(frozen=True, eq=False)
class StretchSplit:
    rule: Rule
    episodes: list[Episode]
    by_time: list[str]

    @property
    def folds(self) -> list[int]:
        return sorted({one.fold for one in self.episodes} - {NEVER})

    def stretches(self, chosen: Callable[[Episode], bool]) -> list[Stretch]:
        """The chosen episodes, with those that follow each other in one piece."""
        runs = groupby(self.episodes, lambda one: (one.stretch, chosen(one)))
        spans = (list(run) for (_, is_chosen), run in runs if is_chosen)
        found = (run[0].stretch.between(run[0].start, run[-1].end) for run in spans)
        return [one for one in found if one.has_samples]


def split_stretches(
    stretches: Sequence[Stretch], background: Collection[str], shortest_s: float
) -> StretchSplit:
    """The same rule, for streams: a split by time leaves no piece under ``shortest_s``."""
    scenes = [(scene.label, one.group) for one in stretches for scene in one.scenes]
    (classes, labels), (_, groups) = (np.unique(x, return_inverse=True) for x in np.array(scenes).T)
    assigned = assign_folds(labels, groups, FOLDS)
    by_time = classes[assigned.by_time].tolist()
    by_group = ~np.isin(labels, assigned.by_time)
    count = max(2, assigned.folds[by_group].max() + 1) if by_group.any() else FOLDS
    firsts = np.cumsum([0, *(len(one.scenes) for one in stretches)])
    own_fold = {
        one: int(assigned.folds[first])
        for one, first in zip(stretches, firsts, strict=False)
        if not any(scene.label in by_time for scene in one.scenes)
    }
    episodes = []
    for one, start, end, share in _in_time_order(stretches, background, shortest_s):
        fold = own_fold.get(one, NEVER if share is None else int(share * count))
        # Settings that suit a model of one group do not suit a model of two.
        trial = fold % TRIALS if count >= TRIALS else int((share or 0) * TRIALS)
        episodes.append(Episode(one, start, end, fold, NEVER if fold == NEVER else trial))
    return StretchSplit(_rule(assigned, len(classes)), episodes, by_time)


def _rule(assigned: Assignment, classes: int) -> Rule:
    if not assigned.stratified:
        return "groups"
    return "stratified groups" if len(assigned.by_time) < classes else "time"


def _in_time_order(
    stretches: Sequence[Stretch], background: Collection[str], shortest_s: float
) -> Iterator[tuple[Stretch, float, float, float | None]]:
    """Each event's span, and how far along its group's events of that label it lies, from 0 to 1.

    That is None for the only one. Where there are few, long ones are cut up.
    """
    spans = [(one, *span) for one in stretches for span in _events(one, background)]
    counts, cut = Counter((one.group, scene.label) for one, scene, _, _ in spans), []
    for one, scene, start, end in spans:
        parts = int(scene.seconds / shortest_s) if counts[one.group, scene.label] < FOLDS else 1
        inner = np.linspace(scene.start, scene.end, min(FOLDS, parts) + 1)[1:-1].tolist()
        cut += [(one, scene.label, *span) for span in pairwise([start, *inner, end])]
    counts, seen = Counter((one.group, label) for one, label, _, _ in cut), Counter[object]()
    for one, label, start, end in cut:
        key = one.group, label
        yield one, start, end, (seen[key] + 0.5) / counts[key] if counts[key] > 1 else None
        seen[key] += 1


def _events(stretch: Stretch, background: Collection[str]) -> list[tuple[Scene, float, float]]:
    """Each event, and its span with half of the background on either side."""
    events = [scene for scene in stretch.scenes if scene.label not in background]
    events = events or [stretch.scenes[0]]
    middles = [(first.end + second.start) / 2 for first, second in pairwise(events)]
    spans = pairwise([stretch.start, *middles, stretch.end])
    return [(scene, *span) for scene, span in zip(events, spans, strict=True)]


def _folds(spots: Sequence[WindowRef], folds: Ints) -> list[Fold]:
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
