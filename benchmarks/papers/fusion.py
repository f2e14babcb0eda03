"""MM-MSLRF-OSELM on paired depth frames and wrist motion, in four folds by person."""

import sys

import numpy as np
from sklearn.base import clone
from sklearn.model_selection import GroupKFold, cross_val_score

from benchmarks.papers.common import data_folder, load_job, report
from fieldelm import MSLRFClassifier

KINDS = {"accel": "motion", "thermal": "frames"}  # the frames are depth, under this sensor name
SETUPS = {
    "depth frames alone": (["thermal"], "concatenate"),
    "motion alone": (["accel"], "concatenate"),
    "concatenated": (["accel", "thermal"], "concatenate"),
    "hybrid network": (["accel", "thermal"], "hybrid"),
}
CHUNK_SIZES = (1, 16, 84)
FIRST_CHUNK = 56  # fits the scalers, so it must be the same for all
TOLERANCE = 1e-6


def model_and_rows(examples, sensors, fusion):
    windows = [examples.inputs[name] for name in sensors]
    modalities = [(KINDS[name], examples.inputs[name].shape[1:]) for name in sensors]
    rows = np.hstack([array.reshape(len(array), -1) for array in windows])
    return MSLRFClassifier(modalities=modalities, fusion=fusion, C=10), rows


def four_folds(model, rows, examples):
    return [
        cross_val_score(
            model.set_params(random_state=seed),
            rows,
            examples.labels,
            groups=examples.groups,
            cv=GroupKFold(4),
        ).mean()
        for seed in range(3)
    ]


def chunked_error(model, rows, labels, size):
    """How far beta ends from a batch solve on the same hidden rows, relative to its norm."""
    model = clone(model).partial_fit(rows[:FIRST_CHUNK], labels[:FIRST_CHUNK], np.unique(labels))
    for start in range(FIRST_CHUNK, len(rows), size):
        model.partial_fit(rows[start : start + size], labels[start : start + size])
    hidden, targets = model.hidden(rows), labels[:, None] == model.classes_
    batch = hidden.T @ np.linalg.solve(hidden @ hidden.T + np.eye(len(rows)) / model.C, targets)
    return np.linalg.norm(model.beta_ - batch) / np.linalg.norm(batch)


def main():
    corpus = load_job(data_folder(__doc__), "utd-depth-accel-paired", "mslrf", "take").corpus
    examples = corpus.examples(corpus.windows())
    for title, setup in SETUPS.items():
        report(f"Paired set, {title}", four_folds(*model_and_rows(examples, *setup), examples))
    model, rows = model_and_rows(examples, *SETUPS["hybrid network"])
    order = np.argsort(examples.groups, kind="stable")
    data = rows[order].astype(float), examples.labels[order]
    errors = [chunked_error(model.set_params(random_state=0), *data, size) for size in CHUNK_SIZES]
    for size, error in zip(CHUNK_SIZES, errors, strict=True):
        print(f"Chunks of {size}: beta is {error:.1e} from the batch solution")
    return max(errors) <= TOLERANCE


if __name__ == "__main__":
    sys.exit(not main())
