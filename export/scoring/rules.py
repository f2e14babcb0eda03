"""Searches for the event rules that score best on held-out streams.

The search counts the events of ``edge.engine.events`` for whole arrays of windows at once, as
feeding the detector for each of hundreds of rules would take minutes. A test holds the two equal.
"""

import math
from collections.abc import Collection, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from edge.arrays import Bools, Floats, Ints
from edge.contract import WindowSpec
from edge.tuning import EventRule, EventRules
from export.scoring.replay import StreamScores

SMOOTHINGS = (1, 3, 5, 9)
PATIENCES = (0.5, 1.0, 2.0)  # in lengths of a window; a frozen sensor shows after the first
THRESHOLDS = (0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8)
LEAST_WINDOWS = (1, 2, 3, 4, 6, 8)
# What is taken off a rule's F1, so that of rules that score alike the quick and usual one wins.
DELAY_COST = 0.005  # for a delay of one event's length
ODDNESS_COST = 0.01  # for each 1 between the threshold and a half
FEWEST_SAVED = 3  # errors, for a class to get a rule of its own


class Choice(NamedTuple):
    merit: float  # about the F1
    rules: EventRules


class Events(NamedTuple):
    labels: Ints
    first: Ints  # windows
    last: Ints


class RuleSearch:
    """Counts the errors of every rule once, and can then choose on any of the folds."""

    def __init__(
        self,
        traces: Sequence[tuple[int, StreamScores]],
        classes: Sequence[str],
        background: Collection[str],
        window: WindowSpec,
    ) -> None:
        """Each trace comes with its fold."""
        self._classes, self._window = list(classes), window
        self._background = tuple(label for label in classes if label in background)
        overlap = window.seconds / window.hop_s
        self._patiences = [math.ceil(share * overlap) for share in PATIENCES]
        self._lay_out(traces)
        self._errors, self._found = self._count()

    def choose(self, event_s: float, without: int | None = None) -> Choice:
        """The best rules for events that last about so long, on all folds but one."""
        kept = np.arange(self._errors.shape[-2]) != without
        errors, found = (counts[..., kept, :].sum(-2) for counts in (self._errors, self._found))
        hits = 2 * found.sum(-1)
        merits = _blurred(hits / np.maximum(1, hits + errors.sum(-1))) - self._costs(event_s)
        best = smoothing, patience, *shared = np.unravel_index(merits.argmax(), merits.shape)
        own = {}
        for index, label in enumerate(self._classes):
            wrong = _blurred(errors[smoothing, patience, :, :, index].astype(float))
            if wrong.min() <= wrong[tuple(shared)] - FEWEST_SAVED:
                own[label] = _rule(*np.unravel_index(wrong.argmin(), wrong.shape))
        rules = EventRules(
            background=self._background,
            smoothing=SMOOTHINGS[smoothing],
            patience=self._patiences[patience],
            default=_rule(*shared),
            classes=own,
        )
        return Choice(float(merits[best]), rules)

    def _costs(self, event_s: float) -> Floats:
        smoothing, patience, threshold, least = np.ix_(
            SMOOTHINGS, self._patiences, THRESHOLDS, LEAST_WINDOWS
        )
        hops = smoothing / 2 + least + patience / 4
        delay_s = self._window.seconds / 2 + hops * self._window.hop_s
        return np.asarray(DELAY_COST * delay_s / event_s + ODDNESS_COST * abs(threshold - 0.5))

    def _lay_out(self, traces: Sequence[tuple[int, StreamScores]]) -> None:
        """Put the traces on one clock, far apart, and each class's events on a clock of its own."""
        spans, truth, now = [], [], 0.0
        for fold, trace in traces:
            shift = now - trace.stretch.start
            spans.append(np.array([place[:2] for place in trace.places]).reshape(-1, 2) + shift)
            truth += [
                (self._classes.index(scene.label), scene.start + shift, scene.end + shift, fold)
                for scene in trace.stretch.scenes
                if scene.label not in self._background
            ]
            now += trace.stretch.seconds + 2 * self._window.seconds
        self._starts, self._ends = np.concatenate(spans).T
        self._scores = np.concatenate([trace.scores for _, trace in traces])
        self._opens = np.array([p.starts_segment for _, t in traces for p in t.places], dtype=bool)
        self._folds = np.repeat([fold for fold, _ in traces], list(map(len, spans)))
        self._shape = max(fold for fold, _ in traces) + 1, len(self._classes)
        self._clock_s = now
        labels, starts, ends, folds = np.array(sorted(truth)).reshape(-1, 4).T
        self._truth_starts = np.append(starts + labels * now, np.inf)
        self._truth_ends = ends + labels * now
        self._truth_cells = (folds * len(self._classes) + labels).astype(np.intp)

    def _count(self) -> tuple[Ints, Ints]:
        """Errors and events found, by smoothing, patience, threshold, length, fold and class."""
        grid = tuple(map(len, (SMOOTHINGS, PATIENCES, THRESHOLDS, LEAST_WINDOWS)))
        errors, found = np.zeros((2, *grid, math.prod(self._shape)), dtype=np.intp)
        truth, segments = self._tally(self._truth_cells), self._opens.cumsum()
        gives_events = ~np.isin(self._classes, self._background)
        for s, smoothing in enumerate(SMOOTHINGS):
            scores = np.where(gives_events, smoothed(self._scores, self._opens, smoothing), -1)
            best, top = scores.argmax(axis=1), scores.max(axis=1)
            for (t, threshold), (p, patience) in product(
                enumerate(THRESHOLDS), enumerate(self._patiences)
            ):
                runs = VoteRuns(np.where(top >= threshold, best, -1), segments, patience)
                for n, least in enumerate(LEAST_WINDOWS):
                    given, hits = self._match(runs.events(least))
                    found[s, p, t, n], errors[s, p, t, n] = hits, given + truth - 2 * hits
        return errors.reshape(*grid, *self._shape), found.reshape(*grid, *self._shape)

    def _match(self, events: Events) -> tuple[Ints, Ints]:
        """How many events were given, and how many of the true ones they found."""
        shifts = events.labels * self._clock_s
        first = np.searchsorted(self._truth_ends, self._starts[events.first] + shifts, "right")
        found = np.unique(first[self._truth_starts[first] < self._ends[events.last] + shifts])
        cells = self._folds[events.first] * len(self._classes) + events.labels
        return self._tally(cells), self._tally(self._truth_cells[found])

    def _tally(self, cells: Ints) -> Ints:
        return np.bincount(cells, minlength=math.prod(self._shape))


