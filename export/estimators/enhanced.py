"""MKELN's fields: local and global, on an image and on the same image with its border dimmed."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.linear_model import ridge_regression

from export.estimators.fields import (
    LocalReceptiveFields,
    convolve,
    map_shape,
    orthogonal_filters,
    pooled,
)
from export.estimators.layer import Array, Layer, Values, sample_rows
from export.estimators.scaling import usable_scale
from export.graphs.builder import concatenate

AUTOENCODER_IMAGES = 2000
AUTOENCODER_RIDGE = 100.0
_SCALING_IMAGES = 200


def plateau_mask(rows: int, columns: int, spread: float, level: float) -> Array:
    """A centred Gaussian, with ``spread`` as a share of each side, cut flat above ``level``."""
    down, across = (
        (np.arange(side) - (side - 1) / 2) / (spread * side) for side in (rows, columns)
    )
    gaussian: Array = np.exp(-(down[:, None] ** 2 + across**2) / 2)
    return np.asarray(np.minimum(1.0, gaussian / level))


@dataclass(eq=False, repr=False)
class EnhancedFields(Layer):
    """(rows, columns, channels) to local and global maps of the plain and the masked image.

    A global map has the layout of a local one, but each position has weights over the whole
    image, learned by an ELM autoencoder. The channels share them.
    """

    local: LocalReceptiveFields
    n_global: int
    mask: tuple[float, float]
    seed: int

    def _fit(self, X: Array) -> None:
        self.local_ = self.local.fit(X)
        self.mask_ = plateau_mask(X.shape[1], X.shape[2], *self.mask)[..., None].astype(X.dtype)
        self.maps_shape_ = map_shape(X.shape[1:], self.local.field_sizes[0])
        if self.n_global:
            self.global_weights_ = self._fit_global(X, np.random.RandomState(self.seed))

    def _fit_global(self, X: Array, random: np.random.RandomState) -> Array:
        planes = X.transpose(0, 3, 1, 2).reshape(-1, 1, *X.shape[1:3])
        planes = sample_rows(planes, AUTOENCODER_IMAGES, random)
        planes = planes / usable_scale(np.abs(planes).max(), 0)
        size = self.local.field_sizes[0]
        filters = orthogonal_filters((*X.shape[1:3], 1), size, self.n_global, random)
        maps, pixels = (a.reshape(len(planes), -1) for a in (convolve(planes, filters), planes))
        weights = _decoder(np.tanh(maps), pixels)
        # Global maps get the size of local ones, or one kind would drown the other.
        local_size, global_size = (
            np.linalg.norm(a) for a in (maps[:_SCALING_IMAGES], pixels[:_SCALING_IMAGES] @ weights)
        )
        scaled: Array = (weights * local_size / usable_scale(global_size, 0)).astype(X.dtype)
        return scaled

    def output_size(self, shape: Sequence[int]) -> int:
        """The number of features for images of this shape; needs no fitting."""
        positions = math.prod(map_shape(shape, self.local.field_sizes[0], self.local.stride))
        return 2 * (self.local.output_size(shape) + shape[2] * self.n_global * positions)

    def working_values(self) -> int:
        """Count the global maps, or the output if that is larger."""
        return max(self._n_features_out, self.input_size * self.n_global)

    def forward(self, X: Values) -> Values:
        """Join the fields of the plain and of the masked image."""
        return concatenate([*self._fields(X), *self._fields(X * self.mask_)])

    def _fields(self, X: Values) -> list[Any]:
        if not self.n_global:
            return [self.local_.forward(X)]
        rows, columns, channels = self.input_shape_
        maps = X.transpose(0, 3, 1, 2).reshape(-1, rows * columns) @ self.global_weights_
        maps = maps.reshape(-1, channels * self.n_global, *self.maps_shape_)
        return [self.local_.forward(X), pooled(maps, self.local.pool, self.local.stride)]


def _decoder(codes: Array, pixels: Array) -> Array:
    """The (pixels, codes) weights whose transpose best rebuilds the pixels from the codes."""
    weights: Array = ridge_regression(codes, pixels, AUTOENCODER_RIDGE, solver="cholesky")
    return weights.reshape(pixels.shape[1], -1)
