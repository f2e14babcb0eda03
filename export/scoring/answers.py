"""What a model answered for labelled windows, and the scores that follow."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from edge.arrays import Bools, Floats, Ints
from edge.model.graph import Graph
from export.fitting.corpus import Corpus, WindowRef, owners
from export.fitting.fitting import finite


@dataclass(frozen=True, eq=False)
class Answers:
    corpus: Corpus  # its classes begin with the model's
    spots: Sequence[WindowRef]
    scores: Floats  # (windows, the model's classes)

    @property
    def classes(self) -> tuple[str, ...]:
        return self.corpus.classes

    @cached_property
    def recordings(self) -> Ints:
        """For each window, its recording."""
        return owners(self.spots)

    @cached_property
    def truth(self) -> Ints:
        return self.corpus.labels[self.recordings]

    @cached_property
    def given(self) -> Ints:
        return np.asarray(self.scores.argmax(axis=1))

    @property
    def right(self) -> Bools:
        return np.asarray(self.given == self.truth)

    @property
    def accuracy(self) -> float:
        return float(self.right.mean())

    @property
    def balanced_accuracy(self) -> float:
        return float(np.mean(list(self.recall.values())))

    @cached_property
    def confusion(self) -> Ints:
        """Windows by their true class (rows) and the answer (columns)."""
        counts = np.zeros((len(self.classes), len(self.classes)), dtype=np.intp)
        np.add.at(counts, (self.truth, self.given), 1)
        return counts

    @property
    def recall(self) -> dict[str, float]:
        """For each class that has windows."""
        return self._shares(self.confusion.sum(axis=1))

    @property
    def precision(self) -> dict[str, float]:
        """For each class that was ever the answer."""
        return self._shares(self.confusion.sum(axis=0))

    @cached_property
    def groups(self) -> dict[str, Bools]:
        """For each group, by name, whether each of its windows was right."""
        names = np.array([str(one.group) for one in self.corpus.recordings])[self.recordings]
        order = np.argsort(names, kind="stable")
        unique, starts = np.unique(names[order], return_index=True)
        return dict(zip(unique.tolist(), np.split(self.right[order], starts[1:]), strict=True))

    def _shares(self, totals: Ints) -> dict[str, float]:
        rows = zip(self.classes, self.confusion.diagonal().tolist(), totals.tolist(), strict=True)
        return {label: right / total for label, right, total in rows if total}


def scores_of(corpus: Corpus, spots: Sequence[WindowRef], graph: Graph, beta: Floats) -> Floats:
    return np.concatenate([finite(graph.hidden(cut.inputs)) @ beta for cut in corpus.cuts(spots)])
