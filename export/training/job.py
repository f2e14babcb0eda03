"""Checks a data set against the settings, before anything costly is done."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from msgspec import structs

from edge.model.anomaly import Normal
from edge.model.lesson import checked_label
from edge.model.manifest import MAX_CLASSES, NORMAL
from edge.model.records import new_id
from edge.progress import Progress, silent
from edge.recordings import Recording
from edge.signals.conform import RATE_SLACK
from edge.tuning import EventRules
from export.anomaly.fitting import fit_normal
from export.datasets import Dataset
from export.fitting.corpus import (
    Corpus,
    WindowRef,
    none_long_enough,
    skipped_note,
    some_of,
    with_profiles,
)
from export.fitting.settings import Settings
from export.methods.base import Examples, Method
from export.methods.registry import get_method
from export.scoring.evaluation import TooLittleDataError
from export.scoring.folds import Fold, Split, split
from export.scoring.stretches import stretches_of
from export.training.faults import with_faults
from export.training.lessons import as_groups, with_lessons
from export.training.streams import Streams, adapted, close_windows, untried_rules
from firmware_bridge.errors import FieldelmError, UsageError
from firmware_bridge.units import format_rate


@dataclass(frozen=True, eq=False)
class Job:
    """All that one model is trained from."""

    settings: Settings
    method: Method
    corpus: Corpus  # the recordings or, if there are none, the lessons
    rules: EventRules | None
    streams: Streams | None  # if the data is taken as streams
    test_split: Sequence[Recording] = ()  # what the data's source set aside
    lessons: Sequence[Recording] = ()
    notes: Sequence[str] = ()  # on how the data was taken

    @property
    def trained(self) -> tuple[str, ...]:
        """The classes of the readout, which are none if there are only lessons."""
        return () if self.corpus.recordings[0].lesson_id else self.corpus.classes

    @cached_property
    def windows(self) -> tuple[Corpus, list[WindowRef]]:
        """The corpus with the lessons in it, and its windows that are trained on."""
        corpus, refs = self.corpus, list[WindowRef]()
        if not self.trained:
            corpus = Corpus(corpus.contract, (), [], [])
        elif self.streams:
            refs = close_windows(corpus)
        else:
            refs = corpus.windows(corpus.training_hop_s())
        corpus, taught = with_lessons(corpus, self.lessons, self.settings)
        return corpus, refs + taught

    @property
    def examples(self) -> Examples:
        """Cut the windows that are trained on."""
        corpus, refs = self.windows
        return corpus.examples(refs)

    @property
    def watches(self) -> bool:
        """Whether one class is normal, and the model's work is to notice anything else."""
        return len(set(self.corpus.classes) - set(self.settings.faults)) == 1

    def normal(self) -> Normal | None:
        """Fit the anomaly score to the classes that are no faults."""
        corpus, refs = self.windows
        settings = self.settings
        named = {*self.corpus.classes, *settings.normal, *settings.background}
        classes = tuple(x for x in corpus.classes if x in named and x not in settings.faults)
        kept = [at for at, one in enumerate(corpus.recordings) if one.label in classes]
        places = {old: new for new, old in enumerate(kept)}
        refs = [WindowRef(places[at], place) for at, place in refs if at in places]
        if not refs:
            return None
        normal = fit_normal(replace(corpus.subset(kept), classes=classes), refs)
        finds_events = bool(settings.background) and not (settings.faults or self.watches)
        spec = structs.replace(normal.spec, watches=self.watches, has_no_faults=finds_events)
        return replace(normal, spec=spec)

    def split(self) -> Split:
        """Divide the data into folds."""
        if self.streams:
            return self.streams.split
        window = self.corpus.contract.window
        step_s = window.seconds if window.kind == "fixed" else math.inf
        return split(stretches_of(self.corpus.recordings), (), step_s, mixed=self.watches)

    def within(self, fold: Fold) -> "Job":
        """The same job on what a fold keeps, with no setting chosen on what it holds out."""
        if not self.streams:
            kept = [recording for one in fold.kept for recording in one.recordings()]
            corpus, rules = Corpus.of(kept, self.corpus.contract, self.corpus.classes), self.rules
        else:
            contract, rules = self.streams.choose(without=fold.number)
            corpus = self.streams.corpus(contract, fold.kept)
        if not corpus.recordings:
            raise TooLittleDataError("Too little is left to train on when some is held out.")
        # Pieces of one lesson become lessons of their own. Beside recordings, none is scored.
        lessons = (
            [] if self.trained else [replace(x, lesson_id=new_id()) for x in corpus.recordings]
        )
        return Job(
            self.settings, self.method, with_profiles(corpus), rules, self.streams, (), lessons
        )


