"""Features of a clip of frames, or of a still, that describe shape rather than position."""

import math
from dataclasses import dataclass
from itertools import combinations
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
SLICES, MOMENTS = 3, 6  # of a clip's time: for its patterns, and for how it changes
GRID = 4
FAINT = 0.25  # of the usual contrast; a clip with less is not amplified to match the others
TEMPERATURE, CONTRAST = "temperature", "contrast"  # the blocks that a warmer room changes
POSITION = "position"
SHIFT, RETIMING = 1 / 8, 1 / 4  # at most, in a varied example: of the frame, and of the clip
STILL = 0.02  # of the contrast; moments that differ by less are alike


@dataclass(eq=False, repr=False)
class FrameFeatures(BlockLayer):
    """Responses to typical patches, and a close-up of the warm region, of clips of frames.

    An example is shaped (frames, rows, columns). One shaped (rows, columns) is a still, and a flat
    one is a single row of pixels.

    Parameters
    ----------
    random_state : seeds the choice of patches.
    """

    random_state: Any = None

    def _fit(self, X: Array) -> None:
        if X.ndim > 4:
            raise FieldelmError(f"A clip must be (frames, rows, columns), not {X.shape[1:]}.")
        random = check_random_state(self.random_state)
        self.clip_shape_ = (1, 1, *X.shape[1:])[-3:]
        clips = sample_rows(X, FITTING_EXAMPLES, random)
        self.offset_ = float(X.dtype.type(clips.mean(dtype=np.float64)))
        self._fit_geometry(usable_scale(clips.std(dtype=np.float64), self.offset_), X.dtype)
        contrast = self._sliced(self._level_and_contrast(clips)[1])
        self.faint_ = FAINT**2 * float(np.median(contrast.var(axis=(1, 2, 3)))) + 1e-4
        unit = contrast / np.sqrt(contrast.var(axis=(1, 2, 3), keepdims=True) + self.faint_)
        self.patterns_ = Patterns.learn(unit, random)
        self.close_up_ = CloseUp.of(unit)
        self.blocks_ = self._name_blocks()

    def _fit_geometry(self, scale: Any, dtype: Any) -> None:
        frames, rows, columns = self.clip_shape_
        shrink = math.ceil(max(rows, columns) / (LARGEST_CLIP_SIDE if frames > 1 else LARGEST_SIDE))
        self.size_ = (math.ceil(rows / shrink), math.ceil(columns / shrink))
        self.slices_, self.moments_ = min(frames, SLICES), min(frames, MOMENTS)
        self.over_time_ = (averaging(frames, self.moments_) / scale).astype(dtype)
        self.over_moments_ = averaging(self.moments_, self.slices_).astype(dtype)
        self.distances_ = (_distances(self.moments_) / math.prod(self.size_)).astype(dtype)
        self.over_rows_ = averaging(rows, self.size_[0]).astype(dtype)
        self.over_columns_ = averaging(columns, self.size_[1]).T.astype(dtype)
        self.grid_ = np.kron(*(averaging(n, min(n, GRID)) for n in self.size_)).T.astype(dtype)
        self.from_mean_ = (np.eye(self.slices_) - 1 / self.slices_).astype(dtype)

    def _level_and_contrast(self, X: Values) -> tuple[Values, Values]:
        """Each moment's mean, and its row of what stands out, in the training data's spreads."""
        frames, rows, columns = self.clip_shape_
        moments = self.over_time_ @ (X.reshape(-1, frames, rows * columns) - self.offset_)
        if self.size_ != (rows, columns):
            narrow = moments.reshape(-1, self.moments_, rows, columns) @ self.over_columns_
            moments = (self.over_rows_ @ narrow).reshape(-1, self.moments_, len(self.grid_))
        level = moments.mean(2, keepdims=True)
        return level, moments - level

    def _sliced(self, moments: Values) -> Values:
        slices = self.over_moments_ @ moments if self.moments_ > self.slices_ else moments
        return slices.reshape(-1, self.slices_, *self.size_)

    def _parts(self, X: Values) -> list[Values]:
        level, moments = self._level_and_contrast(X)
        contrast = self._sliced(moments)
        power = (contrast * contrast).mean((1, 2, 3), keepdims=True) + self.faint_
        unit = contrast / np.sqrt(power)
        maps = self.patterns_.maps(unit)
        pooled = concatenate([np.log(power), image_max(maps), image_mean(maps)])
        centre = self.close_up_.centre(unit)
        near = self.close_up_.cut(unit, centre).reshape(-1, self.slices_, self.close_up_.pixels)
        views = [near, unit.reshape(-1, self.slices_, len(self.grid_)) @ self.grid_]
        pictures = concatenate(views, axis=2)
        parts = [level.mean(1), centre, pooled.reshape(-1, 1 + 2 * self.patterns_.count)]
        if self.slices_ > 1:
            pictures = concatenate([pictures, np.abs(self.from_mean_ @ pictures)], axis=2)
            products = (moments @ moments.transpose(0, 2, 1)).reshape(-1, len(self.distances_))
            parts.append(np.log(products @ self.distances_ / power.reshape(-1, 1) + STILL))
        return [*parts, pictures.reshape(-1, self.slices_ * len(self._picture_blocks()))]

    def _name_blocks(self) -> list[Block]:
        blocks = [Block(TEMPERATURE, 0.04), *[Block(POSITION, 0.2)] * 2, Block(CONTRAST, 0.04)]
        blocks += [Block("pattern peaks")] * self.patterns_.count
        blocks += [Block("pattern means")] * self.patterns_.count
        if self.slices_ > 1:
            blocks += [Block("movement")] * self.distances_.shape[1]
        return blocks + self._picture_blocks() * self.slices_

    def _picture_blocks(self) -> list[Block]:
        each = [Block("close-up", 0.5)] * self.close_up_.pixels
        each += [Block(POSITION, 0.05)] * self.grid_.shape[1]
        if self.slices_ > 1:
            each += [Block(f"{block.name} change", block.prior / 3) for block in each]
        return each

    def working_values(self) -> int:
        """Count the clip and its responses."""
        return 2 * self.input_size + self.patterns_.working_values

    def varied(self, X: Array, random: np.random.RandomState) -> Array:
        """Move each clip a little within its frame, and start and end it at other times."""
        frames, rows, columns = self.clip_shape_
        clips = X.reshape(-1, *self.clip_shape_)
        down, across = (_shifted(length, len(X), random) for length in (rows, columns))
        picks = zip(_retimed(frames, len(X), random), down, across, strict=True)
        moved = [clip[np.ix_(*pick)] for clip, pick in zip(clips, picks, strict=True)]
        return np.reshape(moved, X.shape)


