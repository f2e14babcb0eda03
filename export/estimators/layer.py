"""What the estimators share: checks of their parameters, and transforming in bounded batches."""

import math
from collections.abc import Collection, Iterator, Sequence
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from skl2onnx.common.data_types import FloatTensorType
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import check_scalar
from sklearn.utils.validation import check_is_fitted, validate_data

from export.graphs.builder import Tensor
from export.graphs.converter import Convertible
from firmware_bridge.errors import FieldelmError

Array = NDArray[np.floating[Any]]
Values = Any  # an Array, or a Tensor of a graph that is being written

FLOAT_TYPES: list[type] = [np.float64, np.float32]
BATCH_VALUES = 8_000_000


def batches(count: int, values_per_row: int) -> Iterator[slice]:
    """Slices of ``count`` rows, each small enough to work on at once."""
    size = max(1, BATCH_VALUES // max(1, values_per_row))
    return (slice(start, start + size) for start in range(0, count, size))


def new_seed(random: np.random.RandomState) -> int:
    """Draw a seed for another generator."""
    return int(random.randint(2**31 - 1))


def sample_rows(X: Array, count: int, random: np.random.RandomState) -> Array:
    """At most ``count`` of the rows, drawn without replacement."""
    return X if len(X) <= count else X[random.permutation(len(X))[:count]]


def check_shape(estimator: Any, rows: Array) -> Array:
    """Refuse rows of another shape: scikit-learn checks only the second axis."""
    if rows.shape[1:] != estimator.input_shape_:
        raise FieldelmError(
            f"Each example is shaped {rows.shape[1:]}, but {type(estimator).__name__} was fitted "
            f"on examples shaped {estimator.input_shape_}. Reshape X to match."
        )
    return rows


class Layer(Convertible, ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """A transformer that exports to ONNX. It keeps float32 input in float32.

    A subclass defines ``forward``, which takes an array or a Tensor alike, and ``_fit``.
    """

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Fit on examples of any one shape. ``y`` is not used."""
        rows = validate_data(self, X, dtype=FLOAT_TYPES, allow_nd=True)
        self.input_shape_: tuple[int, ...] = rows.shape[1:]
        self._fit(rows)
        self.output_shape_ = self.forward(rows[:1]).shape[1:]
        self._n_features_out = math.prod(self.output_shape_)
        return self

    def transform(self, X: ArrayLike) -> Array:
        """Transform examples of the fitted shape."""
        check_is_fitted(self)
        rows = validate_data(self, X, reset=False, dtype=FLOAT_TYPES, allow_nd=True)
        check_shape(self, rows)
        result = np.empty((len(rows), *self.output_shape_), rows.dtype)
        for batch in batches(len(rows), self.working_values()):
            result[batch] = self.forward(rows[batch])
        return result

    def working_values(self) -> int:
        """About how many numbers ``forward`` holds at once for each example."""
        return max(self._n_features_out, self.input_size)

    def _fit(self, X: Array) -> None:
        pass

    def forward(self, X: Values) -> Values:
        """Transform one batch of validated examples."""
        raise NotImplementedError

    @property
    def input_size(self) -> int:
        """The number of values in one example."""
        return math.prod(self.input_shape_)

    def _onnx_output_types(self, inputs: Sequence[Any]) -> list[Any]:
        return [FloatTensorType([None, *self.output_shape_])]

    def _write_outputs(self, inputs: Sequence[Tensor]) -> list[Tensor]:
        return [self.forward(*inputs)]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def check_count(least: int = 1, **values: Any) -> None:
    """Refuse parameters that are not whole numbers from ``least`` up."""
    for name, value in values.items():
        check_scalar(value, name, Integral, min_val=least)


def check_positive(**values: Any) -> None:
    """Refuse parameters that are not finite numbers above 0."""
    for name, value in values.items():
        if not (isinstance(value, Real) and 0 < float(value) < math.inf):
            raise FieldelmError(f"{name} must be a number above 0, not {value!r}.")


def check_between(least: float, most: float, **values: Any) -> None:
    """Refuse parameters outside a range."""
    for name, value in values.items():
        if not (isinstance(value, Real) and least <= float(value) <= most):
            raise FieldelmError(f"{name} must be a number from {least} to {most}, not {value!r}.")


def check_choice(choices: Collection[str], **values: Any) -> None:
    """Refuse parameters that are none of the choices."""
    for name, value in values.items():
        if value not in choices:
            raise FieldelmError(f"{name} must be one of {', '.join(choices)}, not {value!r}.")
