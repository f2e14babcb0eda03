"""Scalers whose graphs subtract and divide exactly as they do."""

import numpy as np

from export.estimators.layer import Array, Layer, Values
from export.graphs.builder import concatenate

# A column that varies by less than this share of its size is constant but for float32 rounding.
_ROUNDING = 1e-6
_LEAST_SCALE = 1e-30  # dividing by less could overflow a float32


class Scaler(Layer):
    """Flattens each example, subtracts ``offset_`` and divides by ``scale_``."""

    def _fit(self, X: Array) -> None:
        offset, scale = self._measure(X.reshape(len(X), -1))
        self.offset_, self.scale_ = offset.astype(X.dtype), scale.astype(X.dtype)

    def _measure(self, rows: Array) -> tuple[Array, Array]:
        raise NotImplementedError

    def forward(self, X: Values) -> Values:
        """Subtract and divide."""
        return (X.reshape(-1, self.input_size) - self.offset_) / self.scale_


class Standardizer(Scaler):
    """Gives each column zero mean and unit variance."""

    def _measure(self, rows: Array) -> tuple[Array, Array]:
        mean = rows.mean(axis=0, dtype=np.float64)
        return mean, usable_scale(rows.std(axis=0, dtype=np.float64), mean)


class UnitEnergy(Scaler):
    """Centres the columns, and divides them all by one number for a mean squared norm of 1."""

    def _measure(self, rows: Array) -> tuple[Array, Array]:
        mean = rows.mean(axis=0, dtype=np.float64)
        spread = np.sqrt(rows.var(axis=0).sum(dtype=np.float64))
        return mean, usable_scale(spread, np.linalg.norm(mean))


class UnitSpread(UnitEnergy):
    """Divides as ``UnitEnergy`` does, but does not centre: pooling would lose the signs."""

    def _measure(self, rows: Array) -> tuple[Array, Array]:
        return np.zeros(()), super()._measure(rows)[1]


class UnitRange(Scaler):
    """Maps each column's training range to [0, 1], and clips what falls outside."""

    def _measure(self, rows: Array) -> tuple[Array, Array]:
        lowest = rows.min(axis=0)
        return lowest, usable_scale(rows.max(axis=0) - lowest, lowest)

    def forward(self, X: Values) -> Values:
        """Scale and clip."""
        return np.minimum(np.maximum(super().forward(X), 0), 1)


class WithConstant(Layer):
    """Appends a column of ones, which gives the readout an intercept."""

    def forward(self, X: Values) -> Values:
        """Append the column."""
        return concatenate([X, X[:, :1] * 0 + 1])


def usable_scale(spread: Values, size: Values) -> Array:
    """``spread``, or 1 where it is only the rounding error of numbers of this ``size``."""
    least = np.maximum(_ROUNDING * np.abs(size), _LEAST_SCALE)
    return np.where(spread > least, spread, np.ones_like(spread))
