"""Puts the steps of the default method together."""

import dataclasses
from collections import Counter
from collections.abc import Sequence
from typing import Annotated

import numpy as np
from msgspec import Meta
from msgspec.structs import replace

from edge.arrays import Bools, Floats, Ints
from edge.contract import Contract, SensorSpec
from edge.progress import Progress
from export.methods.auto.blocks import Block
from export.methods.auto.frames import CONTRAST, TEMPERATURE
from export.methods.auto.hidden import Directions, HiddenMap, draw_frequencies
from export.methods.auto.rooms import on_other_days
from export.methods.auto.sensors import SensorFeatures
from export.methods.auto.symmetry import Symmetry, best_symmetry, with_copies
from export.methods.auto.variation import Variation
from export.methods.auto.weighting import Scatter, column_variances
from export.methods.base import Examples, Fitted, Method
from export.methods.folds import inner_folds
from export.methods.limits import Footprint, Positive, input_values

MOST_FRAMES = 12
RIDGE_PER_WINDOW, RIDGE_RANGE = 8e-5, (0.03, 0.3)  # for hidden rows of unit length
FEW_WINDOWS, CAUTIOUS_RIDGE = 1000, 2.0
ENOUGH_WINDOWS, MOST_COPIES = 2000, 3  # varied copies fill a small data set up to the first
# Of any one class, from ignoring the temperature, and from ignoring the contrast too
BEARABLE_LOSS, BEARABLE_FADED_LOSS = 0.15, 0.1
FADED_SHARE = 0.45  # of the windows of people, which are shown as on other days
# People's contrast from a hot day to a cold one, and the milder range that is tried first
FADING, TRIED_FADING = (0.25, 1.4), (0.5, 1.5)
ONE_CLASS_GAIN = 0.4  # classes that are taught later will spread wider than the only known one
UNBALANCED = 5  # times as many windows in the largest class as in the smallest


