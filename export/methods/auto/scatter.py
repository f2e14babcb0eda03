"""What the projection needs to know of the training features, gathered a chunk at a time."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from edge.arrays import Floats, Floats32, Ints
from edge.progress import Progress
from export.estimators.layer import sample_rows
from export.methods.auto.sensors import SensorFeatures
from export.methods.base import Examples
from export.methods.ridge import inner_folds

CHUNK = 256
KEPT_ROWS = 2000
# Features are logarithms, correlations and standard scores, so less spread than this is noise.
LEAST_SPREAD = 0.02


@dataclass(eq=False)
class Fold:
    """Sums over the standardised rows Z of some groups, and their centred targets T."""

    index: int
    gram: Floats  # Z'Z
    moments: Floats  # Z'T
    rows: Floats32  # a bounded sample of Z, to score candidates on
    labels: Ints


@dataclass(frozen=True, eq=False)
class Scatter:
    centre: Floats32
    spread: Floats32
    folds: list[Fold]

    @classmethod
    def gather(
        cls,
        features: SensorFeatures,
        examples: Examples,
        random: np.random.RandomState,
        progress: Progress,
    ) -> Self:
        """Each window counts half as it is, and half as a changed set-up would give it."""
        everything = np.arange(len(examples))
        sample = features.transform(examples.subset(sample_rows(everything, CHUNK, random)).inputs)
        centre, spread = sample.mean(axis=0), sample.std(axis=0) + LEAST_SPREAD
        one_hot = np.eye(len(examples.classes), dtype=np.float32)
        targets = one_hot - np.bincount(examples.labels, minlength=len(one_hot)) / len(examples)
        fold_of, folds, done = inner_folds(examples.labels, examples.groups), [], 0
        for index in np.unique(fold_of):
            members = random.permutation(np.flatnonzero(fold_of == index))
            room = -(-len(members) * KEPT_ROWS // len(examples))
            gram, moments = np.zeros((len(centre),) * 2), np.zeros((len(centre), len(one_hot)))
            kept = []
            for first in range(0, len(members), CHUNK):
                progress("Measuring features", done, len(examples))
                chunk = examples.subset(members[first : first + CHUNK])
                both = (chunk.inputs, features.varied(chunk.inputs, random))
                plain, varied = ((features.transform(x) - centre) / spread for x in both)
                gram += (plain.T @ plain + varied.T @ varied) / 2
                moments += (plain + varied).T @ targets[chunk.labels] / 2
                kept += [plain] if first < room else []
                done += len(chunk)
            rows = np.concatenate(kept)
            folds.append(
                Fold(int(index), gram, moments, rows, examples.labels[members[: len(rows)]])
            )
        return cls(centre, spread, folds)

    @property
    def gram(self) -> Floats:
        return np.sum([fold.gram for fold in self.folds], axis=0)

    @property
    def moments(self) -> Floats:
        return np.sum([fold.moments for fold in self.folds], axis=0)

    @property
    def rows(self) -> Floats32:
        return np.concatenate([fold.rows for fold in self.folds])
