"""The online sequential extreme learning machine (Liang et al., 2006), with a ridge term."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
from scipy.special import expit
from sklearn.utils import check_random_state

from export.estimators.classifier import LabelledRows, ReadoutClassifier
from export.estimators.compose import Chain
from export.estimators.layer import Array, Layer, Values, check_choice, check_count, check_positive
from export.estimators.scaling import Standardizer

ACTIVATIONS: dict[str, Callable[[Values], Values]] = {
    "sigmoid": expit,
    "tanh": np.tanh,
    "relu": lambda values: np.maximum(values, 0),
    "sine": np.sin,
}


@dataclass(eq=False, repr=False)
class RandomHiddenLayer(Layer):
    """``activation(x @ W + b)``, with W and b drawn once and never trained.

    Parameters
    ----------
    n_hidden : the number of units.
    activation : "sigmoid", "tanh", "relu" or "sine".
    gain : the standard deviation of ``x @ W`` for standardised inputs, however many there are.
    random_state : seeds the weights.
    """

    n_hidden: int = 512
    _: KW_ONLY
    activation: str = "sigmoid"
    gain: float = 2.0
    random_state: Any = None

    def _fit(self, X: Array) -> None:
        check_count(n_hidden=self.n_hidden)
        check_positive(gain=self.gain)
        check_choice(ACTIVATIONS, activation=self.activation)
        random, inputs = check_random_state(self.random_state), X[0].size
        limit = self.gain * np.sqrt(3 / inputs)
        self.weights_ = random.uniform(-limit, limit, (inputs, self.n_hidden)).astype(np.float32)
        self.biases_ = random.uniform(-1, 1, self.n_hidden).astype(np.float32)

    def forward(self, X: Values) -> Values:
        """Project and activate."""
        activate = ACTIVATIONS[self.activation]
        return activate(X.reshape(-1, self.input_size) @ self.weights_ + self.biases_)


@dataclass(eq=False, repr=False)
class OSELMClassifier(ReadoutClassifier):
    """One random hidden layer and a ridge readout that can keep learning.

    The hidden layer depends only on ``random_state`` and the number of inputs, so any chunks
    given to ``partial_fit``, in any order, give the model that ``fit`` gives.

    Parameters
    ----------
    n_hidden, activation, gain : see ``RandomHiddenLayer``.
    C : the inverse of the ridge term.
    standardize : scale the inputs by the mean and spread of the first data seen, which then
        do matter. Without it, inputs should be of the order of 1.
    solver : "primal", "dual", or "auto" for whichever has fewer unknowns. Beta is the same.
    random_state : seeds the hidden layer.
    """

    n_hidden: int = 512
    _: KW_ONLY
    activation: str = "sigmoid"
    gain: float = 2.0
    C: float = 1.0
    standardize: bool = False
    solver: str = "auto"
    random_state: Any = None

    def fit_features(self, samples: LabelledRows, random: np.random.RandomState) -> Layer:
        """Draw the hidden layer."""
        hidden = RandomHiddenLayer(
            self.n_hidden, activation=self.activation, gain=self.gain, random_state=random
        )
        return (Chain([Standardizer(), hidden]) if self.standardize else hidden).fit(samples.rows)
