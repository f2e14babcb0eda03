"""The random hidden layer of an extreme learning machine."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.special import expit
from sklearn.utils import check_random_state

from export.estimators.layer import Array, Layer, Values
from export.estimators.parameters import check_choice, check_count, check_positive

ACTIVATIONS: dict[str, Callable[[Values], Values]] = {
    "sigmoid": expit,
    "tanh": np.tanh,
    "relu": lambda values: np.maximum(values, 0),
    "sine": np.sin,
}


class RandomHiddenLayer(Layer):
    """``activation(x @ W + b)``, with W and b drawn once and never trained.

    Parameters
    ----------
    n_hidden : the number of units.
    activation : "sigmoid", "tanh", "relu" or "sine".
    gain : the standard deviation of ``x @ W`` for standardised inputs, however many there are.
    random_state : seeds the weights.
    """

    def __init__(
        self,
        n_hidden: int = 512,
        *,
        activation: str = "sigmoid",
        gain: float = 2.0,
        random_state: Any = None,
    ) -> None:
        self.n_hidden = n_hidden
        self.activation = activation
        self.gain = gain
        self.random_state = random_state

    def _fit(self, X: Array) -> None:
        check_count(n_hidden=self.n_hidden)
        check_positive(gain=self.gain)
        check_choice(ACTIVATIONS, activation=self.activation)
        random, inputs = check_random_state(self.random_state), X[0].size
        limit = self.gain * np.sqrt(3 / inputs)
        self.weights_ = random.uniform(-limit, limit, (inputs, self.n_hidden)).astype(np.float32)
        self.biases_ = random.uniform(-1, 1, self.n_hidden).astype(np.float32)

    def forward(self, X: Values) -> Values:
        activate = ACTIVATIONS[self.activation]
        return activate(X.reshape(-1, self.input_size) @ self.weights_ + self.biases_)
