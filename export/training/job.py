"""Checks a data set against the settings, before anything costly is done."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from edge.contract import Contract
from edge.model.lesson import Lesson, checked_label
from edge.model.manifest import MAX_CLASSES
from edge.progress import Progress, silent
from edge.recordings import Recording
from edge.signals.conform import RATE_SLACK
from edge.tuning import EventRules
from export.datasets import Dataset
from export.fitting.corpus import Corpus, WindowRef, with_profiles
from export.fitting.settings import Settings
from export.methods.base import Examples, Method
from export.methods.registry import get_method
from export.training.streams import Streams, adapted, close_spots, untried_rules
from firmware_bridge.errors import FieldelmError, UsageError
from firmware_bridge.units import format_rate


@dataclass(frozen=True, eq=False)
class Job:
    settings: Settings
    method: Method
    corpus: Corpus  # what is trained on
    spots: Sequence[WindowRef]
    examples: Examples  # one for each spot
    test_split: Sequence[Recording]  # what the data's source set aside
    lessons: Sequence[Lesson]
    notes: Sequence[str]
    rules: EventRules | None
    streams: Streams | None  # if the data is taken as streams


def prepare(dataset: Dataset, settings: Settings, progress: Progress = silent) -> Job:
    method = get_method(settings.method, settings.options)
    recordings = [one for one in dataset.recordings if not one.held_out] or dataset.recordings
    test_split = [one for one in dataset.recordings if one.held_out != recordings[0].held_out]
    classes = _classes(recordings, dataset)
    settings = replace(settings, background=_background(settings.background, classes))
    rules: EventRules | None
    if streams := Streams.tried(recordings, classes, method, settings, progress):
        contract, rules = streams.choose()
        corpus = streams.corpus(contract, streams.stretches)
        _check_lengths(corpus)
        spots = close_spots(corpus)
    else:
        corpus = Corpus.of(recordings, adapted(method, recordings, settings), classes)
        _check_lengths(corpus)
        spots = corpus.spots(corpus.training_hop_s())
        rules = untried_rules(corpus.contract, settings.background) if settings.background else None
    method.check(corpus.contract, len(spots))
    corpus = with_profiles(corpus)
    lessons = [
        Lesson.of(str(one.label), one.signals, one.lesson_id, one.lesson_created or "unknown")
        for one in dataset.lessons
    ]
    notes = [*_overruled(corpus, settings), *_slow_recordings(corpus), *skipped_note(corpus)]
    return Job(
        settings,
        method,
        corpus,
        spots,
        corpus.examples(spots, progress),
        test_split,
        lessons,
        notes,
        rules,
        streams,
    )


def skipped_note(corpus: Corpus) -> Iterator[str]:
    if corpus.too_short:
        yield (
            f"Recordings shorter than the window ({corpus.contract.window.seconds:g} s) were "
            f"skipped: {len(corpus.too_short):,}, such as {corpus.too_short[0].name}."
        )


def none_long_enough(which: str, short: Sequence[Recording], contract: Contract) -> str:
    longest = max(min(signal.seconds for signal in one.signals.values()) for one in short)
    gaps = ", with gaps" if longest >= contract.window.seconds else ""
    return (
        f"No recording{which} is as long as the window ({contract.window.seconds:g} s); the "
        f"longest lasts {longest:.3g} s{gaps}. Record for longer, or train with a shorter "
        "--window or with --window take."
    )


def some_of(names: Sequence[str], shown: int = 3) -> str:
    more = f" and {len(names) - shown:,} more" if len(names) > shown else ""
    return ", ".join(names[:shown]) + more


def _classes(recordings: Sequence[Recording], dataset: Dataset) -> list[str]:
    classes = sorted({str(one.label) for one in recordings})
    if not classes:
        lessons = "Lessons ride along with a model, and cannot make one. " * bool(dataset.lessons)
        raise FieldelmError(f"There are no recordings to train on. {lessons}Give the data too.")
    if len(classes) > MAX_CLASSES:
        raise FieldelmError(
            f"There are {len(classes):,} classes ({some_of(classes)}), and the limit is "
            f"{MAX_CLASSES}. Put the recordings of each class in one folder."
        )
    for label in classes:
        checked_label(label)
    return classes


def _background(given: Sequence[str], classes: Sequence[str]) -> tuple[str, ...]:
    labels = tuple(dict.fromkeys(map(checked_label, given)))
    for label in (label for label in labels if label not in classes):
        raise UsageError(
            f"The background {label!r} is not a label. Choose from: {some_of(classes, 20)}."
        )
    if len(labels) == len(classes) > 1:
        raise UsageError("Every class is background, so none would give events. Name fewer.")
    return labels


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
