"""Accuracy on held-out groups, from each entrant's saved file."""

import json
from pathlib import Path

from benchmarks.compare.entrants import OURS, Entrant, names
from benchmarks.compare.tasks import Task


def cross_validate(entrant: Entrant, task: Task, seed: int, file: Path) -> float:
    right = scored = 0
    for training, test in task.folds():
        entrant.save(entrant.train(training, seed), file)
        right += (entrant.runner(file).predict(test.windows.inputs) == names(test.windows)).sum()
        scored += len(test.windows)
    return float(100 * right / scored)


def accuracy(entrant: Entrant, task: Task, seed: int, file: Path, reuse: bool) -> float:
    """A peer's score takes long and does not depend on fieldelm's code, so it can be reused."""
    kept = file.with_name(f"{file.name}, seed {seed}.json")
    if not (reuse and kept.exists()) or entrant.name.startswith(OURS):
        kept.write_text(json.dumps(cross_validate(entrant, task, seed, file)))
    return float(json.loads(kept.read_text()))