class VoteRuns:
    """Windows in a row that vote alike. A chain is the runs of a class that one event can span."""

    def __init__(self, votes: Ints, segments: Ints, patience: int) -> None:
        """A vote of -1 is for no class."""
        changes = (np.diff(votes, prepend=-2) != 0) | (np.diff(segments, prepend=-1) != 0)
        edges = np.append(np.flatnonzero(changes), len(votes))
        voting = votes[edges[:-1]] >= 0
        self._starts, self._stops = edges[:-1][voting], edges[1:][voting]
        self._labels = votes[self._starts]
        order = np.argsort(self._labels, kind="stable")
        starts, stops = self._starts[order], self._stops[order]
        breaks = np.diff(self._labels[order]) != 0
        breaks |= (starts[1:] - stops[:-1] > patience) | (np.diff(segments[starts]) != 0)
        self._chains = np.zeros(len(order), dtype=np.intp)
        self._chains[order[1:]] = breaks.cumsum()

    def events(self, least_windows: int) -> Events:
        long = np.flatnonzero(self._stops - self._starts >= least_windows)
        openers = long[np.diff(self._chains[long], prepend=-1) != 0]
        last = self._stops[openers] - 1
        if len(openers):
            event = np.searchsorted(openers, np.arange(len(self._starts)), side="right") - 1
            belongs = (event >= 0) & (self._chains == self._chains[openers][event])
            np.maximum.at(last, event[belongs], self._stops[belongs] - 1)
        return Events(self._labels[openers], self._starts[openers], last)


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


def _rule(threshold: np.intp, least: np.intp) -> EventRule:
    return EventRule(THRESHOLDS[threshold], LEAST_WINDOWS[least])
