"""Trains for a stream: on windows that cross changes of label, with the window and the event rules
that score best on streams that were held out."""

import math
import statistics
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby

import numpy as np
from msgspec import structs

from edge.contract import Contract
from edge.engine.events import plain_rules
from edge.progress import Progress, silent
from edge.recordings import Recording
from edge.signals.windows import Cutter
from edge.tuning import EventRule, EventRules
from export.fitting.contract import MOST_SAMPLES, USUAL_HOP_S, contract_of
from export.fitting.corpus import Corpus, WindowRef
from export.fitting.fitting import Fit, finite, fit
from export.fitting.settings import Settings
from export.methods.base import Method
from export.scoring.folds import TRIALS, Split, split
from export.scoring.rules import RuleSearch, ScoredStream
from export.scoring.stretches import (
    BRIEF_S,
    Stretch,
    as_repeats,
    as_streams,
    is_continuous,
    stretches_of,
)

WINDOWS_TRIED = 3  # each twice as long as the last
USUAL_LONGEST_S, FEWEST_SAMPLES, FEWEST_HOPS = 4.0, 4, 4
MOST_WINDOWS, MOST_TRIAL_WINDOWS = 20_000, 6000
MOST_TRIAL_HOPS = 60_000  # of held-out stream, for each window that is tried


