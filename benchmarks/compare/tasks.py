"""The public data sets, cut and divided as ``fieldelm evaluate`` does it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from benchmarks.compare.changes import mounted_anyhow
from export.datasets import Dataset, load_dataset
from export.methods.base import Examples
from export.training.corpus import Corpus
from export.training.job import prepare
from export.training.settings import Settings

FOLDS = 5
ANYHOW = ", mounted anyhow"
WATCH = Settings(window=2, channels=("ax", "ay", "az"))
SETS = {
    "borealtc": Settings(window=2),
    "shoulder-watch": WATCH,
    "mlx90640-hand-signs": Settings(window="take"),
    "nagoya-actions-16x16": Settings(window="take"),
    "utd-depth-accel-paired": Settings(window="take"),
    f"shoulder-watch{ANYHOW}": WATCH,
}


@dataclass(frozen=True, eq=False)
class Task:
    """Some or all of a data set's recordings."""

    settings: Settings
    corpus: Corpus

    @classmethod
    def load(cls, data: Path, name: str) -> "Task":
        settings, folder = SETS[name], data / "recordings" / name.removesuffix(ANYHOW)
        corpus = prepare(load_dataset([folder], channels=settings.channels), settings).corpus
        if name.endswith(ANYHOW):
            recordings = list(map(mounted_anyhow, corpus.recordings, corpus.groups))
            corpus = Corpus.of(recordings, corpus.contract, corpus.classes)
        return cls(settings, corpus)

    @property
    def dataset(self) -> Dataset:
        return Dataset(list(self.corpus.recordings), [], [])

    @property
    def sensors(self) -> set[str]:
        return {spec.name for spec in self.corpus.contract.sensors}

    @cached_property
    def windows(self) -> Examples:
        """Without overlap, as they are scored."""
        return self.corpus.examples(self.corpus.spots())

    @cached_property
    def overlapping_windows(self) -> Examples:
        """As fieldelm cuts them for training."""
        return self.corpus.examples(self.corpus.spots(self.corpus.training_hop_s()))

    def folds(self) -> Iterator[tuple["Task", "Task"]]:
        """Each fold's training and test recordings."""
        fold_of = self.corpus.groups % FOLDS
        for fold in np.unique(fold_of):
            yield self.part(fold_of != fold), self.part(fold_of == fold)

    def part(self, chosen: np.ndarray) -> "Task":
        return replace(self, corpus=self.corpus.subset(np.flatnonzero(chosen)))
