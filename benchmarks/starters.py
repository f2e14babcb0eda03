"""Teaching from a starter model, beside training on the host with the same samples.

Each trial teaches the start of every take, or each class's first stills, and is scored on the rest.
For ``unknown``, each class in turn is left untaught.
"""

import sys
from collections import defaultdict
from dataclasses import replace

import numpy as np

from benchmarks.papers.common import data_folder, report
from benchmarks.teaching import part
from edge.api.model import Model
from edge.engine.engine import classify_recording
from edge.model.lesson import Lesson
from edge.starters.joining import starter_for
from export.datasets import Dataset, load_dataset
from export.fitting.settings import Settings
from export.training.trainer import train_model

TAUGHT_S, TAUGHT_STILLS, WINDOW_S, BINS = 10.0, 10, 2.0, 10


def shoulder_trials(data):
    """Two people at a time."""
    takes = load_dataset([data / "shoulder-watch"]).recordings
    people = sorted({take.group for take in takes})
    for pair in zip(people[::2], people[1::2], strict=True):
        own = [take for take in takes if take.group in pair]
        yield (
            [replace(take, signals=part(take, 0, TAUGHT_S)) for take in own],
            [replace(take, signals=part(take, TAUGHT_S)) for take in own],
        )


def hand_sign_trials(data):
    """One session at a time."""
    sessions = defaultdict(lambda: defaultdict(list))
    for still in load_dataset([data / "amg8833-hand-signs"]).recordings:
        sessions[still.group][still.label].append(still)
    for session in sessions.values():
        yield (
            [still for own in session.values() for still in own[:TAUGHT_STILLS]],
            [still for own in session.values() for still in own[TAUGHT_STILLS:]],
        )


def windows(model, takes):
    """Each window's answer, with its true label."""
    snapshot = model.learner.snapshot()
    lines = ((take, x) for take in takes for x in classify_recording(snapshot, take.signals))
    return [(take.label, line) for take, line in lines if line.type == "window"]


def taught(starter, takes):
    return Model(starter.with_lessons([Lesson.of(take.label, take.signals) for take in takes]))


def compare(name, trials, window_s=None, target=None):
    ours, hosts, untaught = [], [], []
    for lessons, rest in trials:
        starter = starter_for(lessons[0].signals)
        ours += windows(taught(starter, lessons), rest)
        host = train_model(Dataset(lessons, [], []), Settings(window=window_s), score=False).model
        hosts += windows(host, rest)
        for label in sorted({take.label for take in lessons}):
            model = taught(starter, [take for take in lessons if take.label != label])
            untaught += windows(model, [take for take in rest if take.label == label])
    right = np.array([label == line.label for label, line in ours])
    on_host = np.mean([label == line.label for label, line in hosts])
    known = np.array([not line.unknown for _, line in ours])
    confidence = np.array([line.confidence for _, line in ours])[known]
    error = np.bincount(
        (confidence * BINS).astype(int).clip(max=BINS - 1), confidence - right[known]
    )
    print(name)
    met = report("  From a starter", right.mean(), target)
    report("  Trained on the host", on_host)
    met &= report("  Difference", right.mean() - on_host, -2)
    report("  Taught classes flagged unknown", 1 - known.mean())
    report("  An untaught class flagged unknown", np.mean([line.unknown for _, line in untaught]))
    report("  Not flagged: mean confidence", confidence.mean())
    report("  Not flagged: accuracy", right[known].mean())
    report("  Not flagged: expected calibration error", np.abs(error).sum() / known.sum())
    return met


def main():
    data = data_folder(__doc__) / "recordings"
    return all(
        [
            compare("shoulder-watch", shoulder_trials(data), WINDOW_S, 90),
            compare("amg8833-hand-signs", hand_sign_trials(data), target=90),
        ]
    )


if __name__ == "__main__":
    sys.exit(not main())
