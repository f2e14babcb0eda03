"""Turns a sensor's window into an image, (rows, columns, channels), for receptive fields."""

import math
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from export.estimators.classifier import ReadoutClassifier
from export.estimators.compose import each_part
from export.estimators.fields import image_shape
from export.estimators.layer import FLOAT_TYPES, Array, Layer, Values, check_choice
from export.estimators.scaling import UnitSpread, usable_scale
from export.graphs.builder import Tensor
from firmware_bridge.errors import FieldelmError

SEGMENT = 32  # samples in one column of a spectrogram
HOP = 4
MOST_COLUMNS = 32
TIME_SLICES = 3
LARGEST_SIDE = 32


class Spectrogram(Layer):
    """(samples, axes) to log magnitudes shaped (frequencies, times, axes).

    Each axis loses its mean and is divided by its training spread, so the unit does not matter.
    """

    @staticmethod
    def shape_of(shape: Sequence[int]) -> tuple[int, int, int]:
        """Give the image's shape for a window of this shape."""
        samples, axes = shape
        segment, hop = _segment_and_hop(samples)
        return segment // 2 + 1, 1 + (samples - segment) // hop, axes

    def _fit(self, X: Array) -> None:
        segment, self.hop_ = _segment_and_hop(X.shape[1])
        phases = 2 * np.pi * np.arange(segment) / segment
        waves = np.exp(-1j * np.arange(segment // 2 + 1)[:, None] * phases)
        waves *= (1 - np.cos(phases)) / 2  # a periodic Hann window
        self.waves_ = np.concatenate([waves.real, waves.imag]).astype(X.dtype)
        spread = np.sqrt(X.var(axis=1).mean(axis=0))
        self.scale_ = usable_scale(spread, np.abs(X).max(axis=(0, 1)))

    def working_values(self) -> int:
        """Count the window and its amplitudes."""
        return self.input_size + 6 * math.prod(self.output_shape_)

    def forward(self, X: Values) -> Values:
        """Compute the log magnitudes."""
        bins, times, axes = self.shape_of(self.input_shape_)
        series = ((X - X.mean(1, keepdims=True)) / self.scale_).transpose(0, 2, 1)
        parts = self._correlate(series.reshape(-1, 1, self.input_shape_[0]))
        power = (parts * parts).reshape(-1, axes, 2, bins, times).sum(2)
        return np.log(np.sqrt(power) + 1).transpose(0, 2, 3, 1)

    def _correlate(self, series: Values) -> Values:
        if isinstance(series, Tensor):
            return series.op("Conv", self.waves_[:, None], strides=[self.hop_])
        segments = sliding_window_view(series[:, 0], self.waves_.shape[1], axis=1)
        return self.waves_ @ segments[:, :: self.hop_].transpose(0, 2, 1)


class TimeSlices(Layer):
    """(frames, rows, columns) to the mean frame of each third of the window, as channels.

    Each loses its mean, which is mostly the room's temperature. Large frames are shrunk.
    """

    @staticmethod
    def shape_of(shape: Sequence[int]) -> tuple[int, int, int]:
        """Give the image's shape for a clip of this shape."""
        frames, rows, columns = shape
        shrink = math.ceil(max(rows, columns) / LARGEST_SIDE)
        return math.ceil(rows / shrink), math.ceil(columns / shrink), min(frames, TIME_SLICES)

    def _fit(self, X: Array) -> None:
        rows, columns, slices = self.shape_of(X.shape[1:])
        self.over_time_, self.over_rows_, self.over_columns_ = (
            averaging(length, parts).astype(X.dtype)
            for length, parts in zip(X.shape[1:], (slices, rows, columns), strict=True)
        )

    def forward(self, X: Values) -> Values:
        """Average over time, and shrink."""
        frames, rows, columns = self.input_shape_
        pixels = X.reshape(-1, frames, rows * columns)
        slices = self.over_time_ @ (pixels - pixels.mean(2, keepdims=True))
        images = slices.reshape(-1, len(self.over_time_), rows, columns)
        return (self.over_rows_ @ images @ self.over_columns_.T).transpose(0, 2, 3, 1)


def averaging(length: int, parts: int) -> Array:
    """The (parts, length) matrix that averages each of so many nearly equal runs."""
    members = np.arange(length) * parts // length == np.arange(parts)[:, None]
    weights: Array = members / members.sum(axis=1, keepdims=True)
    return weights


def _segment_and_hop(samples: int) -> tuple[int, int]:
    """Short windows get shorter segments; long ones get longer segments, further apart."""
    segment = max(min(SEGMENT, samples // 2), min(samples // 16, 2 * SEGMENT), 1)
    least_hop = max(1, HOP * segment // SEGMENT)
    return segment, max(least_hop, math.ceil((samples - segment) / (MOST_COLUMNS - 1)))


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
