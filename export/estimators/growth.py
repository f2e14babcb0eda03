"""Grows a random vector functional link network one sigmoid node at a time."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg
from scipy.special import expit

from edge.arrays import Floats

SMOOTHING_WEIGHTS = np.array([0.4, 0.5, 0.6, 0.7])
MOST_BATCHES = 5  # the paper redraws without limit, which may never end
_DEAD_NODE = 1e-12


@dataclass(frozen=True)
class GrowthPlan:
    """How each node is searched for."""

    variant: str  # "i", "ei" or "ii"
    candidates: int
    weight_range: float
    ridge: float


class Network:
    """The network so far. Rows are scaled by the root of their weights throughout."""

    beta: Floats
    residual: Floats

    def __init__(
        self, inputs: Floats, targets: Floats, weights: Floats, plan: GrowthPlan, most_nodes: int
    ) -> None:
        self.plan, self.inputs = plan, np.column_stack([inputs, np.ones(len(inputs))])
        self.roots = np.sqrt(weights)[:, None]
        self.targets = self.roots * targets
        self.nodes: list[Floats] = []  # each is its weights, then its bias
        self.fallbacks = 0
        self._columns = np.empty((len(inputs), self.width + most_nodes), order="F")
        self._columns[:, : self.width] = self.roots * self.inputs
        self._gram = self.columns.T @ self.columns
        self._last_drop = np.full(targets.shape[1], np.inf)
        self._refit()

    @property
    def width(self) -> int:
        """The number of inputs and nodes so far."""
        return int(self.inputs.shape[1]) + len(self.nodes)

    @property
    def columns(self) -> Floats:
        """The inputs, and the outputs of the nodes so far."""
        return self._columns[:, : self.width]

    def grow(self, random: np.random.RandomState) -> None:
        """Add one node, and update the output weights."""
        node, before = self._choose(random), np.square(self.residual).sum(axis=0)
        output = self._outputs(node[None])[:, 0]
        self._columns[:, self.width] = output
        self.nodes.append(node)
        if self.plan.variant == "ii":
            self._gram = np.pad(self._gram, (0, 1))
            self._gram[-1] = self._gram[:, -1] = output @ self.columns
            self._refit()
        else:
            step = output @ self.residual / max(float(output @ output), _DEAD_NODE)
            self.beta = np.vstack([self.beta, step])
            self.residual = self.residual - np.outer(output, step)
        self._last_drop = before - np.square(self.residual).sum(axis=0)

    def _refit(self) -> None:
        factor = linalg.cho_factor(self._gram + self.plan.ridge * np.eye(self.width))
        self.beta = linalg.cho_solve(factor, self.columns.T @ self.targets)
        self.residual = self.targets - self.columns @ self.beta

    def _choose(self, random: np.random.RandomState) -> Floats:
        """The most useful candidate; II-RVFL prefers those that keep each error curve convex."""
        best_of_batches = []
        for _ in range(MOST_BATCHES):
            candidates = self._draw(random)
            gains = self._gains(candidates)
            totals = gains.sum(axis=1)
            admissible = (gains <= self._last_drop).all(axis=1) | (self.plan.variant != "ii")
            if admissible.any():
                return np.asarray(candidates[np.where(admissible, totals, -1).argmax()])
            best_of_batches.append((totals.max(), candidates[totals.argmax()]))
        self.fallbacks += 1
        return np.asarray(max(best_of_batches, key=lambda pair: pair[0])[1])

    def _draw(self, random: np.random.RandomState) -> Floats:
        plan, smoothed = self.plan, self.plan.variant == "ii" and bool(self.nodes)
        # Unsmoothed, there are as many raw draws as smoothing would have made candidates.
        count = plan.candidates * (1 if smoothed else len(SMOOTHING_WEIGHTS))
        shape = (1 if plan.variant == "i" else count, self.inputs.shape[1])
        raw = random.uniform(-plan.weight_range, plan.weight_range, shape)
        if not smoothed:
            return raw
        return np.vstack([kept * self.nodes[-1] + (1 - kept) * raw for kept in SMOOTHING_WEIGHTS])

    def _outputs(self, nodes: Floats) -> Floats:
        outputs: Floats = self.roots * expit(self.inputs @ nodes.T)
        return outputs

    def _gains(self, candidates: Floats) -> Floats:
        """(candidates, classes): how far each alone would lower each squared error."""
        outputs = self._outputs(candidates)
        energies = np.square(outputs).sum(axis=0)[:, None]
        alive = np.where(energies < _DEAD_NODE, np.inf, energies)
        gains: Floats = np.square(outputs.T @ self.residual) / alive
        return gains
