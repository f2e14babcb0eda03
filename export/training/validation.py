"""Cross-validation: scores a way of training on groups that are held out in turn."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from edge.contract import Contract
from edge.progress import Progress, silent
from edge.recordings import Recording
from edge.tuning import AS_TRAINED, Tuning
from export.anomaly.fitting import fit_normal
from export.fitting.corpus import Corpus, WindowRef, with_profiles
from export.fitting.fitting import Fit, fit
from export.scoring.alarms import AlarmTally
from export.scoring.answers import Answers, scores_of
from export.scoring.evaluation import Evaluation, TooLittleDataError
from export.scoring.folds import Episode, split
from export.scoring.replay import Replay
from export.scoring.stretches import Stretch, stretches_of
from export.training.building import snapshot_of
from export.training.job import Job, some_of
from export.training.streams import Streams, close_spots, scored_scenes


def cross_validate(
    job: Job, progress: Progress = silent, *, replay: bool = False, tuning: Tuning = AS_TRAINED
) -> Evaluation:
    """Train once for each fold, with every setting chosen inside it.

    Without ``replay``, only a model that windows alone would misjudge is played as a stream.
    """
    if job.streams:
        return _as_streams(job, job.streams, progress, tuning)
    corpus, plan, stream, watch = job.corpus, split(job.corpus), Replay(tuning), AlarmTally(tuning)
    kind = corpus.contract.window.kind
    spots: list[WindowRef] = []
    scores = []
    for index, fold in enumerate(plan.folds):
        progress("Scoring held-out folds", index, len(plan.folds))
        kept = np.flatnonzero(fold.may_train_on(job.spots))
        result = fit(job.method, job.examples.subset(kept), job.settings.seed, silent)
        spots += fold.spots
        scores.append(scores_of(corpus, fold.spots, result.graph, result.beta))
        if len(corpus.classes) == 1:
            normal = fit_normal(corpus, [job.spots[row] for row in kept])
            watch.play(snapshot_of(job, result, normal), stretches_of(fold.recordings(corpus)))
        elif kind == "take" or (replay and kind == "fixed"):
            stream.play(snapshot_of(job, result), stretches_of(fold.recordings(corpus)))
    if not spots:
        raise TooLittleDataError(_NOTHING_HELD_OUT)
    answers = Answers(corpus, spots, np.concatenate(scores))
    notes = list(_split_notes(plan.by_time, answers))
    return Evaluation(answers, plan.rule, len(plan.folds), plan.by_time, stream, watch, notes)


_NOTHING_HELD_OUT = (
    "Each class has a single window, so none can be held out and scored. Record more."
)


def _as_streams(job: Job, streams: Streams, progress: Progress, tuning: Tuning) -> Evaluation:
    plan, contract, stream = streams.split, job.corpus.contract, Replay(tuning)
    recordings: list[Recording] = []
    scores = []
    for index, fold in enumerate(plan.folds):
        progress("Scoring held-out folds", index, len(plan.folds))
        kept, held = (plan.stretches(partial(_is_held, fold, wanted)) for wanted in (False, True))
        chosen, rules = streams.choose(without=fold)
        if not (trained := _trained(job, streams, chosen, kept)):
            continue
        stream.play(snapshot_of(replace(trained[0], rules=rules), trained[1]), held, spare=kept)
        if chosen.window != contract.window:  # the windows' score is for the model's own window
            trained = _trained(job, streams, contract, kept) or trained
        corpus = Corpus.of(scored_scenes(held, contract), contract, streams.classes)
        if corpus.recordings and trained[0].corpus.contract.window == contract.window:
            recordings += corpus.recordings
            scores.append(scores_of(corpus, corpus.spots(), trained[1].graph, trained[1].beta))
    if not recordings:
        raise TooLittleDataError(_NOTHING_HELD_OUT)
    corpus = Corpus.of(recordings, contract, streams.classes)
    answers = Answers(corpus, corpus.spots(), np.concatenate(scores))
    notes = list(_split_notes(plan.by_time, answers))
    return Evaluation(answers, plan.rule, len(plan.folds), plan.by_time, stream, None, notes)


def _is_held(fold: int, wanted: bool, episode: Episode) -> bool:
    return (episode.fold == fold) == wanted


def _trained(
    job: Job, streams: Streams, contract: Contract, stretches: list[Stretch]
) -> tuple[Job, Fit] | None:
    if not (corpus := streams.corpus(contract, stretches)).recordings:
        return None
    corpus = with_profiles(corpus)
    examples = corpus.examples(close_spots(corpus))
    return replace(job, corpus=corpus), fit(job.method, examples, job.settings.seed, silent)


def _split_notes(by_time: list[str], answers: Answers) -> Iterator[str]:
    if scored := [label for label in by_time if label in answers.recall]:
        yield (
            f"The score is optimistic for {some_of(scored, 6)}: with no second group to hold "
            "out, a class is split by time. Record it on another day, or with another person."
        )
    if unscored := [label for label in answers.classes if label not in answers.recall]:
        yield f"Not scored, with a single window each: {some_of(unscored)}. Record more."
