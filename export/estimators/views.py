"""What joins the fuzzy systems' views: cooperative consequents, and factors that all share.

With firing matrices G_k, consequents B_k and view weights w_k that sum to 1, the objective is

    sum_k w_k |G_k B_k - T|^2 + agreement / (V - 1) sum_{k<j} |G_k B_k - G_j B_j|^2
        + N entropy sum_k w_k ln w_k + ridge sum_k |B_k|^2
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import linalg, special
from sklearn.neighbors import kneighbors_graph

from edge.arrays import Floats, Ints
from edge.model.manifest import ViewMixing
from export.estimators.layer import Array, Layer, Values, sample_rows

ROUNDS = 20
_LEAST_WEIGHT = 1e-6  # hidden rows are scaled by the weights, and the mixing divides by them


@dataclass(frozen=True)
class Cooperation:
    """The constants of the cooperative objective."""

    views: int
    agreement: float
    entropy: float
    ridge: float

    def view_weights(self, firing: Floats, targets: Floats, row_weights: Floats) -> Floats:
        """Minimise over the consequents and the weights in turn. The views are equally wide."""
        weighted = firing.T * row_weights
        gram, moments = weighted @ firing, weighted @ targets
        weights: Floats = np.full(self.views, 1 / self.views)
        for _ in range(ROUNDS):
            consequents = self._consequents(gram, moments, weights)
            errors = self._errors(gram, moments, consequents) / row_weights.sum()
            weights = np.maximum(special.softmax(-errors / self.entropy), _LEAST_WEIGHT)
        return weights / float(weights.sum())

    def mixing(self, weights: Floats, rules: int) -> ViewMixing:
        """For hidden rows [w_1 g_1, ..., w_V g_V], the least-squares rows of this objective."""
        root = linalg.cholesky(self._coupling(weights))
        target_scales = linalg.solve_triangular(root, weights, trans="T")
        row_scales = tuple(map(tuple, (root / weights).tolist()))
        return ViewMixing((rules,) * self.views, row_scales, tuple(target_scales.tolist()))

    def _coupling(self, weights: Floats) -> Floats:
        disagreement = self.views * np.eye(self.views) - 1
        return np.diag(weights) + self.agreement / max(self.views - 1, 1) * disagreement

    def _consequents(self, gram: Floats, moments: Floats, weights: Floats) -> Floats:
        view = np.repeat(np.arange(self.views), len(gram) // self.views)
        system = self._coupling(weights)[np.ix_(view, view)] * gram + self.ridge * np.eye(len(gram))
        solution: Floats = linalg.cho_solve(
            linalg.cho_factor(system), weights[view, None] * moments
        )
        return solution

    def _errors(self, gram: Floats, moments: Floats, consequents: Floats) -> Floats:
        """Each view's squared error, less |T|^2, which is the same for all."""
        blocks = np.split(np.arange(len(gram)), self.views)
        excess = [gram[np.ix_(b, b)] @ consequents[b] - 2 * moments[b] for b in blocks]
        errors: Floats = (consequents * np.vstack(excess)).reshape(self.views, -1).sum(axis=1)
        return errors


NEIGHBOURS = 5
SMOOTHING = 0.1
FIT_ROUNDS = 200
FIT_ROWS = 3000
INFERENCE_STEPS = 50
_TINY = 1e-9


@dataclass(eq=False, repr=False)
class SharedFactors(Layer):
    """The factors F >= 0 of ``X = F @ bases_``, for X in [0, 1] whose columns belong to views.

    Fitting keeps only the bases. Training rows get their factors as unseen rows do, by a fixed
    number of multiplicative steps, so that both go through the same map.
    """

    views: Ints
    n_factors: int
    seed: int

    def _fit(self, X: Array) -> None:
        random, sizes = np.random.RandomState(self.seed), np.bincount(self.views)
        rows = sample_rows(X, FIT_ROWS, random).astype(np.float64)
        links = sum(_neighbours(rows[:, self.views == view]) for view in range(len(sizes)))
        # Every view has the same weight, which therefore drops out of the objective.
        bases = _factorise(rows, links, min(self.n_factors, sizes.min()), random)
        self.bases_ = bases.astype(X.dtype)

    def forward(self, X: Values) -> Values:
        """Infer each row's factors."""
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