def prepare(dataset: Dataset, settings: Settings, progress: Progress = silent) -> Job:
    """Check the data and the settings, and choose the window."""
    method = get_method(settings.method, settings.options)
    lessons = as_groups(dataset.lessons)
    recordings = [one for one in dataset.recordings if not one.held_out] or dataset.recordings
    test_split = [one for one in dataset.recordings if one.held_out != recordings[0].held_out]
    recordings = recordings or _most_alike(lessons)
    classes = _classes(recordings)
    taught = sorted({str(one.label) for one in lessons} - {*classes, NORMAL})
    settings, notes = with_faults(_with_checked_labels(settings, classes, taught), classes, taught)
    rules: EventRules | None
    streams = (
        Streams.tried(recordings, classes, method, settings, progress)
        if dataset.recordings
        else None
    )
    if streams:
        contract, rules = streams.choose()
        corpus = streams.corpus(contract, streams.stretches)
    else:
        corpus = Corpus.of(recordings, adapted(method, recordings, settings), classes)
        rules = untried_rules(corpus.contract, settings.background) if settings.background else None
    _check_lengths(corpus)
    notes += [*_overruled(corpus, settings), *_slow_recordings(corpus)]
    notes += skipped_note(corpus.too_short, corpus.contract)
    job = Job(settings, method, corpus, rules, streams, test_split, lessons, notes)
    method.check(corpus.contract, len(job.windows[1]))
    return replace(job, corpus=with_profiles(corpus))


def _most_alike(lessons: Sequence[Recording]) -> list[Recording]:
    """The lessons that have the most common sensors, as a device's may have changed."""
    alike = defaultdict(list)
    for one in lessons:
        alike[frozenset((name, signal.layout) for name, signal in one.signals.items())].append(one)
    return max(alike.values(), key=len, default=[])


def _classes(recordings: Sequence[Recording]) -> list[str]:
    classes = sorted({str(one.label) for one in recordings})
    if not classes:
        raise FieldelmError("There are no recordings to train on. Give a folder that has some.")
    if len(classes) > MAX_CLASSES:
        raise FieldelmError(
            f"There are {len(classes):,} classes ({some_of(classes)}), and the limit is "
            f"{MAX_CLASSES}. Put the recordings of each class in one folder."
        )
    for label in classes:
        checked_label(label)
    return classes


def _with_checked_labels(settings: Settings, classes: list[str], taught: list[str]) -> Settings:
    known = classes + taught

    def checked(option: str, given: Sequence[str]) -> tuple[str, ...]:
        labels = tuple(dict.fromkeys(map(checked_label, given)))
        if strange := [label for label in labels if label not in known]:
            raise UsageError(
                f"The {option} {strange[0]!r} is not a label. Choose from: {some_of(known, 20)}."
            )
        return labels

    background = checked("background", settings.background)
    if len(classes) > 1 and set(background) >= set(classes):
        raise UsageError("Every class is background, so none would give events. Name fewer.")
    faults, normal = checked("fault", settings.faults), checked("normal class", settings.normal)
    return replace(settings, background=background, faults=faults, normal=normal)


def _check_lengths(corpus: Corpus) -> None:
    if not corpus.recordings:
        raise FieldelmError(none_long_enough("", corpus.too_short, corpus.contract))
    for label in sorted(set(corpus.classes) - {str(one.label) for one in corpus.recordings}):
        short = [one for one in corpus.too_short if one.label == label]
        raise FieldelmError(none_long_enough(f" of {label!r}", short, corpus.contract))


def _overruled(corpus: Corpus, settings: Settings) -> Iterator[str]:
    window = corpus.contract.window
    if window.kind == "fixed" and settings.window not in (None, window.seconds):
        yield f"The method {settings.method} sets its own window, of {window.seconds:.3g} s."
    used = {spec.name for spec in corpus.contract.sensors}
    if unused := sorted(corpus.recordings[0].signals.keys() - used):
        yield f"The model reads {', '.join(sorted(used))}, and leaves out {', '.join(unused)}."


def _slow_recordings(corpus: Corpus) -> Iterator[str]:
    for spec in corpus.contract.sensors:
        floor = RATE_SLACK * (spec.rate_hz or 0)
        rates = {one.name: one.signals[spec.name].rate_hz or floor for one in corpus.recordings}
        if slow := [
            f"{name} ({format_rate(rate)})" for name, rate in rates.items() if rate < floor
        ]:
            yield (
                f"Most recordings of {spec.name} run at {format_rate(spec.rate_hz or 0)}. Slower "
                f"ones are interpolated, and lack fine detail: {some_of(slow)}."
            )
