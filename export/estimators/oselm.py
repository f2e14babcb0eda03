"""The online sequential extreme learning machine (Liang et al., 2006), with a ridge term."""

from typing import Any

import numpy as np

from export.estimators.classifier import ReadoutClassifier
from export.estimators.compose import Chain
from export.estimators.hidden import RandomHiddenLayer
from export.estimators.layer import Layer
from export.estimators.samples import LabelledRows
from export.estimators.scaling import Standardizer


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

    def __init__(
        self,
        n_hidden: int = 512,
        *,
        activation: str = "sigmoid",
        gain: float = 2.0,
        C: float = 1.0,
        standardize: bool = False,
        solver: str = "auto",
        random_state: Any = None,
    ) -> None:
        self.n_hidden = n_hidden
        self.activation = activation
        self.gain = gain
        self.C = C
        self.standardize = standardize
        self.solver = solver
        self.random_state = random_state

    def fit_features(self, samples: LabelledRows, random: np.random.RandomState) -> Layer:
        hidden = RandomHiddenLayer(
            self.n_hidden, activation=self.activation, gain=self.gain, random_state=random
        )
        return (Chain([Standardizer(), hidden]) if self.standardize else hidden).fit(samples.rows)
