"""Cooperative consequents: the views' weights, and the ridge problem that they define.

With firing matrices G_k, consequents B_k and view weights w_k that sum to 1, the objective is

    sum_k w_k |G_k B_k - T|^2 + agreement / (V - 1) sum_{k<j} |G_k B_k - G_j B_j|^2
        + N entropy sum_k w_k ln w_k + ridge sum_k |B_k|^2
"""

from dataclasses import dataclass

import numpy as np
from scipy import linalg, special

from edge.arrays import Floats
from edge.model.manifest import ViewMixing

ROUNDS = 20
_LEAST_WEIGHT = 1e-6  # hidden rows are scaled by the weights, and the mixing divides by them


@dataclass(frozen=True)
class Cooperation:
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
