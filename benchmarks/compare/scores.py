"""Accuracy on held-out groups, and how much of it is chance."""

import json
from collections import defaultdict
from pathlib import Path

import numpy as np

from benchmarks.compare.changes import AS_RECORDED, variants
from benchmarks.compare.entrants import Entrant, names
from benchmarks.compare.tasks import Task
from export.fitting.corpus import owners

DRAWS = 2000
Counts = dict[str, list[int]]  # for each recording: its "windows", and those right by set-up


def cross_validate(entrant: Entrant, task: Task, seed: int, file: Path) -> Counts:
    """Count what is right, on the test windows as recorded and under each change of set-up."""
    counts: Counts = defaultdict(list)
    for training, test in task.folds():
        if entrant.quick:
            predict = entrant.quick(training, seed)
        else:
            entrant.form.save(entrant.train(training, seed), file)
            predict = entrant.form.runner(file).predict
        truth, recording = names(test.windows), owners(test.corpus.windows())
        counts["windows"] += np.bincount(recording).tolist()
        for change, windows in variants(test.windows.inputs, task.has_axes).items():
            counts[change] += np.bincount(recording, predict(windows) == truth).tolist()
    return counts


def kept_counts(entrant: Entrant, task: Task, seed: int, folder: Path, reuse: str) -> Counts:
    """Scores take long, so they are kept. A peer's do not depend on fieldelm's code."""
    kept = folder / f"{entrant.name}, seed {seed}.json"
    is_current = reuse == "all" or (reuse == "peers" and not entrant.is_ours)
    if not (is_current and kept.exists()):
        kept.write_text(json.dumps(cross_validate(entrant, task, seed, folder / "fold")))
    return json.loads(kept.read_text())


def summary(seeds: list[Counts]) -> dict[str, object]:
    """The mean per cent right, each seed's, and a 95% interval.

    The interval redraws whole recordings, as the windows of one are right or wrong together.
    """
    windows = np.array(seeds[0]["windows"])
    right = {key: np.array([one[key] for one in seeds]) for key in seeds[0] if key != "windows"}
    draws = np.random.default_rng(0).integers(len(windows), size=(DRAWS, len(windows)))
    redrawn = 100 * right[AS_RECORDED].mean(axis=0)[draws].sum(1) / windows[draws].sum(1)
    return {
        "accuracy": {
            key: 100 * own.mean(axis=0).sum() / windows.sum() for key, own in right.items()
        },
        "seeds": (100 * right[AS_RECORDED].sum(axis=1) / windows.sum()).tolist(),
        "interval": np.percentile(redrawn, [2.5, 97.5]).tolist(),
    }
