"""``--method iirvfl`` and ``flame``: II-RVFL on named measures, or on how a flame flickers."""

from dataclasses import replace as with_fields
from typing import Annotated, Literal

from msgspec import Meta
from msgspec.structs import replace
from sklearn.utils.class_weight import compute_sample_weight

from edge.arrays import Floats
from edge.contract import Contract, SensorSpec, WindowSpec
from edge.progress import Progress
from export.estimators.iirvfl import IIRVFLClassifier
from export.methods.base import Examples, Fitted, Method, UnsuitableMethodError
from export.methods.joined import Joined, fit_summaries, ridge_for, summary_names
from export.methods.limits import Footprint, Positive, input_values

Few = Annotated[int, Meta(ge=1, le=1000)]  # growing takes time in the fourth power of the nodes


class IIRVFLMethod(Method, frozen=True):
    """A small network, grown on named measures of each sensor."""

    nodes: Few = 100
    variant: Literal["ii", "ei", "i"] = "ii"
    candidates: Few = 10
    ridge: Positive | None = None

    def check(self, contract: Contract, windows: int) -> None:
        """Refuse too many measures."""
        inputs = sum(len(summary_names(sensor)) for sensor in contract.sensors) + 1
        hidden = inputs + self.nodes
        per_window = 4 * hidden + 24 * self.candidates
        footprint = Footprint(hidden, inputs * self.nodes, per_window, 4 * input_values(contract))
        footprint.check(contract, windows, "Use a shorter --window, or fewer --channels.")

    def fit(self, examples: Examples, seed: int, progress: Progress) -> Fitted:
        """Grow the network on the measures."""
        progress("Growing the network", 0, 1)
        return self.grow(fit_summaries(examples), examples, seed)

    def grow(
        self, inputs: Joined, examples: Examples, seed: int, weights: Floats | None = None
    ) -> Fitted:
        """Grow the network on what ``inputs`` makes of the examples."""
        estimator = IIRVFLClassifier(
            self.nodes, variant=self.variant, n_candidates=self.candidates, random_state=seed
        )
        features = inputs.then_features_of(estimator, examples, weights)
        details = {
            "variant": self.variant,
            "nodes": f"{estimator.n_nodes_} ({estimator.n_fallbacks_} failed the convexity test)",
        }
        ridge = self.ridge or ridge_for(features, examples)
        return Fitted(features, ridge, balanced=weights is not None, details=details)


FRAMES = 10
HOP_FRAMES = 5
# For other units, which are mostly the brightness of a picture, from 0 to 255
USUAL_CONTRAST = 30.0
CONTRAST_BY_UNIT = {"degC": 10.0, "K": 10.0, "degF": 18.0}
SLOWEST_SHARE = 0.8  # of the training rate; flicker looks different at another


class FlameMethod(IIRVFLMethod, frozen=True):
    """A network grown on how the hottest region flickers. It is not a safety device."""

    nodes: Few = 20
    ridge: Positive | None = 0.01
    contrast: Positive | None = None

    def adapt(self, contract: Contract) -> Contract:
        """Read ten frames of the only camera, as flame features."""
        sensor, rate_hz = _only_camera(contract)
        sensor = replace(
            sensor,
            samples=FRAMES,
            room=None,
            min_rate_hz=SLOWEST_SHARE * rate_hz,
            flame_contrast=self.contrast or CONTRAST_BY_UNIT.get(sensor.unit, USUAL_CONTRAST),
        )
        return Contract((sensor,), WindowSpec("fixed", FRAMES / rate_hz, HOP_FRAMES / rate_hz))

    def fit(self, examples: Examples, seed: int, progress: Progress) -> Fitted:
        """Grow the network, with every class counting alike."""
        progress("Growing the network", 0, 1)
        (sensor,) = examples.contract.sensors
        contrast = f"{sensor.flame_contrast:g}"
        if not examples.inputs[sensor.name][:, 0].any():
            raise UnsuitableMethodError(
                f"No frame has a region that is {contrast} above its median, so there is no flame "
                "to outline. Use a lower --option contrast=N, or another method."
            )
        weights = compute_sample_weight("balanced", examples.labels)
        fitted = self.grow(Joined.of(examples), examples, seed, weights)
        notes = {"contrast": contrast, "warning": "This is not a safety device."}
        return with_fields(fitted, details=fitted.details | notes)


def _only_camera(contract: Contract) -> tuple[SensorSpec, float]:
    sensor, *others = contract.sensors
    if others or not sensor.shape:
        raise UnsuitableMethodError(
            "The flame method reads one thermal camera and nothing else, but the data has "
            f"{' and '.join(_described(each) for each in contract.sensors)}. Use another method."
        )
    if sensor.rate_hz is None or contract.window.kind == "still":
        raise UnsuitableMethodError(
            f"The flame method measures flicker over {FRAMES} frames, but these recordings are "
            "single frames. Record clips, or use another method."
        )
    return sensor, sensor.rate_hz


def _described(sensor: SensorSpec) -> str:
    return f"{sensor.name} ({'frames' if sensor.shape else 'no frames'})"