class AutoMethod(Method, frozen=True):
    """Features for each kind of sensor, weighted and narrowed, under random Fourier features."""

    hidden: Annotated[int, Meta(ge=2, le=100_000, multiple_of=2)] = 1024
    ridge: Positive | None = None
    steady: bool | None = None  # ignore tilts and shifts; by default, unless classes differ by them
    room: bool = True  # take slow changes out of the frames, if they show people in a room
    symmetry: Symmetry | None = None  # of frames; by default, what held-out groups gain by

    def adapt(self, contract: Contract) -> Contract:
        """Read at most a dozen frames of each window."""
        return replace(contract, sensors=tuple(map(self._adapted, contract.sensors)))

    def check(self, contract: Contract, windows: int) -> None:
        """Refuse too many hidden units."""
        footprint = Footprint(self.hidden, 64 * self.hidden, 0, 8 * input_values(contract))
        footprint.check(contract, windows, "Use a smaller --option hidden=N or a shorter --window.")

    def fit(self, examples: Examples, seed: int, progress: Progress) -> Fitted:
        """Choose what to ignore, weigh the features, and draw the hidden layer."""
        random = np.random.RandomState(seed)
        symmetry, windows = self.symmetry or best_symmetry(examples, random), len(examples)
        examples = with_copies(examples, symmetry, random)
        sensors = SensorFeatures.fit(examples, random)
        variation = Variation.measure(sensors, examples, random)
        steady = not variation.blurs_classes() if self.steady is None else self.steady
        scales = variation.steady_scales() if steady else variation.sharp_scales()
        ignored = _ignored_warmth(sensors, variation, random)
        if ignored[variation.columns(CONTRAST)].any():
            examples = on_other_days(examples, FADED_SHARE, FADING, random)
        scales.spread[ignored] = np.inf
        scatter = Scatter.gather(sensors, scales, examples, random, progress)
        progress("Weighing features", 0, 1)
        before, after = column_variances(sensors.blocks, scatter)
        directions = Directions.find(scatter, before, after)
        frequencies = draw_frequencies(directions.full.shape[1], self.hidden // 2, random)
        if np.ptp(examples.labels) == 0:
            frequencies *= ONE_CLASS_GAIN
        features = HiddenMap(sensors, scatter.centre, directions, frequencies)
        ridge = float(np.clip(RIDGE_PER_WINDOW * windows, *RIDGE_RANGE))
        if len(examples) <= FEW_WINDOWS and _is_mostly_noise(features, examples, ridge):
            ridge = CAUTIOUS_RIDGE
        return Fitted(
            features,
            self.ridge or ridge * self.hidden / 2,
            balanced=_is_unbalanced(examples.labels),
            details={
                **(_frame_details(examples, symmetry, ignored[variation.columns(TEMPERATURE)])),
                "tilt and position": "mostly ignored" if steady else "used",
                "feature weights": _shares(sensors.blocks, after * ~ignored),
            },
            blind=features.blind,
            examples=examples,
            copies=_varied_copies(sensors, examples, random) if steady else None,
        )

    def _adapted(self, spec: SensorSpec) -> SensorSpec:
        samples = min(spec.samples, MOST_FRAMES) if spec.shape else spec.samples
        return replace(spec, samples=samples, room=spec.room if self.room else None)


def _ignored_warmth(
    sensors: SensorFeatures, variation: Variation, random: np.random.RandomState
) -> Bools:
    """The columns that a warmer day changes, unless a class is told by them."""
    ignored = variation.columns(TEMPERATURE)
    if ignored.any() and variation.loss_without(ignored, variation.plain) > BEARABLE_LOSS:
        ignored[:] = False
    if rooms := [spec.name for spec in variation.examples.contract.sensors if spec.room]:
        in_rooms = np.isin([block.sensor for block in sensors.blocks], rooms)
        with_contrast = ignored | (variation.columns(CONTRAST) & in_rooms)
        faded = sensors.transform(
            on_other_days(variation.examples, 1.0, TRIED_FADING, random).inputs
        )
        # Faded people pass for the empty room however the contrast is treated.
        contrast = variation.plain[:, variation.columns(CONTRAST) & in_rooms].mean(axis=1)
        labels = variation.examples.labels
        faintest = min(np.unique(labels), key=lambda label: contrast[labels == label].mean())
        if variation.loss_without(with_contrast, faded, int(faintest)) <= BEARABLE_FADED_LOSS:
            return with_contrast
    return ignored


def _varied_copies(
    sensors: SensorFeatures, examples: Examples, random: np.random.RandomState
) -> Examples | None:
    count = min(ENOUGH_WINDOWS - len(examples), MOST_COPIES * len(examples))
    if count <= 0:
        return None
    copies = examples.subset(np.resize(random.permutation(len(examples)), count))
    return dataclasses.replace(copies, inputs=sensors.varied(copies.inputs, random))


def _frame_details(examples: Examples, symmetry: Symmetry, ignored: Bools) -> dict[str, str]:
    if not (cameras := [spec for spec in examples.contract.sensors if spec.shape]):
        return {}
    return {
        "symmetry": symmetry,
        "absolute temperature": "ignored" if ignored.all() else "used",
        "slow changes": "taken out" if any(spec.room for spec in cameras) else "seen",
    }


def _is_mostly_noise(features: HiddenMap, examples: Examples, ridge: float) -> bool:
    """Whether held-out groups are so hard that a close fit would only learn the others' quirks."""
    folds = inner_folds(examples.labels, examples.groups)
    if np.ptp(folds) == 0:
        return False
    truth, errors = np.eye(len(examples.classes))[examples.labels], np.zeros(2)
    for fold, hidden in features.blind(examples.inputs).items():
        kernel, held = hidden @ hidden.T / (hidden.shape[1] / 2), folds == fold
        known = kernel[~held][:, ~held].astype(np.float64)
        for index, value in enumerate((ridge, CAUTIOUS_RIDGE)):
            weights = np.linalg.solve(known + value * np.eye(len(known)), truth[~held])
            errors[index] += np.square(kernel[held][:, ~held] @ weights - truth[held]).sum()
    return bool(errors[1] < errors[0])


def _is_unbalanced(labels: Ints) -> bool:
    counts = np.unique(labels, return_counts=True)[1]
    return bool(counts.max() > UNBALANCED * counts.min())


def _shares(blocks: Sequence[Block], variances: Floats) -> list[str]:
    shares = Counter[str]()
    for block, share in zip(blocks, variances / variances.sum(), strict=True):
        shares[f"{block.sensor} {block.name}"] += share
    return [f"{share:4.0%} {name}" for name, share in shares.most_common() if share > 1e-3]
