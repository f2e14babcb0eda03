"""Scalers whose graphs subtract and divide exactly as they do."""

import numpy as np

from export.estimators.layer import Array, Layer
from export.graphs.builder import Tensor

# A column that varies by less than this share of its size is constant but for float32 rounding.
_ROUNDING = 1e-6


class Scaler(Layer):
    """Flattens each example, subtracts ``offset_`` and divides by ``scale_``."""

    offset_: Array
    scale_: Array

    def forward(self, X: Array) -> Array:
        rows = X.reshape(len(X), -1)
        return (rows - self.offset_.astype(X.dtype)) / self.scale_.astype(X.dtype)

    def write_graph(self, x: Tensor) -> Tensor:
        return (x.flatten() - self.offset_) / self.scale_


class Standardizer(Scaler):
    """Gives each column zero mean and unit variance."""

    def _fit(self, X: Array) -> None:
        rows = X.reshape(len(X), -1)
        self.offset_ = rows.mean(axis=0, dtype=np.float64)
        self.scale_ = _usable(rows.std(axis=0, dtype=np.float64), self.offset_)


class UnitEnergy(Scaler):
    """Centres the columns, and divides them all by one number for a mean squared norm of 1."""

    def _fit(self, X: Array) -> None:
        rows = X.reshape(len(X), -1)
        self.offset_ = rows.mean(axis=0, dtype=np.float64)
        spread = np.sqrt(rows.var(axis=0).sum(dtype=np.float64))
        self.scale_ = _usable(spread, np.linalg.norm(self.offset_))


class UnitRange(Scaler):
    """Maps each column's training range to [0, 1], and clips what falls outside."""

    def _fit(self, X: Array) -> None:
        rows = X.reshape(len(X), -1)
        self.offset_ = rows.min(axis=0).astype(np.float64)
        self.scale_ = _usable(rows.max(axis=0) - self.offset_, self.offset_)

    def forward(self, X: Array) -> Array:
        return np.clip(super().forward(X), 0, 1)

    def write_graph(self, x: Tensor) -> Tensor:
        return super().write_graph(x).op("Clip", 0, 1)


def _usable(spread: Array, size: Array | np.floating) -> Array:
    return np.where(spread > _ROUNDING * np.abs(size), spread, 1.0)