def _shifted(length: int, count: int, random: np.random.RandomState) -> Any:
    reach = int(SHIFT * length)
    return (np.arange(length) + random.randint(-reach, reach + 1, (count, 1))).clip(0, length - 1)


def _retimed(frames: int, count: int, random: np.random.RandomState) -> Any:
    first, last = frames * random.uniform(-RETIMING, RETIMING, (2, count))
    times = np.linspace(first, frames - 1 + last, frames, axis=1)
    return np.rint(times).astype(np.intp).clip(0, frames - 1)


def _distances(count: int) -> Array:
    """Turns the products of some rows into their squared lengths and their squared distances."""
    rows = np.eye(count)
    mixes = [*rows, *(first - second for first, second in combinations(rows, 2))]
    return np.array([np.outer(mix, mix).ravel() for mix in mixes]).T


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

    def centre(self, images: Values) -> Values:
        """(n, 2): where the warmth of all of a clip's slices lies."""
        return shares((positive_part(images) * images).reshape(-1, len(self.places))) @ self.places

    def cut(self, images: Values, centre: Values) -> Values:
        """Cut every slice of a clip at the same place, so that movement shows."""
        return interpolate(images, centre.reshape(-1, 1, 1, 2) + self.offsets)


def _lattice(rows: int, columns: int) -> Array:
    return np.stack(np.meshgrid(np.linspace(-1, 1, columns), np.linspace(-1, 1, rows)), axis=2)
