"""What models answered for labelled windows, and the scores that follow."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from edge.arrays import Bools, Floats, Ints
from edge.model.learner import Snapshot
from edge.recordings import Recording
from export.fitting.corpus import Corpus, owners
from export.fitting.fitting import finite

NO_SCORE = -1e3  # for a class that a model lacks


@dataclass(frozen=True, eq=False)
class Answers:
    """The scores of windows that do not overlap, beside their true labels."""

    classes: tuple[str, ...]
    recordings: Sequence[Recording]
    owners: Ints  # for each window, its recording
    scores: Floats  # (windows, classes)

    @classmethod
    def of(cls, model: Snapshot, corpus: Corpus) -> "Answers":
        """Ask a model about a corpus, whose classes include the model's."""
        windows = corpus.windows()
        scores = np.full((len(windows), len(corpus.classes)), NO_SCORE)
        rows = [finite(model.graph.hidden(cut.inputs)) @ model.beta for cut in corpus.cuts(windows)]
        if rows:
            scores[:, [corpus.classes.index(label) for label in model.classes]] = np.vstack(rows)
        return cls(corpus.classes, corpus.recordings, owners(windows), scores)

    def __len__(self) -> int:
        return len(self.owners)

    def __add__(self, other: "Answers") -> "Answers":
        return Answers(
            self.classes,
            [*self.recordings, *other.recordings],
            np.append(self.owners, other.owners + len(self.recordings)),
            np.vstack([self.scores, other.scores]),
        )

    @cached_property
    def known(self) -> Bools:
        """For each class, whether any of the models had it."""
        return np.asarray((self.scores > NO_SCORE).any(axis=0))

    @cached_property
    def truth(self) -> Ints:
        """For each window, its class."""
        labels = [self.classes.index(str(one.label)) for one in self.recordings]
        return np.array(labels, dtype=np.intp)[self.owners]

    @cached_property
    def given(self) -> Ints:
        """For each window, the answer."""
        return np.asarray(self.scores.argmax(axis=1))

    @property
    def accuracy(self) -> float:
        """The share of the windows that were right."""
        return float(np.mean(self.given == self.truth))

    @property
    def balanced_accuracy(self) -> float:
        """The mean of the classes' recalls."""
        return float(np.mean(list(self.recall.values())))

    @cached_property
    def confusion(self) -> Ints:
        """Windows by their true class (rows) and the answer (columns)."""
        counts = np.zeros((len(self.classes), len(self.classes)), dtype=np.intp)
        np.add.at(counts, (self.truth, self.given), 1)
        return counts

    @property
    def recall(self) -> dict[str, float]:
        """For each class that has windows, the share of them that were right."""
        return self._shares(self.confusion.sum(axis=1))

    @property
    def precision(self) -> dict[str, float]:
        """For each class that was ever the answer, the share of those that were right."""
        return self._shares(self.confusion.sum(axis=0))

    @cached_property
    def groups(self) -> dict[str, Bools]:
        """For each group, by name, whether each of its windows was right."""
        names = np.array([str(one.group) for one in self.recordings])[self.owners]
        order, right = np.argsort(names, kind="stable"), self.given == self.truth
        unique, starts = np.unique(names[order], return_index=True)
        return dict(zip(unique.tolist(), np.split(right[order], starts[1:]), strict=True))

    @cached_property
    def groups_per_class(self) -> Ints:
        """For each class, the groups that it was scored in."""
        labels = [label for label, _ in {(one.label, one.group) for one in self.recordings}]
        return np.array([labels.count(label) for label in self.classes], dtype=np.intp)

    def _shares(self, totals: Ints) -> dict[str, float]:
        rows = zip(self.classes, self.confusion.diagonal().tolist(), totals.tolist(), strict=True)
        return {label: right / total for label, right, total in rows if total}
