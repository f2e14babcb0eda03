"""``--method oselm``: a plain random hidden layer on the standardised samples of a window."""

import math
from typing import Literal

from edge.contract import Contract, SensorSpec
from edge.progress import Progress
from export.estimators.layer import Layer
from export.estimators.oselm import OSELMClassifier
from export.estimators.pictures import TimeSlices
from export.estimators.scaling import Standardizer
from export.methods.base import Examples, Fitted, Method
from export.methods.joined import fit_each_sensor, ridge_for
from export.methods.limits import Count, Footprint, Positive, input_values


class OSELMMethod(Method, frozen=True):
    """One random hidden layer, as a baseline."""

    hidden: Count = 512
    activation: Literal["sigmoid", "tanh", "relu", "sine"] = "relu"
    gain: Positive = 2.0
    ridge: Positive | None = None

    def check(self, contract: Contract, windows: int) -> None:
        """Refuse too many weights."""
        inputs = sum(map(_input_count, contract.sensors))
        footprint = Footprint(self.hidden, self.hidden * inputs, inputs, 2 * input_values(contract))
        footprint.check(contract, windows, "Use a smaller --option hidden=N or a shorter --window.")

    def fit(self, examples: Examples, seed: int, progress: Progress) -> Fitted:
        """Draw the hidden layer, and choose the ridge."""
        progress("Drawing the hidden layer", 0, 1)
        estimator = OSELMClassifier(
            self.hidden, activation=self.activation, gain=self.gain, random_state=seed
        )
        features = fit_each_sensor(examples, _input_layers).then_features_of(estimator, examples)
        ridge = self.ridge or ridge_for(features, examples)
        return Fitted(features, ridge, details={"activation": self.activation})


def _input_layers(sensor: SensorSpec) -> list[Layer]:
    # A weight for every pixel of every frame would make the file over 100 MB.
    return [TimeSlices(), Standardizer()] if sensor.shape else [Standardizer()]


def _input_count(sensor: SensorSpec) -> int:
    shape = sensor.window_shape
    return math.prod(TimeSlices.shape_of(shape) if sensor.shape else shape)
