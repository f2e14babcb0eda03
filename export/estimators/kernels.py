"""The empirical kernel map of a Gaussian and polynomial mix, by Nyström's method."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
from scipy import linalg
from sklearn.utils import check_random_state

from export.estimators.layer import (
    Array,
    Layer,
    Values,
    check_between,
    check_count,
    check_positive,
    sample_rows,
)
from export.estimators.scaling import UnitEnergy

_SMALLEST_EIGENVALUE = 1e-6  # of the largest


@dataclass(eq=False, repr=False)
class EmpiricalKernelMap(Layer):
    """Features whose inner products are a kernel's values, exactly so on the landmarks.

    With rows centred and scaled to a mean squared norm of 1, the kernel is
    ``s * exp(-|x - y|^2 / (2 * width)) + (1 - s) * ((x.y + 1) / 2) ** degree``.

    Parameters
    ----------
    n_landmarks : how many training rows are kept; the map has at most so many features.
    gaussian_share : ``s`` above.
    width, degree : of the Gaussian and of the polynomial.
    random_state : seeds the choice of landmarks.
    """

    n_landmarks: int = 1000
    _: KW_ONLY
    gaussian_share: float = 0.7
    width: float = 2.0
    degree: int = 2
    random_state: Any = None

    def _fit(self, X: Array) -> None:
        check_count(n_landmarks=self.n_landmarks, degree=self.degree)
        check_between(0, 1, gaussian_share=self.gaussian_share)
        check_positive(width=self.width)
        chosen = sample_rows(X, self.n_landmarks, check_random_state(self.random_state))
        self.scaler_ = UnitEnergy().fit(chosen)
        self.landmarks_ = self.scaler_.forward(chosen)
        self.norms_ = np.square(self.landmarks_).sum(axis=1)
        values, vectors = linalg.eigh(self.kernel(chosen).astype(np.float64), driver="evd")
        kept = values > _SMALLEST_EIGENVALUE * values[-1]
        self.whitening_ = (vectors[:, kept] / np.sqrt(values[kept])).astype(X.dtype)

    def kernel(self, X: Values) -> Values:
        """The kernel between each example and each landmark."""
        rows = self.scaler_.forward(X)
        products = rows @ self.landmarks_.T
        distances = (rows * rows).sum(1, keepdims=True) + self.norms_ - 2 * products
        gaussian = np.exp(np.maximum(distances, 0) / (-2 * self.width))
        polynomial = np.power((products + 1) / 2, self.degree)
        return self.gaussian_share * gaussian + (1 - self.gaussian_share) * polynomial

    def forward(self, X: Values) -> Values:
        """Whiten the kernel's values."""
        return self.kernel(X) @ self.whitening_
