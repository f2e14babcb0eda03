"""Finds the typical patches of some images, to use as filters."""

import numpy as np

from export.estimators.layer import Array, sample_rows
from export.methods.auto.operations import patches

IMAGES = 128
CANDIDATES, PATCHES = 15_000, 3000
ROUNDS = 4
WHITENING_FLOOR = 2.0  # of the mean eigenvalue; whitening fully would bring up the pixel noise


def learn_patterns(images: Array, count: int, side: int, random: np.random.RandomState) -> Array:
    """(count, channels, side, side): spherical k-means on partly whitened patches."""
    rows = _striking_patches(sample_rows(images, IMAGES, random), side, random)
    rows -= rows.mean(axis=0)
    whitening = _whitening(rows)
    points = _unit_rows(rows @ whitening)
    centres = _unit_rows(points[:count] + random.normal(0, 1e-3, points[:count].shape))
    for _ in range(ROUNDS):
        members = np.eye(count, dtype=rows.dtype)[(points @ centres.T).argmax(axis=1)]
        centres = _unit_rows(members.T @ points + centres)
    return (centres @ whitening).reshape(count, -1, side, side).astype(images.dtype)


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
