"""Scores a finished model on labelled recordings."""

from collections.abc import Sequence
from dataclasses import replace

from edge.api.model import Model
from edge.model.learner import Snapshot
from edge.progress import Progress, silent
from edge.recordings import Recording
from edge.tuning import AS_TRAINED, Tuning
from export.datasets import Dataset
from export.fitting.corpus import Corpus
from export.scoring.alarms import AlarmTally
from export.scoring.answers import Answers, scores_of
from export.scoring.evaluation import AS_GIVEN, TEST_SPLIT, Evaluation, TooLittleDataError
from export.scoring.replay import Replay
from export.scoring.stretches import Stretch, stretches_of
from export.training.job import none_long_enough, skipped_note, some_of
from export.training.streams import scored_scenes


def score_test_split(
    model: Snapshot,
    recordings: Sequence[Recording],
    progress: Progress,
    *,
    replay: bool,
    tuning: Tuning = AS_TRAINED,
) -> Evaluation:
    """A test split may hold labels, such as 'anomaly', that were never meant to be learned."""
    known = [one for one in recordings if one.label in model.classes or _watches(model)]
    strange = [] if _watches(model) else _strange_labels(model, recordings)
    if not known:
        raise TooLittleDataError(
            f"The test split has none of the model's classes, only {some_of(strange)}. "
            "Give its files their labels, or leave its folder out."
        )
    notes = [f"Not scored, as the model has no such class: {some_of(strange)}."] * bool(strange)
    evaluation = _score(model, known, TEST_SPLIT, notes, progress, replay, tuning)
    return replace(evaluation, watch=_watched(model, recordings, progress, tuning))


def evaluate_model(
    model: Model,
    dataset: Dataset,
    progress: Progress = silent,
    *,
    replay: bool = False,
    tuning: Tuning = AS_TRAINED,
) -> Evaluation:
    """Score a model as it stands, with its lessons."""
    snapshot = model.learner.snapshot()
    tuning.check(snapshot.classes)
    if test_split := [one for one in dataset.recordings if one.held_out]:
        return score_test_split(snapshot, test_split, progress, replay=replay, tuning=tuning)
    recordings, notes = dataset.recordings or dataset.lessons, []
    if (strange := _strange_labels(snapshot, recordings)) and not _watches(snapshot):
        notes.append(
            f"The model has no class {some_of(strange)}, so those windows count as wrong. "
            f"Its classes are {some_of(model.classes, 12)}."
        )
    seen = _seen(model, recordings)
    if seen:
        notes.append(
            f"The model was trained on or taught {some_of(sorted({str(r.group) for r in seen}))}, "
            "so this score is optimistic. Score other groups, or leave out --model."
        )
    evaluation = _score(snapshot, recordings, AS_GIVEN, notes, progress, replay, tuning)
    optimistic = sorted({str(one.label) for one in seen})
    watch = _watched(snapshot, recordings, progress, tuning)
    return replace(evaluation, optimistic=optimistic, watch=watch)


def _score(
    model: Snapshot,
    recordings: Sequence[Recording],
    basis: str,
    notes: Sequence[str],
    progress: Progress,
    replay: bool,
    tuning: Tuning,
) -> Evaluation:
    progress("Scoring", 0, 1)
    contract, stretches = model.manifest.contract, stretches_of(recordings)
    classes = [*model.classes, *_strange_labels(model, recordings)]
    corpus = Corpus.of(scored_scenes(stretches, contract), contract, classes)
    if not corpus.recordings:
        raise TooLittleDataError(none_long_enough(" to score", corpus.too_short, contract))
    spots = corpus.spots()
    answers = Answers(corpus, spots, scores_of(corpus, spots, model.graph, model.beta))
    stream, kind = Replay(tuning), contract.window.kind
    if kind != "still" and (replay or kind == "take" or model.manifest.events):
        stream.play(model, [] if _watches(model) else _usable(stretches, corpus), progress)
    return Evaluation(answers, basis, replay=stream, notes=[*notes, *skipped_note(corpus)])


def _usable(stretches: Sequence[Stretch], corpus: Corpus) -> list[Stretch]:
    skipped = set(corpus.too_short)
    return [one for one in stretches if one.scenes[0].source not in skipped]


def _watches(model: Snapshot) -> bool:
    return bool(model.manifest.anomaly and model.manifest.anomaly.watches)


def _watched(
    model: Snapshot, recordings: Sequence[Recording], progress: Progress, tuning: Tuning
) -> AlarmTally:
    """A classifier's alarms are scored only if some label is a fault."""
    watch, spec = AlarmTally(tuning), model.manifest.anomaly
    if spec and (spec.watches or any(one.label not in spec.normal for one in recordings)):
        watch.play(model, stretches_of(recordings), progress)
    return watch


def _strange_labels(model: Snapshot, recordings: Sequence[Recording]) -> list[str]:
    return sorted({str(one.label) for one in recordings} - set(model.classes))


def _seen(model: Model, recordings: Sequence[Recording]) -> list[Recording]:
    groups = model.manifest.training.get("groups")
    trained = set(map(str, groups)) if isinstance(groups, list) else set()
    taught = {lesson.id for lesson in model.lessons}
    return [one for one in recordings if one.group in trained or one.lesson_id in taught]
