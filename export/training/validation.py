"""Cross-validation: scores a way of training on groups that are held out in turn."""

from collections.abc import Iterator

import numpy as np

from edge.progress import Progress, silent
from export.training.answers import Answers, scores_of
from export.training.building import snapshot_of
from export.training.corpus import Spot
from export.training.evaluation import Evaluation, TooLittleDataError
from export.training.fitting import fit
from export.training.folds import Split, split
from export.training.job import Job, some_of
from export.training.replay import Replay


def cross_validate(job: Job, progress: Progress = silent, *, replay: bool = False) -> Evaluation:
    """Train once for each fold, with every setting chosen inside it."""
    corpus, plan, stream = job.corpus, split(job.corpus), Replay(job.corpus.contract, replay)
    spots: list[Spot] = []
    scores = []
    for index, fold in enumerate(plan.folds):
        progress("Scoring held-out folds", index, len(plan.folds))
        examples = job.examples.subset(np.flatnonzero(fold.may_train_on(job.spots)))
        result = fit(job.method, examples, job.settings.seed, silent)
        spots += fold.spots
        scores.append(scores_of(corpus, fold.spots, result.graph, result.beta))
        if stream.is_wanted:
            stream.play(snapshot_of(job, result), fold.recordings(corpus), silent)
    if not spots:
        raise TooLittleDataError(
            "Each class has a single window, so none can be held out and scored. Record more."
        )
    answers = Answers(corpus, spots, np.concatenate(scores))
    notes = list(_split_notes(plan, answers))
    return Evaluation(answers, plan.rule, len(plan.folds), plan.by_time, stream.summary(), notes)


def _split_notes(plan: Split, answers: Answers) -> Iterator[str]:
    if by_time := [label for label in plan.by_time if label in answers.recall]:
        yield (
            f"The score is optimistic for {some_of(by_time, 6)}: with no second group to hold "
            "out, a class is split by time. Record it on another day, or with another person."
        )
    if unscored := [label for label in answers.classes if label not in answers.recall]:
        yield f"Not scored, with a single window each: {some_of(unscored)}. Record more."
