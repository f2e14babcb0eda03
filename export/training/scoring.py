"""Scores a finished model on labelled recordings."""

from collections.abc import Sequence
from dataclasses import replace

from edge.model.learner import Snapshot
from edge.model.model import Model
from edge.progress import Progress, silent
from edge.recordings import Recording
from export.datasets import Dataset
from export.training.answers import Answers, scores_of
from export.training.corpus import Corpus
from export.training.evaluation import AS_GIVEN, TEST_SPLIT, Evaluation, TooLittleDataError
from export.training.job import none_long_enough, skipped_note, some_of
from export.training.replay import Replay


def score_test_split(
    model: Snapshot, recordings: Sequence[Recording], progress: Progress, *, replay: bool
) -> Evaluation:
    """A test split may hold labels, such as 'anomaly', that were never meant to be learned."""
    known = [one for one in recordings if one.label in model.classes]
    strange = _strange_labels(model, recordings)
    if not known:
        raise TooLittleDataError(
            f"The test split has none of the model's classes, only {some_of(strange)}. "
            "Give its files their labels, or leave its folder out."
        )
    notes = [f"Not scored, as the model has no such class: {some_of(strange)}."] * bool(strange)
    return _score(model, known, TEST_SPLIT, notes, progress, replay)


def evaluate_model(
    model: Model, dataset: Dataset, progress: Progress = silent, *, replay: bool = False
) -> Evaluation:
    """Score a model as it stands, with its lessons."""
    snapshot = model.learner.snapshot()
    if test_split := [one for one in dataset.recordings if one.held_out]:
        return score_test_split(snapshot, test_split, progress, replay=replay)
    recordings, notes = dataset.recordings or dataset.lessons, []
    if strange := _strange_labels(snapshot, recordings):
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
    evaluation = _score(snapshot, recordings, AS_GIVEN, notes, progress, replay)
    return replace(evaluation, optimistic=sorted({str(one.label) for one in seen}))


def _score(
    model: Snapshot,
    recordings: Sequence[Recording],
    basis: str,
    notes: Sequence[str],
    progress: Progress,
    replay: bool,
) -> Evaluation:
    progress("Scoring", 0, 1)
    contract = model.manifest.contract
    corpus = Corpus.of(recordings, contract, [*model.classes, *_strange_labels(model, recordings)])
    if not corpus.recordings:
        raise TooLittleDataError(none_long_enough(" to score", corpus.too_short, contract))
    spots = corpus.spots()
    answers = Answers(corpus, spots, scores_of(corpus, spots, model.graph, model.beta))
    stream = Replay(contract, replay)
    if stream.is_wanted:
        stream.play(model, corpus.recordings, progress)
    notes = [*notes, *skipped_note(corpus)]
    return Evaluation(answers, basis, stream=stream.summary(), notes=notes)


def _strange_labels(model: Snapshot, recordings: Sequence[Recording]) -> list[str]:
    return sorted({str(one.label) for one in recordings} - set(model.classes))


def _seen(model: Model, recordings: Sequence[Recording]) -> list[Recording]:
    groups = model.manifest.training.get("groups")
    trained = set(map(str, groups)) if isinstance(groups, list) else set()
    taught = {lesson.id for lesson in model.lessons}
    return [one for one in recordings if one.group in trained or one.lesson_id in taught]
