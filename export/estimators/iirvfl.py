"""II-RVFL, the incremental random-weight network of Liu, Xie and Peng, and its flame detector."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
from scipy.special import expit
from sklearn.utils.metaestimators import available_if

from edge.arrays import Floats
from edge.signals.flame import flame_features
from export.estimators.classifier import LabelledRows, ReadoutClassifier
from export.estimators.compose import Chain
from export.estimators.growth import GrowthPlan, Network
from export.estimators.layer import (
    Array,
    Layer,
    Values,
    check_between,
    check_choice,
    check_count,
    check_positive,
)
from export.estimators.scaling import Standardizer, WithConstant
from export.graphs.builder import concatenate
from firmware_bridge.errors import FieldelmError


@dataclass(eq=False, repr=False)
class FunctionalLinks(Layer):
    """The inputs, and the output of each node."""

    nodes: Floats

    def forward(self, X: Values) -> Values:
        """Join the direct links and the nodes."""
        return concatenate([X, expit(X @ self.nodes.T)])


@dataclass(eq=False, repr=False)
class IIRVFLClassifier(ReadoutClassifier):
    """A small network with direct links, grown one well-chosen sigmoid node at a time.

    Parameters
    ----------
    n_nodes : the most nodes to grow.
    variant : "ii" smooths its candidates towards the last node, prefers those that keep the error
        curve convex, and refits after each; "ei" takes the best candidate; "i" takes any.
    n_candidates : raw draws for each node of "ii", which makes four candidates of each; "ei"
        gets as many candidates.
    weight_range : weights are drawn from minus this to plus this.
    tol : stop once the norm of the training residual is at most this.
    refit : end with the ridge solution. If False, "i" and "ei" keep their greedy output weights,
        as published, and there is no ``partial_fit``.
    C : the inverse of the ridge term.
    random_state : seeds the candidates.

    Attributes
    ----------
    n_nodes_ : the nodes grown.
    n_fallbacks_ : how many were taken although no candidate passed the convexity test.
    """

    n_nodes: int = 100
    _: KW_ONLY
    variant: str = "ii"
    n_candidates: int = 10
    weight_range: float = 1.0
    tol: float = 0.0
    refit: bool = True
    C: float = 100.0
    random_state: Any = None

    partial_fit = available_if(lambda self: self.refit)(ReadoutClassifier.partial_fit)

    @property
    def beta_(self) -> Floats:
        """The ridge solution, or without ``refit`` the greedy weights."""
        return super().beta_ if self.refit else self._grown_beta

    def fit_features(self, samples: LabelledRows, random: np.random.RandomState) -> Layer:
        """Grow nodes until there are enough, or the residual is small."""
        check_count(n_nodes=self.n_nodes, n_candidates=self.n_candidates)
        check_choice(("ii", "ei", "i"), variant=self.variant)
        check_positive(weight_range=self.weight_range)
        check_between(0, np.inf, tol=self.tol)
        plan = GrowthPlan(self.variant, self.n_candidates, self.weight_range, 1 / self.C)
        inputs = Standardizer().fit(samples.rows).forward(samples.rows)
        network = Network(inputs, samples.targets, samples.weights, plan, self.n_nodes)
        network.grow(random)
        while len(network.nodes) < self.n_nodes and np.linalg.norm(network.residual) > self.tol:
            network.grow(random)
        self.n_nodes_, self.n_fallbacks_ = len(network.nodes), network.fallbacks
        self._grown_beta = network.beta
        links = FunctionalLinks(np.array(network.nodes))
        return Chain([Standardizer(), WithConstant(), links]).fit(samples.rows)


class FlameClassifier(IIRVFLClassifier):
    """II-RVFL on five features of the hottest region in (frames, rows, columns) windows.

    It is not a safety device. Its exported graph reads the five features: see ``graph_input``.

    Parameters
    ----------
    contrast : how far above a frame's median a pixel must be to count as hot, in the frames' unit.
    n_nodes, variant, C, random_state : see ``IIRVFLClassifier``.
    """

    def __init__(
        self,
        contrast: float = 10.0,
        *,
        n_nodes: int = 20,
        variant: str = "ii",
        C: float = 100.0,
        random_state: Any = None,
    ) -> None:
        super().__init__(n_nodes, variant=variant, C=C, random_state=random_state)
        self.contrast = contrast

    def graph_input(self, X: Array) -> Array:
        """The five features of each window, (n, 5)."""
        check_positive(contrast=self.contrast)
        if X.ndim != 4 or X.shape[1] < 3:
            raise FieldelmError(
                f"X is shaped {X.shape}. Give (n, frames, rows, columns), with 3 frames or more."
            )
        return flame_features(X, self.contrast).astype(X.dtype)

    def fit_features(self, samples: LabelledRows, random: np.random.RandomState) -> Layer:
        """Grow the network, unless no frame shows a flame."""
        if not samples.rows[:, 0].any():
            raise FieldelmError(
                f"No frame has a region that is {self.contrast:g} above its median, so there is "
                "no flame to outline. Use a lower contrast."
            )
        return super().fit_features(samples, random)
