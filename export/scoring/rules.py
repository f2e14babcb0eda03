"""Searches for the event rules that score best on held-out streams.

The search counts the events of ``edge.engine.events`` for whole arrays of windows at once, as
feeding the detector for each of a thousand rules would take minutes. A test holds the two equal.
"""

import math
from collections.abc import Mapping, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from edge.arrays import Bools, Floats, Ints
from edge.contract import WindowSpec
from edge.signals.grid import Place
from edge.tuning import EventRule, EventRules
from export.scoring.stretches import BRIEF_S, Stretch

SMOOTHINGS = (1, 2, 3, 5, 9)
THRESHOLDS = (0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8)
# These two are shares of a class's usual length, so that one choice suits a flick and a long sip.
PATIENCES = (0.06, 0.125, 0.25, 0.5, 1.0)
ONSETS = (0.05, 0.12, 0.2, 0.3, 0.4, 0.5, 0.6)
MOST_WINDOWS = 10_000  # in a rule
FALSE_COST = 1.5  # of a false event, beside a miss
# Held-out streams are few, so a rule's merit is lowered for straying from what usually does well:
# scores averaged over a window's length, and these values.
USUAL_THRESHOLD, USUAL_PATIENCE, USUAL_ONSET = 0.5, 0.25, 0.4
ODDNESS_COST = 0.01
DELAY_COST = 0.005  # for a window of one event's length
FEWEST_SAVED = 6  # errors, for a class to get a rule of its own


class ScoredStream(NamedTuple):
    """A model's scores for the windows of one held-out stream."""

    fold: int
    stretch: Stretch
    places: Sequence[Place]
    scores: Floats  # (windows, classes)


class Choice(NamedTuple):
    """The best rules for one window."""

    merit: float  # about the F1
    rules: EventRules


class RuleSearch:
    """Counts the errors of every rule once, and can then choose on any of the folds."""

    def __init__(
        self,
        streams: Sequence[ScoredStream],
        classes: Sequence[str],
        lengths_s: Mapping[str, float],
        window: WindowSpec,
    ) -> None:
        """``lengths_s`` has the usual length of each class that is no background."""
        self._classes, self._window = list(classes), window
        self._gives_events = np.isin(classes, list(lengths_s))
        self._event_s = float(np.median(list(lengths_s.values())))
        seconds = np.array([lengths_s.get(label, math.inf) for label in classes])
        # A lasting state may also be passed through quickly, so its length must not slow its start.
        longest_s = max(BRIEF_S, 2 * window.seconds)
        patiences = np.outer(PATIENCES, seconds.clip(max=longest_s) / window.hop_s)
        onsets = np.outer(
            ONSETS, np.where(seconds > longest_s, window.seconds, seconds) / window.hop_s
        )
        self._patiences = patiences.astype(np.intp).clip(max=MOST_WINDOWS)
        self._onsets = onsets.round().astype(np.intp).clip(1, MOST_WINDOWS)
        self._lay_out(streams)
        self._errors, self._found = self._count()

    def choose(self, without: int | None = None) -> Choice:
        """The best rules on all folds but one."""
        kept = np.arange(self._errors.shape[-2]) != without
        errors, found = (counts[..., kept, :].sum(-2) for counts in (self._errors, self._found))
        hits = 2 * found.sum(-1)
        merits = _blurred(hits / np.maximum(1, hits + errors.sum(-1))) - self._costs()
        smoothing, *shared = map(int, np.unravel_index(merits.argmax(), merits.shape))
        own = {}
        for label in np.flatnonzero(self._gives_events).tolist():
            wrong = _blurred(errors[smoothing, ..., label])
            best = map(int, np.unravel_index(wrong.argmin(), wrong.shape))
            is_better = wrong.min() <= wrong[tuple(shared)] - FEWEST_SAVED
            own[self._classes[label]] = self._rule(label, *(best if is_better else shared))
        quickest = np.where(self._gives_events, self._onsets[-1], np.inf).argmin()
        taught = self._rule(int(quickest), *shared)
        rules = EventRules(
            background=tuple(label for label in self._classes if label not in own),
            smoothing=SMOOTHINGS[smoothing],
            patience=taught.patience or 0,
            default=taught,
            classes=own,
        )
        return Choice(float(merits.max()), rules)

    def _rule(self, label: int, patience: int, threshold: int, onset: int) -> EventRule:
        least, most_absent = self._onsets[onset, label], self._patiences[patience, label]
        return EventRule(THRESHOLDS[threshold], int(least), int(most_absent))

    def _costs(self) -> Floats:
        smoothing, patience, threshold, onset = np.ix_(SMOOTHINGS, PATIENCES, THRESHOLDS, ONSETS)
        overlap = self._window.seconds / self._window.hop_s
        oddness = abs(np.log2(smoothing / overlap)) + abs(threshold - USUAL_THRESHOLD)
        oddness = oddness + abs(patience - USUAL_PATIENCE) / 2 + 6 * abs(onset - USUAL_ONSET)
        delay = self._window.seconds / self._event_s
        return np.asarray(ODDNESS_COST * oddness + DELAY_COST * delay)

    def _lay_out(self, streams: Sequence[ScoredStream]) -> None:
        """Put the streams on one clock, far apart, and each class's events on one of its own."""
        spans, truth, now = [], [], 0.0
        for fold, stretch, places, _ in streams:
            shift = now - stretch.start
            spans.append(np.array([place[:2] for place in places]) + shift)
            truth += [
                (self._classes.index(scene.label), scene.start + shift, scene.end + shift, fold)
                for scene in stretch.scenes
                if self._gives_events[self._classes.index(scene.label)]
            ]
            now += stretch.seconds + 2 * self._window.seconds
        self._starts, self._ends = np.concatenate(spans).T
        self._scores = np.concatenate([one.scores for one in streams])
        self._opens = np.array([place.starts_segment for one in streams for place in one.places])
        self._folds = np.repeat([one.fold for one in streams], list(map(len, spans)))
        self._shape = self._folds.max() + 1, len(self._classes)
        self._clock_s = now
        labels, starts, ends, folds = np.array(sorted(truth)).reshape(-1, 4).T
        self._truth_starts = starts + labels * now
        self._truth_ends = np.append(ends + labels * now, -np.inf)
        self._truth_cells = (folds * len(self._classes) + labels).astype(np.intp)

    def _count(self) -> tuple[Floats, Floats]:
        """Errors and events found, by smoothing, patience, threshold, onset, fold and class."""
        grid = tuple(map(len, (SMOOTHINGS, PATIENCES, THRESHOLDS, ONSETS)))
        given, found = np.zeros((2, *grid, math.prod(self._shape)))
        segments = self._opens.cumsum()
        for s, smoothing in enumerate(SMOOTHINGS):
            means = smoothed(self._scores, self._opens, smoothing)
            scores = np.where(self._gives_events, means, -1)
            best, top = scores.argmax(axis=1), scores.max(axis=1)
            for t, threshold in enumerate(THRESHOLDS):
                runs = VoteRuns(np.where(top >= threshold, best, -1), segments)
                for p, o in product(range(len(PATIENCES)), range(len(ONSETS))):
                    labels, firsts = runs.events(self._onsets[o], self._patiences[p])
                    given[s, p, t, o], found[s, p, t, o] = self._match(labels, firsts, o)
        errors = FALSE_COST * (given - found) + self._tally(self._truth_cells) - found
        return errors.reshape(*grid, *self._shape), found.reshape(*grid, *self._shape)

    def _match(self, labels: Ints, firsts: Ints, onset: int) -> tuple[Ints, Ints]:
        """How many events were given, and how many of the true ones they found."""
        shifts = labels * self._clock_s
        announced = self._ends[firsts + self._onsets[onset, labels] - 1] + shifts
        latest = np.searchsorted(self._truth_starts, announced) - 1
        found = np.unique(latest[self._truth_ends[latest] > self._starts[firsts] + shifts])
        cells = self._folds[firsts] * len(self._classes) + labels
        return self._tally(cells), self._tally(self._truth_cells[found])

    def _tally(self, cells: Ints) -> Ints:
        return np.bincount(cells, minlength=math.prod(self._shape))


