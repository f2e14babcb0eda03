"""Describes the parts of a row that holds several sensors' data, and makes an image of each."""

import math
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

from export.estimators.classifier import ReadoutClassifier
from export.estimators.compose import each_part
from export.estimators.fields import image_shape
from export.estimators.layer import FLOAT_TYPES, Layer
from export.estimators.parameters import check_choice
from export.estimators.pictures import Spectrogram, TimeSlices
from export.estimators.scaling import UnitSpread
from firmware_bridge.errors import FieldelmError

# A kind ("image", "motion" or "frames") and the shape of one example
Modality = tuple[str, Sequence[int]]

_AXES = {"image": "", "motion": "(samples, axes)", "frames": "(frames, rows, columns)"}


class ImageClassifier(ReadoutClassifier):
    """A classifier built on receptive fields. It keeps float32 input in float32, for speed."""

    _float_types: ClassVar[list[type]] = FLOAT_TYPES

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.poor_score = True  # on a table of two columns, as pooling loses signs
        return tags


def checked_modalities(
    modalities: Sequence[Modality] | None, shape: Sequence[int]
) -> Sequence[Modality]:
    """The modalities of examples of this shape; by default each is one image."""
    if modalities is None:
        return [("image", image_shape(shape))]
    for kind, part in modalities:
        check_choice(_AXES, modality=kind)
        if kind != "image" and len(part) != len(_AXES[kind].split()):
            raise FieldelmError(f"A {kind} modality is shaped {_AXES[kind]}, not {tuple(part)}.")
    if (values := sum(math.prod(part) for _, part in modalities)) != math.prod(shape):
        raise FieldelmError(
            f"The modalities hold {values} values, but each example has {math.prod(shape)}. "
            "Flatten each modality and join them in the order given."
        )
    return [(kind, image_shape(part) if kind == "image" else part) for kind, part in modalities]


def picture_shape(modality: Modality) -> tuple[int, int, int]:
    """The shape of the image that a modality becomes."""
    kind, shape = modality
    shape_of = {"image": image_shape, "motion": Spectrogram.shape_of, "frames": TimeSlices.shape_of}
    return shape_of[kind](shape)


def each_as_image(modalities: Sequence[Modality], make_fields: Callable[[], Layer]) -> Layer:
    """Gives each modality its own fields and equal energy, and joins their features."""
    return each_part(
        [(shape, [*_to_image(kind), make_fields(), UnitSpread()]) for kind, shape in modalities]
    )


def _to_image(kind: str) -> list[Layer]:
    return [] if kind == "image" else [Spectrogram() if kind == "motion" else TimeSlices()]
