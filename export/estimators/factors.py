"""The hidden view: non-negative factors that all views share, kept smooth over neighbours."""

from typing import Any

import numpy as np
from sklearn.neighbors import kneighbors_graph

from edge.arrays import Ints
from export.estimators.layer import Array, Layer, Values, sample_rows

NEIGHBOURS = 5
SMOOTHING = 0.1
FIT_ROUNDS = 200
FIT_ROWS = 3000
INFERENCE_STEPS = 50
_TINY = 1e-9


class SharedFactors(Layer):
    """The factors F >= 0 of ``X = F @ bases_``, for X in [0, 1] whose columns belong to views.

    Fitting keeps only the bases. Training rows get their factors as unseen rows do, by a fixed
    number of multiplicative steps, so that both go through the same map.
    """

    def __init__(self, views: Ints, n_factors: int, seed: int) -> None:
        self.views = views
        self.n_factors = n_factors
        self.seed = seed

    def _fit(self, X: Array) -> None:
        random, sizes = np.random.RandomState(self.seed), np.bincount(self.views)
        rows = sample_rows(X, FIT_ROWS, random).astype(np.float64)
        links = sum(_neighbours(rows[:, self.views == view]) for view in range(len(sizes)))
        # Every view has the same weight, which therefore drops out of the objective.
        bases = _factorise(rows, links, min(self.n_factors, sizes.min()), random)
        self.bases_ = bases.astype(X.dtype)

    def forward(self, X: Values) -> Values:
        wanted, overlaps = X @ self.bases_.T, self.bases_ @ self.bases_.T
        factors = wanted * 0 + 1
        for _ in range(INFERENCE_STEPS):
            factors = factors * wanted / (factors @ overlaps + _TINY)
        return factors


def _neighbours(rows: Array) -> Any:
    """The sparse symmetric 0/1 graph that links each row to its nearest ones."""
    alone = len(rows) == 1
    graph = kneighbors_graph(rows, max(min(NEIGHBOURS, len(rows) - 1), 1), include_self=alone)
    return graph.maximum(graph.T)


def _factorise(rows: Array, links: Any, rank: int, random: np.random.RandomState) -> Array:
    factors = random.uniform(0.1, 1, (len(rows), rank))
    bases = random.uniform(0.1, 1, (rank, rows.shape[1]))
    degrees = links @ np.ones((len(rows), 1))
    for _ in range(FIT_ROUNDS):
        bases *= factors.T @ rows / (factors.T @ factors @ bases + _TINY)
        # With unit bases, the factors cannot evade the smoothing term by shrinking.
        lengths = np.linalg.norm(bases, axis=1) + _TINY
        bases, factors = bases / lengths[:, None], factors * lengths
        pull = rows @ bases.T + SMOOTHING * (links @ factors)
        factors *= pull / (factors @ (bases @ bases.T) + SMOOTHING * degrees * factors + _TINY)
    return bases
