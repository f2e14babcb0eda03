"""``--method oselm``: a plain random hidden layer on the standardised samples of a window."""

from typing import Literal

from msgspec import Struct

from edge.model.manifest import Contract
from edge.progress import Progress
from export.estimators.oselm import OSELMClassifier
from export.methods.base import Examples, Fitted
from export.methods.joined import Joined
from export.methods.limits import Count, Footprint, Positive, input_values
from export.methods.ridge import ridge_for


class OSELMMethod(Struct, frozen=True):
    hidden: Count = 512
    activation: Literal["sigmoid", "tanh", "relu", "sine"] = "relu"
    gain: Positive = 2.0
    ridge: Positive | None = None

    def adapt(self, contract: Contract) -> Contract:
        return contract

    def check(self, contract: Contract, windows: int) -> None:
        footprint = Footprint(self.hidden, self.hidden * input_values(contract), per_window=0)
        footprint.check(contract, windows, "Use a smaller --option hidden=N or a shorter --window.")

    def fit(self, examples: Examples, seed: int, progress: Progress) -> Fitted:
        progress("Drawing the hidden layer", 0, 1)
        estimator = OSELMClassifier(
            self.hidden,
            activation=self.activation,
            gain=self.gain,
            standardize=True,
            random_state=seed,
        )
        features = Joined.of(examples).then_features_of(estimator, examples)
        ridge = self.ridge or ridge_for(features, examples)
        return Fitted(features, ridge, details={"activation": self.activation})