class VoteRuns:
    """Windows in a row that vote alike."""

    def __init__(self, votes: Ints, segments: Ints) -> None:
        """A vote of -1 is for no class."""
        changes = (np.diff(votes, prepend=-2) != 0) | (np.diff(segments, prepend=-1) != 0)
        edges = np.append(np.flatnonzero(changes), len(votes))
        voting = votes[edges[:-1]] >= 0
        self._starts, stops = edges[:-1][voting], edges[1:][voting]
        self._labels, self._lengths = votes[self._starts], stops - self._starts
        self._by_class = order = np.argsort(self._labels, kind="stable")
        starts = self._starts[order]
        follows = (np.diff(self._labels[order]) == 0) & (np.diff(segments[starts]) == 0)
        self._pauses = np.where(follows, starts[1:] - stops[order][:-1], np.inf)

    def events(self, least_windows: Ints, patiences: Ints) -> tuple[Ints, Ints]:
        """Each event's class and first window, under these settings for each class."""
        later = self._by_class[1:]
        chains = np.zeros_like(self._labels)  # runs of a class that one event can span
        chains[later] = (self._pauses > patiences[self._labels[later]]).cumsum()
        long = np.flatnonzero(self._lengths >= least_windows[self._labels])
        openers = long[np.diff(chains[long], prepend=-1) != 0]
        return self._labels[openers], self._starts[openers]


def smoothed(scores: Floats, opens: Bools, count: int) -> Floats:
    """Each window's mean scores over the last ``count``, as far back as its segment's start."""
    rows = np.arange(len(scores))
    first = np.maximum(rows - count + 1, np.maximum.accumulate(np.where(opens, rows, 0)))
    sums = np.vstack([np.zeros(scores.shape[1]), scores.cumsum(axis=0)])
    return np.asarray((sums[rows + 1] - sums[first]) / (rows + 1 - first)[:, None])


def _blurred(grid: Floats) -> Floats:
    """Half a rule's own result and half its neighbours', so that luck counts for less."""
    around = ndimage.uniform_filter(grid, 3, mode="nearest", axes=(-2, -1))
    return np.asarray((grid + around) / 2)
