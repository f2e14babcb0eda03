"""MM-MSLRF-OSELM: multi-scale local receptive fields for each modality, fused, learned online."""

import math
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from export.estimators.classifier import LabelledRows
from export.estimators.compose import Chain
from export.estimators.fields import LocalReceptiveFields
from export.estimators.layer import Array, Layer, Values, check_choice, new_seed, sample_rows
from export.estimators.pictures import (
    ImageClassifier,
    Modality,
    checked_modalities,
    each_as_image,
    picture_shape,
)
from export.estimators.scaling import UnitEnergy, WithConstant
from export.graphs.builder import concatenate

SCALING_ROWS = 1000


class Folded(Layer):
    """Lays each row out as a nearly square one-channel image, with zeros after its end."""

    @staticmethod
    def shape_of(length: int) -> tuple[int, int, int]:
        """Give the image's shape for a row of this length."""
        rows = math.ceil(math.sqrt(length))
        return rows, math.ceil(length / rows), 1

    def _fit(self, X: Array) -> None:
        self.shape_ = self.shape_of(X.shape[1])

    def forward(self, X: Values) -> Values:
        """Pad and fold each row."""
        missing = math.prod(self.shape_) - self.input_size
        return (concatenate([X, X[:, :missing] * 0]) if missing else X).reshape(-1, *self.shape_)


@dataclass(eq=False, repr=False)
class MSLRFClassifier(ImageClassifier):
    """Random convolutions with square-root pooling, for images or several sensors at once.

    With one modality this is ELM-MSLRF, and with one field size too, ELM-LRF.

    Parameters
    ----------
    field_sizes, n_maps, pool, stride : see ``LocalReceptiveFields``.
    modalities : the parts of each flattened example, in order, as ``(kind, shape)``: an
        "image", "motion" (samples, axes), which becomes a spectrogram, or "frames" (frames,
        rows, columns). By default the example is one image.
    fusion : for several modalities, "hybrid" passes their joined features through a second layer
        of fields; "concatenate" stops after joining them.
    C : the inverse of the ridge term.
    random_state : seeds the filters.
    """

    field_sizes: Sequence[int] = (3, 5)
    _: KW_ONLY
    n_maps: int = 2
    pool: int = 1
    stride: int = 2
    modalities: Sequence[Modality] | None = None
    fusion: str = "hybrid"
    C: float = 100.0
    random_state: Any = None

    def fit_features(self, samples: LabelledRows, random: np.random.RandomState) -> Layer:
        """Draw each modality's fields, and those that fuse them."""
        check_choice(("hybrid", "concatenate"), fusion=self.fusion)
        modalities = checked_modalities(self.modalities, samples.rows.shape[1:])
        layers = [each_as_image(modalities, lambda: self._fields(new_seed(random)))]
        if self._is_hybrid(modalities):
            layers += [Folded(), self._fields(new_seed(random))]
        rows = sample_rows(samples.rows, SCALING_ROWS, random)
        return Chain([*layers, UnitEnergy(), WithConstant()]).fit(rows)

    def widths(self, modalities: Sequence[Modality]) -> tuple[int, int]:
        """How many features the modalities give, and how many the readout sees."""
        size_of = self._fields(None).output_size
        joined = sum(size_of(picture_shape(modality)) for modality in modalities)
        fused = size_of(Folded.shape_of(joined)) if self._is_hybrid(modalities) else joined
        return joined, fused + 1

    def _is_hybrid(self, modalities: Sequence[Modality]) -> bool:
        return self.fusion == "hybrid" and len(modalities) > 1

    def _fields(self, seed: int | None) -> LocalReceptiveFields:
        return LocalReceptiveFields(
            self.field_sizes,
            n_maps=self.n_maps,
            pool=self.pool,
            stride=self.stride,
            random_state=seed,
        )
