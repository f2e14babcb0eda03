"""``--method mslrf`` and ``mkeln``: receptive fields on spectrograms and on slices of frames."""

import math
from typing import Literal

import numpy as np

from edge.contract import Contract
from edge.progress import Progress
from export.estimators.enhanced import AUTOENCODER_IMAGES
from export.estimators.fields import map_shape
from export.estimators.mkeln import MKELNClassifier
from export.estimators.mslrf import MSLRFClassifier
from export.estimators.pictures import Modality, picture_shape
from export.methods.base import Examples, Fitted, Method, UnsuitableMethodError
from export.methods.joined import Joined, ridge_for
from export.methods.limits import Count, Footprint, Positive, Share, Side, Whole, input_values

USUAL_MOST_HIDDEN = 2560
STRIDES = range(2, 9)
FEWEST_SPECTROGRAM_SAMPLES = 8


class PictureMethod(Method, frozen=True):
    """A method that reads each sensor's window as an image."""

    def adapt(self, contract: Contract) -> Contract:
        """Refuse a window that is too short for a spectrogram."""
        for sensor in contract.sensors:
            if not sensor.shape and sensor.samples < FEWEST_SPECTROGRAM_SAMPLES:
                raise UnsuitableMethodError(
                    f"A window holds {sensor.samples} samples of {sensor.name}, and this method's "
                    f"spectrogram needs {FEWEST_SPECTROGRAM_SAMPLES}. Use a longer --window, or "
                    "--method auto."
                )
        return contract


class MSLRFMethod(PictureMethod, frozen=True):
    """MM-MSLRF-OSELM: random fields at several scales, fused across the sensors."""

    fields: tuple[Side, ...] = (3, 5)
    maps: Count = 2
    stride: Side | None = None  # by default, the least that keeps the model small
    pool: Side | None = None  # by default, far enough for neighbouring windows to overlap
    fusion: Literal["hybrid", "concatenate"] = "hybrid"
    ridge: Positive | None = None

    def check(self, contract: Contract, windows: int) -> None:
        """Refuse too many pooled positions."""
        modalities = _modalities(contract)
        joined, hidden = self._estimator(contract).widths(modalities)
        pixels = sum(math.prod(picture_shape(modality)) for modality in modalities) + joined
        scratch = 2 * input_values(contract) + pixels * (2 * self.maps + max(self.fields) ** 2)
        footprint = Footprint(hidden, joined + hidden, per_window=2 * joined, scratch=scratch)
        footprint.check(contract, windows, "Use a larger --option stride=N or a smaller maps=N.")

    def fit(self, examples: Examples, seed: int, progress: Progress) -> Fitted:
        """Draw the fields, and choose the ridge."""
        progress("Fitting the receptive fields", 0, 1)
        estimator = self._estimator(examples.contract).set_params(random_state=seed)
        features = Joined.of(examples).then_features_of(estimator, examples)
        details = {
            "field sizes": ", ".join(map(str, self.fields)),
            "pooling": f"reach {estimator.pool}, stride {estimator.stride}",
            "fusion": self.fusion if len(examples.contract.sensors) > 1 else "none (one sensor)",
        }
        return Fitted(features, self.ridge or ridge_for(features, examples), details=details)

    def _estimator(self, contract: Contract) -> MSLRFClassifier:
        modalities = _modalities(contract)
        for stride in [self.stride] if self.stride else STRIDES:
            estimator = MSLRFClassifier(
                self.fields,
                n_maps=self.maps,
                pool=self.pool or max(1, stride - 1),
                stride=stride,
                modalities=modalities,
                fusion=self.fusion,
            )
            if estimator.widths(modalities)[1] <= USUAL_MOST_HIDDEN:
                break
        return estimator


class MKELNMethod(PictureMethod, frozen=True):
    """MKELN: local and global fields under a kernel map."""

    local_maps: Count = 6
    global_maps: Whole = 2
    field: Side = 4
    pool: Side = 3
    stride: Side = 4
    landmarks: Count = 768
    gaussian_share: Share = 0.7
    ridge: Positive | None = None

    def check(self, contract: Contract, windows: int) -> None:
        """Refuse too many landmarks or pooled positions."""
        shapes = [picture_shape(modality) for modality in _modalities(contract)]
        fields = self._estimator(contract, 0).fields(np.random.RandomState(0))
        width, landmarks = sum(map(fields.output_size, shapes)), min(self.landmarks, windows)
        codes = [self.global_maps * math.prod(map_shape(shape, self.field)) for shape in shapes]
        decoders = sum(n * rows * cols for n, (rows, cols, _) in zip(codes, shapes, strict=True))
        maps = sum(map(math.prod, shapes)) * (self.local_maps + self.global_maps + self.field**2)
        sampled = min(windows, max(landmarks, AUTOENCODER_IMAGES)) / max(windows, 1)
        Footprint(
            hidden=landmarks,
            weights=landmarks * (width + landmarks) + decoders,
            per_window=int(sampled * (3 * width + 6 * max(codes))),
            scratch=2 * (input_values(contract) + maps),
        ).check(contract, windows, "Use a smaller --option landmarks=N or a larger stride=N.")

    def fit(self, examples: Examples, seed: int, progress: Progress) -> Fitted:
        """Fit the fields and the kernel map, and choose the ridge."""
        progress("Fitting the fields and the kernel map", 0, 1)
        estimator = self._estimator(examples.contract, seed)
        features = Joined.of(examples).then_features_of(estimator, examples)
        details = {
            "maps": f"{self.local_maps} local and {self.global_maps} global",
            "landmarks": str(min(self.landmarks, len(examples))),
        }
        return Fitted(features, self.ridge or ridge_for(features, examples), details=details)

    def _estimator(self, contract: Contract, seed: int) -> MKELNClassifier:
        return MKELNClassifier(
            self.local_maps,
            self.global_maps,
            field_size=self.field,
            pool=self.pool,
            stride=self.stride,
            n_landmarks=self.landmarks,
            gaussian_share=self.gaussian_share,
            modalities=_modalities(contract),
            random_state=seed,
        )


def _modalities(contract: Contract) -> list[Modality]:
    return [("frames" if s.shape else "motion", s.window_shape) for s in contract.sensors]
