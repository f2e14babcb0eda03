"""Decides what is held out together, by the rule of ``export.methods.folds``."""

import math
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, pairwise
from typing import Literal, NamedTuple

import numpy as np

from export.methods.folds import assign_folds
from export.scoring.stretches import ROUNDING_S, Scene, Stretch

FOLDS, TRIALS = 5, 3
MIXED_PIECES = 25  # of one group, at least, when its time is dealt out

Rule = Literal["groups", "stratified groups", "time"]


class Piece(NamedTuple):
    """A span of a stretch that is held out as a whole."""

    stretch: Stretch
    start: float
    end: float
    fold: int
    trial: int  # its fold when settings are tried, of which there are fewer


class Fold(NamedTuple):
    """What one model is trained on, and what it is scored on."""

    number: int
    kept: list[Stretch]
    held: list[Stretch]


@dataclass(frozen=True, eq=False)
class Split:
    """Stretches, divided into folds."""

    rule: Rule
    pieces: list[Piece]
    by_time: list[str]  # the classes whose scores are optimistic

    @property
    def numbers(self) -> list[int]:
        """The folds that hold anything."""
        return sorted({piece.fold for piece in self.pieces})

    def fold(self, number: int) -> Fold:
        """Hold one fold out."""
        kept = self._stretches(lambda piece: piece.fold != number)
        return Fold(number, kept, self._stretches(lambda piece: piece.fold == number))

    def trial(self, trial: int) -> list[Fold]:
        """Hold one trial out, as its part of each fold. They all keep the same stretches."""
        kept = self._stretches(lambda piece: piece.trial != trial)
        own = Split(self.rule, [piece for piece in self.pieces if piece.trial == trial], [])
        return [Fold(number, kept, own.fold(number).held) for number in own.numbers]

    def _stretches(self, is_chosen: Callable[[Piece], bool]) -> list[Stretch]:
        """The chosen pieces, with those that follow each other as one."""
        found = []
        for stretch, pieces in groupby(filter(is_chosen, self.pieces), lambda x: x.stretch):
            spans: list[list[float]] = []
            for piece in pieces:
                if spans and spans[-1][1] == piece.start:
                    spans[-1][1] = piece.end
                else:
                    spans.append([piece.start, piece.end])
            found += [stretch.between(start, end) for start, end in spans]
        return [one for one in found if one.has_samples]


def split(
    stretches: Sequence[Stretch], background: Collection[str], step_s: float, mixed: bool = False
) -> Split:
    """Hold out whole groups, or else stretches of time, which are cut at whole ``step_s``.

    With ``mixed``, short stretches go to the folds in turn. A machine's healthy recording holds
    several speeds, and a fold that took all of one would call it a fault.
    """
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
    pieces = []
    for one, start, end, share in _in_time_order(stretches, background, step_s, mixed):
        fold = own_fold.get(one, int(share * count))
        # Settings that suit a model of one group do not suit a model of two.
        trial = fold % TRIALS if count >= TRIALS else int(share * TRIALS)
        pieces.append(Piece(one, start, end, fold, trial))
    if not assigned.stratified:
        return Split("groups", pieces, by_time)
    return Split("stratified groups" if len(by_time) < len(classes) else "time", pieces, by_time)


def _in_time_order(
    stretches: Sequence[Stretch], background: Collection[str], step_s: float, mixed: bool
) -> Iterator[tuple[Stretch, float, float, float]]:
    """Each event's span, and how far along its group's events of that label it lies, from 0 to 1.

    Where there are few, long ones are cut up.
    """
    spans = [(one, *span) for one in stretches for span in _events(one, background)]
    counts, cut = Counter((one.group, scene.label) for one, scene, _, _ in spans), []
    for one, scene, start, end in spans:
        alike = counts[one.group, scene.label]
        parts = FOLDS if alike < FOLDS else 1
        if mixed:
            parts = FOLDS * math.ceil(MIXED_PIECES / FOLDS / alike)
        edges = [start, *_cuts(scene, parts, step_s), end]
        cut += [(one, scene.label, *span) for span in pairwise(edges)]
    counts, seen = Counter((one.group, label) for one, label, _, _ in cut), Counter[object]()
    for at, (one, label, start, end) in enumerate(cut):
        key = one.group, label
        if mixed or counts[key] == 1:
            yield one, start, end, (at % FOLDS + 0.5) / FOLDS
        else:
            yield one, start, end, (seen[key] + 0.5) / counts[key]
        seen[key] += 1


def _cuts(scene: Scene, parts: int, step_s: float) -> list[float]:
    """The times that cut a scene into up to so many parts of whole steps."""
    steps = int((scene.seconds + ROUNDING_S) / step_s)
    parts = min(parts, steps)
    return [scene.start + step_s * (steps * part // parts) for part in range(1, parts)]


def _events(stretch: Stretch, background: Collection[str]) -> list[tuple[Scene, float, float]]:
    """Each event, and its span with half of the background on either side."""
    events = [scene for scene in stretch.scenes if scene.label not in background]
    events = events or [stretch.scenes[0]]
    middles = [(first.end + second.start) / 2 for first, second in pairwise(events)]
    spans = pairwise([stretch.start, *middles, stretch.end])
    return [(scene, *span) for scene, span in zip(events, spans, strict=True)]