@dataclass(frozen=True, eq=False)
class Streams:
    """Training data that is taken as streams, and what was found of each window that was tried."""

    classes: Sequence[str]
    background: tuple[str, ...]
    stretches: Sequence[Stretch]  # kept, as joining them again would copy every long recording
    split: Split
    lengths_s: dict[str, float]  # of the usual event of each class that is no background
    searches: dict[Contract, RuleSearch | None]  # None if nothing could be held out

    @classmethod
    def tried(
        cls,
        recordings: Sequence[Recording],
        classes: Sequence[str],
        method: Method,
        settings: Settings,
        progress: Progress,
    ) -> "Streams | None":
        """Try each window on held-out streams. None if the data is not to be taken as streams."""
        stretches, background = stretches_of(recordings), settings.background
        usual = method.adapt(contract_of(recordings, settings))
        if len(classes) == 1 or usual.window.kind == "still":
            return None
        scenes = [scene for one in stretches for scene in one.scenes]
        event_s = statistics.median(x.seconds for x in scenes if x.label not in background)
        changes_label = is_continuous(stretches) and settings.window != "take"
        # Nobody cuts a camera's stream into actions, and most of its windows hold parts of two.
        films_actions = event_s <= BRIEF_S and all(spec.shape for spec in usual.sensors)
        films_actions &= not (settings.window or settings.faults)
        if not (background or changes_label or films_actions):
            return None
        lengths_s = {
            label: statistics.median(x.seconds for x in scenes if x.label == label)
            for label in classes
            if label not in background
        }
        windows = [settings] if settings.window else _candidates(settings, usual, event_s)
        contracts = dict.fromkeys(adapted(method, recordings, each) for each in windows)
        folds = split(stretches, background, 4 * max(x.window.seconds for x in contracts))
        streams = cls(classes, background, stretches, folds, lengths_s, {})
        for done, contract in enumerate(contracts):
            progress("Trying windows on held-out streams", done, len(contracts))
            streams.searches[contract] = streams._search(contract, method, settings.seed)
        return streams

    def choose(self, without: int | None = None) -> tuple[Contract, EventRules]:
        """The best window and rules, by all the held-out streams but one fold's."""
        found = {k: x.choose(without) for k, x in self.searches.items() if x}
        if not found:
            contract = list(self.searches)[len(self.searches) // 2]
            return contract, untried_rules(contract, self.background)
        contract = max(found, key=lambda contract: found[contract].merit)
        return contract, found[contract].rules

    def corpus(self, contract: Contract, stretches: Sequence[Stretch]) -> Corpus:
        """Each scene with half a window on either side, so a window's label is its centre's."""
        if contract.window.kind == "take":
            margin_s, streams = 0.0, list(stretches)
        else:
            margin_s = contract.window.seconds / 2
            by_group = groupby(sorted(stretches, key=lambda x: x.group), lambda x: x.group)
            streams = [
                stream
                for _, own in by_group
                for stream in as_streams(list(own), contract, self.background, stretches)
            ]
        scenes = (one.around(scene, margin_s) for one in streams for scene in one.scenes)
        return Corpus.of(
            [x for x in scenes if all(map(len, x.signals.values()))], contract, self.classes
        )

    def _search(self, contract: Contract, method: Method, seed: int) -> RuleSearch | None:
        scored: list[ScoredStream] = []
        for folds in filter(None, map(self.split.trial, range(TRIALS))):
            corpus = self.corpus(contract, folds[0].kept)
            if len(set(corpus.labels)) < 2:
                continue
            windows = close_windows(corpus, MOST_TRIAL_WINDOWS)
            method.check(contract, len(windows))
            result = fit(method, corpus.examples(windows), seed, silent)
            for number, kept, held in folds:
                room_s = MOST_TRIAL_HOPS * contract.window.hop_s / len(self.split.numbers)
                for laid_out in (as_streams, as_repeats):
                    streams = laid_out(held, contract, self.background, kept)
                    scored += _scores(number, streams, room_s, contract, result)
        return RuleSearch(scored, self.classes, self.lengths_s, contract.window) if scored else None


def adapted(method: Method, recordings: Sequence[Recording], settings: Settings) -> Contract:
    """The contract that these settings and this method give."""
    contract = method.adapt(contract_of(recordings, settings))
    window = structs.replace(contract.window, hop_s=float(settings.hop or contract.window.hop_s))
    return structs.replace(contract, window=window)


def untried_rules(contract: Contract, background: tuple[str, ...]) -> EventRules:
    """The rules for a background, when nothing could be held out to choose them."""
    rules = plain_rules(contract.window)
    default = EventRule(0.5, rules.default.least_windows)
    return structs.replace(rules, background=background, default=default)


def close_windows(corpus: Corpus, most: int = MOST_WINDOWS) -> list[WindowRef]:
    """Windows as close together as a stream's, unless there would be too many."""
    window = corpus.contract.window
    lengths = (min(x.seconds for x in one.signals.values()) for one in corpus.recordings)
    seconds = sum(max(0, length - window.seconds) for length in lengths)
    return corpus.windows(max(window.hop_s, seconds / most))


def _candidates(settings: Settings, usual: Contract, event_s: float) -> list[Settings]:
    """Windows from about an event's length down, which hold enough samples and not too many."""
    rate_hz = max(spec.rate_hz or 0.0 for spec in usual.sensors)
    longest = 2.0 ** round(math.log2(1.2 * event_s))
    longest = min(longest, max(USUAL_LONGEST_S, 16 / rate_hz), 2 * MOST_SAMPLES / rate_hz)
    lengths = [longest / 2**halvings for halvings in range(WINDOWS_TRIED)]
    fitting = [x for x in lengths if x * rate_hz >= FEWEST_SAMPLES] or [FEWEST_SAMPLES / rate_hz]
    return [
        replace(
            settings,
            window=(seconds := min(300.0, float(f"{length:.3g}"))),
            hop=settings.hop
            or round(max(min(USUAL_HOP_S, event_s / FEWEST_HOPS, seconds), 1 / rate_hz, 0.001), 3),
        )
        for length in fitting
    ]


def _scores(
    fold: int, streams: Sequence[Stretch], room_s: float, contract: Contract, result: Fit
) -> Iterator[ScoredStream]:
    """The scores of each stream that holds a window, for so many seconds in all."""
    for stream in streams:
        if room_s <= 0:
            return
        part, room_s = stream.between(stream.start, stream.start + room_s), room_s - stream.seconds
        cutter = Cutter.of(part.signals, contract)
        if places := cutter.places(stream=True):
            hidden = (result.graph.hidden(cut.inputs) for cut in cutter.batches(places, False))
            yield ScoredStream(
                fold, part, places, np.vstack([finite(x) @ result.beta for x in hidden])
            )
