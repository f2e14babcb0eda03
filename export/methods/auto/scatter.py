"""What the projection needs to know of the training features, gathered a chunk at a time."""

from dataclasses import dataclass
from functools import reduce
from typing import Self

import numpy as np

from edge.arrays import Floats, Floats32, Ints
from edge.progress import Progress
from export.methods.auto.sensors import SensorFeatures
from export.methods.auto.variation import Scales
from export.methods.base import Examples
from export.methods.folds import inner_folds

CHUNK = 512
VARIED_SHARE = 0.5
KEPT_ROWS = 1500
WILDEST = 100.0  # spreads; one corrupt window must not swamp the sums


@dataclass(eq=False)
class FoldSums:
    """Sums over the standardised rows Z of some groups, and their centred targets T."""

    index: int
    gram: Floats  # Z'Z, as if a share of the rows came from a changed set-up
    moments: Floats  # Z'T
    rows: Floats32  # a bounded sample of Z, to score candidates on
    labels: Ints


@dataclass(frozen=True, eq=False)
class Scatter:
    centre: Floats32
    spread: Floats32
    jitter: Floats
    count: int
    folds: list[FoldSums]

    @classmethod
    def gather(
        cls,
        features: SensorFeatures,
        scales: Scales,
        examples: Examples,
        random: np.random.RandomState,
        progress: Progress,
    ) -> Self:
        scatter = cls(*scales, len(examples), [])
        fold_of, done = inner_folds(examples.labels, examples.groups), 0
        shares = np.bincount(examples.labels, minlength=len(examples.classes)) / len(examples)
        targets = (np.eye(len(shares)) - shares).astype(np.float32)
        for index in np.unique(fold_of).tolist():
            members = random.permutation(np.flatnonzero(fold_of == index))
            room = -(-len(members) * KEPT_ROWS // len(examples))
            gram = VARIED_SHARE * len(members) * scatter.jitter
            moments, kept = np.zeros((len(gram), len(targets))), []
            for first in range(0, len(members), CHUNK):
                progress("Measuring features", done, len(examples))
                chunk = examples.subset(members[first : first + CHUNK])
                rows = (features.transform(chunk.inputs) - scatter.centre) / scatter.spread
                rows = rows.clip(-WILDEST, WILDEST)
                exact = rows.astype(np.float64)  # 32-bit sums of like columns can lose definiteness
                gram += exact.T @ exact
                moments += exact.T @ targets[chunk.labels]
                kept += [rows[: room - first]] if first < room else []
                done += len(chunk)
            labels = examples.labels[members[:room]]
            scatter.folds.append(FoldSums(index, gram, moments, np.concatenate(kept), labels))
        return scatter

    @property
    def gram(self) -> Floats:
        return reduce(np.add, [fold.gram for fold in self.folds])

    @property
    def plain_gram(self) -> Floats:
        return self.gram - VARIED_SHARE * self.count * self.jitter

    @property
    def moments(self) -> Floats:
        return reduce(np.add, [fold.moments for fold in self.folds])

    @property
    def rows(self) -> Floats32:
        return np.concatenate([fold.rows for fold in self.folds])
