"""Features of a clip of frames, or of a still, that describe shape rather than position."""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.utils import check_random_state

from export.estimators.layer import Array, Values, sample_rows
from export.estimators.pictures import averaging
from export.estimators.scaling import usable_scale
from export.graphs.builder import concatenate
from export.methods.auto.blocks import (
    FITTING_EXAMPLES,
    Block,
    BlockLayer,
    image_max,
    image_mean,
    interpolate,
    positive_part,
    shares,
)
from export.methods.auto.patterns import Patterns
from firmware_bridge.errors import FieldelmError

LARGEST_SIDE, LARGEST_CLIP_SIDE = 32, 16  # a clip tells more by its movement than by its detail
SLICES = 3
GRID = 4
FAINT = 0.25  # of the usual contrast; a clip with less is not amplified to match the others
TEMPERATURE, CONTRAST = "temperature", "contrast"  # the blocks that a warmer room changes
SHIFT = 1 / 8  # of the frame, at most, in a varied example


class FrameFeatures(BlockLayer):
    """Responses to typical patches, and a close-up of the warm region, of clips of frames.

    An example is shaped (frames, rows, columns). One shaped (rows, columns) is a still, and a flat
    one is a single row of pixels.

    Parameters
    ----------
    random_state : seeds the choice of patches.
    """

    def __init__(self, random_state: Any = None) -> None:
        self.random_state = random_state

    def _fit(self, X: Array) -> None:
        if X.ndim > 4:
            raise FieldelmError(f"A clip must be (frames, rows, columns), not {X.shape[1:]}.")
        random = check_random_state(self.random_state)
        self.clip_shape_ = (1, 1, *X.shape[1:])[-3:]
        clips = sample_rows(X, FITTING_EXAMPLES, random)
        self.offset_ = float(X.dtype.type(clips.mean(dtype=np.float64)))
        self._fit_geometry(usable_scale(clips.std(dtype=np.float64), self.offset_), X.dtype)
        contrast = self._level_and_contrast(clips)[1]
        self.faint_ = FAINT**2 * float(np.median(contrast.var(axis=(1, 2, 3)))) + 1e-4
        unit = contrast / np.sqrt(contrast.var(axis=(1, 2, 3), keepdims=True) + self.faint_)
        self.patterns_ = Patterns.learn(unit, random)
        self.close_up_ = CloseUp.of(unit)
        self.blocks_ = self._name_blocks()

    def _fit_geometry(self, scale: Any, dtype: Any) -> None:
        frames, rows, columns = self.clip_shape_
        shrink = math.ceil(max(rows, columns) / (LARGEST_CLIP_SIDE if frames > 1 else LARGEST_SIDE))
        self.size_ = (math.ceil(rows / shrink), math.ceil(columns / shrink))
        self.slices_ = min(frames, SLICES)
        self.over_time_ = (averaging(frames, self.slices_) / scale).astype(dtype)
        self.over_rows_ = averaging(rows, self.size_[0]).astype(dtype)
        self.over_columns_ = averaging(columns, self.size_[1]).T.astype(dtype)
        self.grid_ = np.kron(*(averaging(n, min(n, GRID)) for n in self.size_)).T.astype(dtype)
        self.from_mean_ = (np.eye(self.slices_) - 1 / self.slices_).astype(dtype)

    def _level_and_contrast(self, X: Values) -> tuple[Values, Values]:
        """Each time slice's mean, and what stands out from it, in the training data's spreads."""
        frames, rows, columns = self.clip_shape_
        slices = self.over_time_ @ (X.reshape(-1, frames, rows * columns) - self.offset_)
        slices = slices.reshape(-1, self.slices_, rows, columns)
        if self.size_ != (rows, columns):
            slices = self.over_rows_ @ (slices @ self.over_columns_)
        level = slices.mean((2, 3), keepdims=True)
        return level, slices - level

    def _parts(self, X: Values) -> list[Values]:
        level, contrast = self._level_and_contrast(X)
        spread = np.sqrt((contrast * contrast).mean((1, 2, 3), keepdims=True) + self.faint_)
        unit = contrast / spread
        maps = self.patterns_.maps(unit)
        whole = level.mean(1, keepdims=True)
        levels = [whole, np.log(spread), (level - whole) / spread]
        pooled = concatenate([*levels, image_max(maps), image_mean(maps)])
        near = self.close_up_.cut(unit).reshape(-1, self.slices_, self.close_up_.pixels)
        views = [near, unit.reshape(-1, self.slices_, len(self.grid_)) @ self.grid_]
        pictures = concatenate(views, axis=2)
        if self.slices_ > 1:
            pictures = concatenate([pictures, np.abs(self.from_mean_ @ pictures)], axis=2)
        width = self.slices_ + 2 + 2 * self.patterns_.count
        return [pooled.reshape(-1, width), pictures.reshape(-1, len(self.blocks_) - width)]

    def _name_blocks(self) -> list[Block]:
        blocks = [Block(TEMPERATURE, 0.04), Block(CONTRAST, 0.04)]
        blocks += [Block("level change", 0.02)] * self.slices_
        blocks += [Block("pattern peaks")] * self.patterns_.count
        blocks += [Block("pattern means")] * self.patterns_.count
        each = [Block("close-up", 0.5)] * self.close_up_.pixels
        each += [Block("position", 0.05)] * self.grid_.shape[1]
        if self.slices_ > 1:
            each += [Block(f"{block.name} change", block.prior / 3) for block in each]
        return blocks + each * self.slices_

    def working_values(self) -> int:
        """Count the clip and its responses."""
        return 2 * self.input_size + self.patterns_.working_values

    def varied(self, X: Array, random: np.random.RandomState) -> Array:
        """Move each clip a little within its frame."""
        _, rows, columns = self.clip_shape_
        clips = X.reshape(-1, *self.clip_shape_)
        down, across = (_shifted(length, len(X), random) for length in (rows, columns))
        moved = [clip[:, r][:, :, c] for clip, r, c in zip(clips, down, across, strict=True)]
        return np.reshape(moved, X.shape)


def _shifted(length: int, count: int, random: np.random.RandomState) -> Any:
    reach = int(SHIFT * length)
    return (np.arange(length) + random.randint(-reach, reach + 1, (count, 1))).clip(0, length - 1)


SIDE = 6
REACH = 0.4  # from the centre, where the frame reaches 1


@dataclass(frozen=True, eq=False)
class CloseUp:
    """A small picture around the centre of the warmth."""

    places: Array  # (slices * pixels, 2): x and y of each value, from -1 to 1
    offsets: Array  # (rows, columns, 2): where to sample, from the centre

    @classmethod
    def of(cls, images: Array) -> Self:
        """Lay out the close-up for images of this shape."""
        _, slices, rows, columns = images.shape
        places = np.tile(_lattice(rows, columns).reshape(-1, 2), (slices, 1))
        offsets = REACH * _lattice(min(rows, SIDE), min(columns, SIDE))
        return cls(places.astype(images.dtype), offsets.astype(images.dtype))

    @property
    def pixels(self) -> int:
        """The size of one slice's close-up."""
        return self.offsets[..., 0].size

    def cut(self, images: Values) -> Values:
        """Every slice of a clip is cut at the same place, so that movement shows."""
        warmth = shares((positive_part(images) * images).reshape(-1, len(self.places)))
        return interpolate(images, (warmth @ self.places).reshape(-1, 1, 1, 2) + self.offsets)


def _lattice(rows: int, columns: int) -> Array:
    return np.stack(np.meshgrid(np.linspace(-1, 1, columns), np.linspace(-1, 1, rows)), axis=2)
