"""``--method flame`` on four infrared clips, each left out in turn, with its default settings."""

import sys

import numpy as np
from sklearn.metrics import balanced_accuracy_score
from sklearn.model_selection import LeaveOneGroupOut

from benchmarks.papers.common import data_folder, load_job, report
from edge.progress import silent
from export.fitting.fitting import fit
from export.methods.registry import get_method

SEEDS = range(5)


def held_out_accuracy(method, examples, seed):
    predicted = np.empty_like(examples.labels)
    for train, test in LeaveOneGroupOut().split(examples.labels, groups=examples.groups):
        result = fit(method, examples.subset(train), seed, silent)
        scores = result.graph.hidden(examples.subset(test).inputs) @ result.beta
        predicted[test] = scores.argmax(axis=1)
    return balanced_accuracy_score(examples.labels, predicted)


def main():
    corpus = load_job(data_folder(__doc__), "flir-flame-80x60", "flame").corpus
    examples = corpus.examples(corpus.windows(corpus.contract.window.hop_s))
    print(
        "Windows:", dict(zip(examples.classes, np.bincount(examples.labels).tolist(), strict=True))
    )
    results = []
    for variant, title, target in (("ii", "II-RVFL", 90), ("i", "I-RVFL, refitted", None)):
        method = get_method("flame", {"variant": variant})
        scores = [held_out_accuracy(method, examples, seed) for seed in SEEDS]
        results.append(report(f"Flame clips, {title}, balanced", scores, target))
    return all(results)


if __name__ == "__main__":
    sys.exit(not main())
