"""The public data sets, cut and divided as ``fieldelm evaluate`` does it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from benchmarks.compare.changes import mounted_anyhow
from edge.recordings import Recording
from export.datasets import Dataset, load_dataset
from export.datasets.arrays import dataset_of
from export.fitting.corpus import Corpus
from export.fitting.settings import Settings
from export.methods.base import Examples
from export.methods.folds import assign_folds
from export.scoring.folds import FOLDS
from export.training.job import prepare

ANYHOW, ROOMS, PLACES, RIG = ", mounted anyhow", ", by room", ", places", "adi-motor-rig"
WATCH, TAKE = Settings(window=2, channels=("ax", "ay", "az")), Settings(window="take")
UNSEEN = {  # never tuned on
    "hapt-activities": Settings(window=2.56),
    "smartwatch-gestures": TAKE,
    RIG: Settings(window=0.1),
}
SETS = UNSEEN | {
    "borealtc": Settings(window=2),
    "shoulder-watch": WATCH,
    f"shoulder-watch{ANYHOW}": WATCH,
    "shoulder-watch, half a second": replace(WATCH, window=0.5),
    "cow-collar": Settings(window=10),
    "cwru-bearings": Settings(window=0.1),
    "femto-run-to-failure": TAKE,
    "utd-depth-accel-paired": TAKE,
    "amg8833-hand-signs": TAKE,
    "mlx90640-hand-signs": TAKE,
    "mlx90640-actions": TAKE,
    "nagoya-actions-16x16": TAKE,
    f"nagoya-actions-16x16{ROOMS}": TAKE,
    f"nagoya-actions-16x16{PLACES}": TAKE,
}
TIMED = ("borealtc", "shoulder-watch", "mlx90640-hand-signs", "nagoya-actions-16x16")


@dataclass(frozen=True, eq=False)
class Task:
    """Some or all of a data set's recordings."""

    settings: Settings
    corpus: Corpus

    @classmethod
    def load(cls, data: Path, name: str) -> "Task":
        settings, folder = SETS[name], data / "recordings" / name.partition(",")[0]
        dataset = _rig(data) if name == RIG else load_dataset([folder], channels=settings.channels)
        if name.endswith(PLACES):
            still = (x for x in dataset.recordings if x.label in ("sit", "stand", "lie"))
            dataset = Dataset([replace(x, label=_quarter(x)) for x in still], [], [])
        corpus = prepare(dataset, settings).corpus
        recordings = corpus.recordings
        if name.endswith(ANYHOW):
            recordings = list(map(mounted_anyhow, recordings, corpus.groups))
        if name.endswith(ROOMS):
            recordings = [replace(x, group=re.search(r"-(p\d+)-", x.name)[1]) for x in recordings]
        corpus = Corpus.of(recordings, corpus.contract, corpus.classes)
        return cls(settings, corpus)

    @property
    def dataset(self) -> Dataset:
        return Dataset(list(self.corpus.recordings), [], [])

    @property
    def sensors(self) -> set[str]:
        return {spec.name for spec in self.corpus.contract.sensors}

    @property
    def has_axes(self) -> bool:
        return all(
            x.shape or x.channels == ("ax", "ay", "az") for x in self.corpus.contract.sensors
        )

    @cached_property
    def windows(self) -> Examples:
        """Without overlap, as they are scored."""
        return self.corpus.examples(self.corpus.windows())

    @cached_property
    def overlapping_windows(self) -> Examples:
        """As fieldelm cuts them for training."""
        return self.corpus.examples(self.corpus.windows(self.corpus.training_hop_s()))

    def folds(self) -> Iterator[tuple["Task", "Task"]]:
        """Each fold's training and test recordings."""
        fold_of = assign_folds(self.corpus.labels, self.corpus.groups, FOLDS).folds
        for fold in np.unique(fold_of):
            yield self.part(fold_of != fold), self.part(fold_of == fold)

    def part(self, chosen: np.ndarray) -> "Task":
        return replace(self, corpus=self.corpus.subset(np.flatnonzero(chosen)))


def _rig(data: Path) -> Dataset:
    """Thirteen states at five speeds. The groups are the two loads."""
    rig = dict(np.load(data / "machines" / f"{RIG}.npz"))
    takes = np.split(rig["x"] * rig["scale"], rig["start"][1:-1])
    return dataset_of(takes, rig["state"], rig["session"], float(rig["rate"]), None, None)


def _quarter(take: Recording) -> str:
    """The quarter of the frame in which the centre of a Nagoya take's warmth lies."""
    picture = take.signals["thermal"].values.mean(axis=0).reshape(16, 16)
    warmth = np.maximum(picture - np.median(picture) - 0.4, 0)
    row, column = (np.average(index, weights=warmth) for index in np.indices(picture.shape))
    return f"{'bottom' if row > 7.5 else 'top'} {'right' if column > 7.5 else 'left'}"
