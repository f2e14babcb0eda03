"""What the classifiers share: a frozen feature map, then the readout that the device uses."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from skl2onnx.common.data_types import FloatTensorType, Int64TensorType, StringTensorType
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import check_array, check_random_state
from sklearn.utils.multiclass import check_classification_targets, unique_labels
from sklearn.utils.validation import check_is_fitted, validate_data

from edge.arrays import Floats, Ints
from edge.model.manifest import ViewMixing
from edge.model.readout import STATISTICS_ROWS, Readout, Statistics
from export.estimators.layer import Array, Layer, batches, check_choice, check_positive, check_shape
from export.graphs.builder import Tensor
from export.graphs.converter import Convertible
from firmware_bridge.errors import FieldelmError


@dataclass(frozen=True, eq=False)
class LabelledRows:
    """Labelled, weighted rows, as the classifiers learn from them."""

    rows: Array
    labels: Ints  # columns of beta
    weights: Floats
    classes: int

    @property
    def targets(self) -> Floats:
        """The labels as rows of 0 and 1."""
        return np.eye(self.classes)[self.labels]

    def distinct(self) -> "LabelledRows":
        """Each row that has any weight, once, in a fixed order.

        A fit on these depends neither on the rows' order, nor on whether a row is given twice
        or with a weight of 2.
        """
        if not self.weights.any():
            raise FieldelmError("Every sample_weight is zero. Give some rows a weight.")
        labels = self.labels.astype(self.rows.dtype)
        table = np.ascontiguousarray(np.column_stack([self.rows.reshape(len(labels), -1), labels]))
        keys = table.view(f"V{table[0].nbytes}").ravel()
        _, firsts, copies = np.unique(keys, return_index=True, return_inverse=True)
        totals = np.bincount(copies, self.weights).astype(np.float64)
        kept = firsts[totals > 0]
        return LabelledRows(self.rows[kept], self.labels[kept], totals[totals > 0], self.classes)


def checked_weights(sample_weight: ArrayLike | None, count: int) -> Floats:
    """Give one weight for each row, or refuse what was given."""
    if sample_weight is None:
        return np.ones(count)
    given = np.full(count, sample_weight) if np.isscalar(sample_weight) else sample_weight
    weights: Floats = check_array(given, ensure_2d=False, dtype=float, input_name="sample_weight")
    if weights.shape != (count,) or (weights < 0).any():
        raise FieldelmError(f"sample_weight must be {count} numbers, none of them negative.")
    return weights


MOST_UNKNOWNS = 20_000  # the matrix of a solve this large takes 3.2 GB


@dataclass(frozen=True, eq=False)
class DualSolution:
    """H' (H H' + I/C)^-1 T, for fewer rows than hidden units: it needs no units x units matrix."""

    beta: Floats
    hidden: LabelledRows
    ridge: float

    @classmethod
    def solve(cls, features: Layer, samples: LabelledRows, ridge: float) -> "DualSolution":
        """Solve for beta."""
        hidden = replace(samples, rows=features.transform(samples.rows))
        roots = np.sqrt(samples.weights)[:, None]
        rows = hidden.rows * roots
        system = Statistics(rows @ rows.T + ridge * np.eye(len(rows)), samples.targets * roots)
        return cls(rows.T @ Readout(system).beta, hidden, ridge)

    def online(self) -> Readout:
        """Give the same solution in the form that can go on learning."""
        statistics = Statistics.empty(len(self.beta), self.hidden.classes, self.ridge)
        statistics.add(self.hidden.rows, self.hidden.labels, self.hidden.weights)
        return Readout(statistics)


class ReadoutClassifier(Convertible, ClassifierMixin, BaseEstimator):
    """``scores = hidden @ beta_``, where beta is the weighted ridge fit to 0/1 targets.

    ``fit``, or the first ``partial_fit``, fits the feature map. Later chunks change only beta,
    and leave it equal to a batch fit on the hidden rows of all the chunks.

    Attributes
    ----------
    classes_ : the sorted labels.
    features_ : the fitted map from examples to hidden rows.
    beta_ : (hidden, classes).
    """

    C: float
    random_state: Any
    solver = "auto"
    mixing_: ViewMixing | None = None
    _readout: Readout | DualSolution
    _float_types: ClassVar[list[type]] = [np.float64]
    _onnx_output_names = ("label", "scores")

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Start afresh."""
        return self._start(X, y, None, sample_weight)

    def partial_fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        classes: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Learn one more chunk by OS-ELM. To add a class, at any call, name it in ``classes``."""
        if not self.__sklearn_is_fitted__():
            return self._start(X, y, classes, sample_weight)
        rows, labels = self._checked_data(X, y, reset=False)
        known = self.classes_ if classes is None else unique_labels(self.classes_, classes)
        columns = np.concatenate([self._columns, np.setdiff1d(known, self._columns)])
        samples = _samples(rows, labels, columns, sample_weight)
        hidden = self.features_.transform(samples.rows)
        readout = self._readout if isinstance(self._readout, Readout) else self._readout.online()
        for _ in range(len(columns) - len(self._columns)):
            readout.add_class()
        self._adopt(readout, columns)
        readout.update(hidden, samples.labels, samples.weights)
        return self

    @property
    def beta_(self) -> Floats:
        """The readout, (hidden, classes)."""
        return self._readout.beta[:, np.argsort(self._columns)]

    def hidden(self, X: ArrayLike) -> Array:
        """The features that the readout sees, (n, hidden)."""
        rows = self._checked_rows(X)
        return self.features_.transform(rows)

    def scores(self, X: ArrayLike) -> Floats:
        """(n, classes), as in the exported graph. They are not probabilities."""
        rows, beta = self._checked_rows(X), self.beta_
        chunks = batches(len(rows), len(beta))
        return np.vstack([self.features_.transform(rows[chunk]) @ beta for chunk in chunks])

    def decision_function(self, X: ArrayLike) -> Floats:
        """The scores; for two classes, the second less the first."""
        scores = self.scores(X)
        return scores[:, 1] - scores[:, 0] if scores.shape[1] == 2 else scores

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        """Give the top class of each example."""
        best = self.scores(X).argmax(axis=1)
        return np.asarray(self.classes_[best])

    def graph_input(self, X: Array) -> Array:
        """Examples as the exported graph takes them."""
        return X

    def fit_features(self, samples: LabelledRows, random: np.random.RandomState) -> Layer:
        """Fit the map alone, for a caller that has its own readout."""
        raise NotImplementedError

    def _start(
        self, X: ArrayLike, y: ArrayLike, classes: ArrayLike | None, weights: ArrayLike | None
    ) -> Self:
        check_positive(C=self.C)
        check_choice(("auto", "primal", "dual"), solver=self.solver)
        if self.__sklearn_is_fitted__():
            del self._readout  # if this fit fails, the last one must not show through
        rows, labels = self._checked_data(X, y, reset=True)
        columns = unique_labels(labels if classes is None else classes)
        samples = _samples(rows, labels, columns, weights).distinct()
        self.features_ = self.fit_features(samples, check_random_state(self.random_state))
        self._adopt(self._solve(samples), columns)
        return self

    def _solve(self, samples: LabelledRows) -> Readout | DualSolution:
        rows, (units,) = len(samples.rows), self.features_.output_shape_
        dual = self.solver == "dual" or (self.solver == "auto" and rows < units)
        if (rows if dual else units) > MOST_UNKNOWNS:
            raise FieldelmError(
                f"With {rows:,} rows and {units:,} hidden units, the readout would solve for over "
                f"{MOST_UNKNOWNS:,} unknowns, which takes too much memory. Use fewer units."
            )
        if dual:
            return DualSolution.solve(self.features_, samples, 1 / self.C)
        return solve_primal(self.features_, samples, 1 / self.C, self.mixing_)

    def _adopt(self, readout: Readout | DualSolution, columns: NDArray[Any]) -> None:
        self._readout, self._columns = readout, columns  # the classes, in order of arrival
        self.classes_ = np.sort(columns)

    def _checked_data(self, X: ArrayLike, y: ArrayLike, reset: bool) -> tuple[Array, NDArray[Any]]:
        rows, labels = validate_data(self, X, y, reset, dtype=self._float_types, allow_nd=True)
        check_classification_targets(labels)
        if reset:
            self.input_shape_ = rows.shape[1:]
        return self.graph_input(check_shape(self, rows)), labels

    def _checked_rows(self, X: ArrayLike) -> Array:
        check_is_fitted(self)
        rows = validate_data(self, X, reset=False, dtype=self._float_types, allow_nd=True)
        return self.graph_input(check_shape(self, rows))

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_readout")

    def _onnx_output_types(self, inputs: Sequence[Any]) -> list[Any]:
        label_type = StringTensorType if self.classes_.dtype.kind in "OU" else Int64TensorType
        return [label_type([None]), FloatTensorType([None, len(self.classes_)])]

    def _write_outputs(self, inputs: Sequence[Tensor]) -> list[Tensor]:
        scores = self.features_.forward(*inputs) @ self.beta_
        labels = self.classes_.astype(object if self.classes_.dtype.kind in "OU" else np.int64)
        best = scores.op("ArgMax", axis=1, keepdims=0)
        return [scores.constant(labels).op("Gather", best), scores]


def _samples(
    rows: Array, labels: NDArray[Any], columns: NDArray[Any], weights: ArrayLike | None
) -> LabelledRows:
    numbers = {label: column for column, label in enumerate(columns.tolist())}
    if unknown := [label for label in np.unique(labels).tolist() if label not in numbers]:
        raise FieldelmError(
            f"The labels {unknown} are not among the classes {sorted(numbers)}. "
            "To add a class, name it in classes=."
        )
    indices = np.array([numbers[label] for label in labels.tolist()], np.intp)
    return LabelledRows(rows, indices, checked_weights(weights, len(rows)), len(columns))


def solve_primal(
    features: Layer, samples: LabelledRows, ridge: float, mixing: ViewMixing | None
) -> Readout:
    """(H'WH + I/C)^-1 H'WT, holding only a chunk of H at a time."""
    statistics = Statistics.empty(features.output_shape_[0], samples.classes, ridge, mixing)
    for start in range(0, len(samples.rows), STATISTICS_ROWS):
        chunk = slice(start, start + STATISTICS_ROWS)
        hidden = features.transform(samples.rows[chunk])
        statistics.add(hidden, samples.labels[chunk], samples.weights[chunk])
    return Readout(statistics)
