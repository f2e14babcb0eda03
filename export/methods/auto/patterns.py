"""Finds the typical patches of some images, and measures how well each fits anywhere."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from export.estimators.layer import Array, Values, sample_rows
from export.methods.auto.blocks import patches, positive_part, responses

COUNT, SIDE = 96, 7
DAMPED_FROM = 0.4  # the power of a patch, where the clip has about 1
IMAGES = 128
CANDIDATES, PATCHES = 10_000, 3000
WHITENING_FLOOR = 2.0  # of the mean eigenvalue; whitening fully would bring up the pixel noise


@dataclass(frozen=True, eq=False)
class Patterns:
    """Filters that respond to typical patches."""

    filters: Array  # (count, channels, side, side)
    stride: int
    over_rows: Array  # these two average the patch at each position
    over_columns: Array

    @classmethod
    def learn(cls, images: Array, random: np.random.RandomState) -> Self:
        """From (n, channels, rows, columns) images of about unit variance."""
        _, channels, rows, columns = images.shape
        side = min(SIDE, max(rows, columns) // 4 * 2 + 1)
        stride = 2 if max(rows, columns) > 8 else 1
        over_rows = np.tile(_boxes(rows, side, stride), channels) / channels
        matrices = (m.astype(images.dtype) for m in (over_rows, _boxes(columns, side, stride).T))
        return cls(_cluster(images, COUNT, side, random), stride, *matrices)

    @property
    def count(self) -> int:
        """The number of filters."""
        return len(self.filters)

    @property
    def working_values(self) -> int:
        """About how many numbers ``maps`` holds for each image."""
        positions = len(self.over_rows) * len(self.over_columns.T)
        return positions * (int(self.filters[0].size) + 3 * self.count)

    def maps(self, images: Values) -> Values:
        """(n, count, rows, columns). Strong patches are damped, so that form counts, not heat."""
        squares = (images * images).reshape(-1, 1, self.over_rows.shape[1], len(self.over_columns))
        strength = np.sqrt(self.over_rows @ squares @ self.over_columns + DAMPED_FROM)
        return positive_part(responses(images, self.filters, self.stride)) / strength


def _boxes(length: int, side: int, stride: int) -> Array:
    near = np.abs(np.arange(0, length, stride)[:, None] - np.arange(length)) <= side // 2
    weights: Array = near / side
    return weights


def _cluster(images: Array, count: int, side: int, random: np.random.RandomState) -> Array:
    """One round of spherical k-means on partly whitened patches; more would lose rare shapes."""
    rows = _striking_patches(sample_rows(images, IMAGES, random), side, random)
    rows -= rows.mean(axis=0)
    whitening = _whitening(rows)
    points = _unit_rows(rows @ whitening)
    centres = _unit_rows(points[:count] + random.normal(0, 1e-3, points[:count].shape))
    members = np.eye(count, dtype=rows.dtype)[(points @ centres.T).argmax(axis=1)]
    centres = _unit_rows(members.T @ points + centres)
    return _unit_rows(centres @ whitening).reshape(count, -1, side, side).astype(images.dtype)


def _striking_patches(images: Array, side: int, random: np.random.RandomState) -> Array:
    """Patches drawn in proportion to their variance, as most of a frame is empty background."""
    image, row, column = (random.randint(images.shape[axis], size=CANDIDATES) for axis in (0, 2, 3))
    rows = patches(images, side, 1)[image, :, :, :, row, column].reshape(CANDIDATES, -1)
    chances = rows.var(axis=1).astype(np.float64) + 1e-12
    return rows[random.choice(CANDIDATES, PATCHES, p=chances / chances.sum())]


def _whitening(rows: Array) -> Array:
    variances, axes = np.linalg.eigh(rows.T @ rows / len(rows))
    matrix: Array = axes / np.sqrt(variances + WHITENING_FLOOR * variances.mean() + 1e-6) @ axes.T
    return matrix


def _unit_rows(rows: Array) -> Array:
    unit: Array = rows / (np.linalg.norm(rows, axis=1, keepdims=True) + 1e-12)
    return unit
