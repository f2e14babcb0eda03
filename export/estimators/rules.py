"""Random fuzzy rules over inputs in [0, 1], after the F-ELM of Wong, Yap, Yap, Tan and Chang."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from export.estimators.layer import Array, Layer, Values
from export.graphs.builder import concatenate

SET_NAMES = ("very low", "low", "medium", "high", "very high")
CHOICES: int = 2 ** len(SET_NAMES)  # of which sets a rule allows for an input
_CENTRES = np.linspace(0, 1, len(SET_NAMES), dtype=np.float32)
_LEAST_MEMBERSHIP = 1e-6


@dataclass(eq=False, repr=False)
class FuzzyRules(Layer):
    """How strongly each rule fires, scaled to a mean of 1 over the rules.

    A rule joins the sets that it allows for an input by a probabilistic OR, and the inputs that
    it reads by a product. With ``geometric``, it takes their geometric mean instead: over many
    inputs a product underflows, and one rule takes nearly all the weight.
    """

    n_rules: int
    geometric: bool
    seed: int

    def _fit(self, X: Array) -> None:
        random, inputs, sets = np.random.RandomState(self.seed), X.shape[1], len(SET_NAMES)
        self.widths_ = random.uniform(0.2, 0.5, (inputs, sets)).astype(np.float32)
        # Any choice of sets but none or all, as the bits of a number
        choices = random.randint(1, CHOICES - 1, (inputs, self.n_rules))
        self.allowed_ = (choices >> np.arange(sets)[:, None, None]) & 1 == 1
        self.read_ = random.rand(inputs, self.n_rules) < 0.5
        idle = np.flatnonzero(~self.read_.any(axis=0))
        self.read_[random.randint(inputs, size=len(idle)), idle] = True
        self.shares_ = self.shares()

    def shares(self) -> Array:
        """(inputs x choices of sets, rules): how much each condition counts in each rule."""
        choices = (self.allowed_ << np.arange(len(SET_NAMES))[:, None, None]).sum(axis=0)
        shares = self.read_ / (self.read_.sum(axis=0) if self.geometric else 1)
        chosen = np.arange(CHOICES)[:, None] == choices[:, None]
        return np.asarray(chosen * shares[:, None], np.float32).reshape(-1, self.n_rules)

    def working_values(self) -> int:
        """Count every choice of sets for every input."""
        return 4 * CHOICES * self.input_size + self.n_rules

    def forward(self, X: Values) -> Values:
        """Compute the firing strengths."""
        offsets = (X.reshape(-1, self.input_size, 1) - _CENTRES) / self.widths_
        memberships = np.exp(-0.5 * offsets * offsets)
        either = memberships[:, :, :1] * 0  # grows to the OR of every choice of sets
        for index in range(len(SET_NAMES)):
            with_set = either + memberships[:, :, index : index + 1] * (1 - either)
            either = concatenate([either, with_set], axis=2)
        conditions = np.log(np.maximum(either, _LEAST_MEMBERSHIP))
        logs = conditions.reshape(-1, len(self.shares_)) @ self.shares_
        strengths = np.exp(logs - logs.max(1, keepdims=True))
        return strengths / strengths.mean(1, keepdims=True)

    def conditions(self, names: Sequence[str]) -> list[str]:
        """The "if" part of each rule, in words."""
        return [
            ", and ".join(
                f"{names[column]} is {_one_of(self.allowed_[:, column, rule])}"
                for column in np.flatnonzero(self.read_[:, rule])
            )
            for rule in range(self.n_rules)
        ]


def _one_of(allowed: Values) -> str:
    return " or ".join(name for name, chosen in zip(SET_NAMES, allowed, strict=True) if chosen)
