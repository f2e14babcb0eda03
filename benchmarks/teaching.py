"""Lessons, the unknown flag and the confidence on shoulder-watch, with default settings.

People are held out of training in turn. Each teaches the first 5 s of their takes, and is scored
from 8 s on. Then the same is done with each exercise left out of training.
"""

import argparse
import sys
from collections import defaultdict
from pathlib import Path

import numpy as np
from sklearn.metrics import roc_auc_score

from benchmarks.papers.common import report
from edge.api.model import Model
from edge.engine.engine import classify_recording
from edge.model.lesson import Lesson
from edge.signals.windows import cut
from export.datasets import Dataset, load_dataset
from export.fitting.settings import Settings
from export.training.trainer import train_model

SETTINGS = Settings(window=2.0, channels=("ax", "ay", "az"))
TAUGHT_S, SCORED_FROM_S = 5.0, 8.0
CONFIDENCE_BINS = 10


def part(take, start, end=np.inf):
    return {name: signal.between(start, end) for name, signal in take.signals.items()}


class Trial:
    """One model, and the takes of people that it never saw."""

    def __init__(self, training, takes):
        self.model = train_model(Dataset(training, [], []), SETTINGS, score=False).model
        self.people = defaultdict(list)
        for take in takes:
            self.people[take.group].append(take)

    def teach_only(self, takes):
        lessons = [Lesson.of(take.label, part(take, 0, TAUGHT_S)) for take in takes]
        self.model = Model(self.model.file.with_lessons(lessons))

    def right(self, takes):
        """For windows that do not overlap, whether the top class is the take's."""
        contract = self.model.manifest.contract
        cuts = (cut(part(take, SCORED_FROM_S), contract, SETTINGS.window) for take in takes)
        return np.concatenate(
            [self.model.predict(c.inputs) == t.label for c, t in zip(cuts, takes, strict=True)]
        )

    def stream(self, takes):
        model = self.model.learner.snapshot()
        return [
            line.as_dict() | {"right": line.label == take.label}
            for take in takes
            for line in classify_recording(model, part(take, SCORED_FROM_S))
            if line.type == "window"
        ]


def trials(takes, folds, left_out=None):
    people = sorted({take.group for take in takes})
    for fold in range(folds):
        held = people[fold::folds]
        training = [take for take in takes if take.group not in held and take.label != left_out]
        trial = Trial(training, [take for take in takes if take.group in held])
        for own in trial.people.values():
            trial.teach_only([])
            yield trial, own


def new_person(takes, folds):
    found = defaultdict(list)
    for trial, own in trials(takes, folds):
        found["before"].extend(trial.right(own))
        found["lines"].extend(trial.stream(own))
        trial.teach_only(own)
        found["after"].extend(trial.right(own))
    report("New person, untaught", np.mean(found["before"]))
    met = report("New person, taught", np.mean(found["after"]), 93)
    report("Untaught: windows flagged unknown", np.mean(column(found["lines"], "unknown")))
    report_confidence([line for line in found["lines"] if not line["unknown"]])
    return met


def report_confidence(lines):
    confidence, right = column(lines, "confidence"), column(lines, "right")
    bins = (confidence * CONFIDENCE_BINS).astype(int).clip(max=CONFIDENCE_BINS - 1)
    report("The rest: mean confidence", confidence.mean())
    report("The rest: accuracy", right.mean())
    error = np.abs(np.bincount(bins, confidence - right)).sum() / len(lines)
    report("The rest: expected calibration error", error)


def one_exercise(takes, folds, exercise):
    found = defaultdict(list)
    for trial, own in trials(takes, folds, exercise):
        new = [take for take in own if take.label == exercise]
        others = [take for take in own if take.label != exercise]
        found["before"].extend(trial.right(others))
        found["new"].extend(trial.stream(new))
        found["known"].extend(trial.stream(others))
        trial.teach_only(new)
        found["after"].extend(trial.right(others))
        found["recall"].extend(trial.right(new))
        found["taught"].extend(trial.stream(new))
    is_new = np.arange(len(found["new"]) + len(found["known"])) < len(found["new"])
    return {
        "recall": np.mean(found["recall"]),
        "change": np.mean(found["after"]) - np.mean(found["before"]),
        "auc": roc_auc_score(is_new, column(found["new"] + found["known"], "novelty")),
        **{key: column(found[key], "unknown").mean() for key in ("new", "known", "taught")},
    }


def new_exercise(takes, folds):
    rows = []
    for exercise in sorted({take.label for take in takes}):
        rows.append(one_exercise(takes, folds, exercise))
        print(exercise, *(f"{key} {value:.3f}" for key, value in rows[-1].items()), flush=True)
    return all(
        [
            report("New exercise, taught: recall", column(rows, "recall"), 85),
            report("New exercise, taught: change for the others", column(rows, "change"), -3),
            report("New exercise, untaught: AUC", column(rows, "auc"), 83),
            report("New exercise, untaught: flagged unknown", column(rows, "new")),
            report("The other exercises: flagged unknown", column(rows, "known")),
            report("New exercise, taught: flagged unknown", column(rows, "taught")),
        ]
    )


def column(rows, key):
    return np.array([row[key] for row in rows])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="holds recordings/")
    parser.add_argument("--folds", type=int, default=10, help="fewer hold out several people")
    options = parser.parse_args()
    folder = options.data / "recordings" / "shoulder-watch"
    takes = load_dataset([folder], channels=SETTINGS.channels).recordings
    return all([new_person(takes, options.folds), new_exercise(takes, options.folds)])


if __name__ == "__main__":
    sys.exit(not main())
