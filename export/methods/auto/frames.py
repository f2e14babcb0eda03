"""Features of a clip of frames, or of a still, that describe shape rather than position."""

import math
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from export.estimators.layer import Array, Values, sample_rows
from export.estimators.pictures import averaging
from export.estimators.scaling import usable_scale
from export.graphs.builder import concatenate
from export.methods.auto.blocks import FITTING_EXAMPLES, Block, BlockLayer
from export.methods.auto.operations import image_max, image_mean, positive_part, responses
from export.methods.auto.patterns import learn_patterns
from firmware_bridge.errors import FieldelmError

LARGEST_SIDE = 32
SHAPE_SLICES, SHAPE_PATTERNS = 3, 96
CHANGE_SLICES, CHANGE_PATTERNS = 6, 32
SIDE = 7
GRID = 4
FAINT = 0.5


class FrameFeatures(BlockLayer):
    """Pooled responses to typical patches of (frames, rows, columns) clips.

    An example shaped (rows, columns) is a still, and a flat one is a single row of pixels.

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
        self._fit_geometry(X.dtype)
        self.offset_ = float(X.dtype.type(clips.mean(dtype=np.float64)))
        self.scale_ = float(usable_scale(clips.std(dtype=np.float64), self.offset_))
        images = self._views(self._slices(clips))
        self.faint_ = [
            FAINT**2 * float(np.median(image_mean(v * v).mean(1))) + 1e-6 for v in images
        ]
        counts = (SHAPE_PATTERNS, CHANGE_PATTERNS)
        self.patterns_ = [
            learn_patterns(self._unit(view, faint)[0], count, self.side_, random)
            for view, faint, count in zip(images, self.faint_, counts, strict=False)
        ]
        self.blocks_ = self._name_blocks()

    def _fit_geometry(self, dtype: Any) -> None:
        frames, rows, columns = self.clip_shape_
        shrink = math.ceil(max(rows, columns) / LARGEST_SIDE)
        self.size_ = (math.ceil(rows / shrink), math.ceil(columns / shrink))
        self.slices_ = min(frames, CHANGE_SLICES)
        self.over_time_ = averaging(frames, self.slices_).astype(dtype)
        self.over_rows_ = averaging(rows, self.size_[0]).astype(dtype)
        self.over_columns_ = averaging(columns, self.size_[1]).T.astype(dtype)
        self.coarser_ = averaging(self.slices_, min(self.slices_, SHAPE_SLICES)).astype(dtype)
        self.side_ = min(SIDE, max(self.size_) // 4 * 2 + 1)
        self.stride_ = 2 if max(self.size_) > 8 else 1
        self.grid_ = np.kron(*(averaging(n, min(n, GRID)) for n in self.size_)).T.astype(dtype)

    def _slices(self, X: Values) -> Values:
        """(n, slices, pixels), in units of the training data's spread."""
        frames, rows, columns = self.clip_shape_
        slices = (X.reshape(-1, frames, rows * columns) - self.offset_) * (1 / self.scale_)
        if frames > self.slices_:
            slices = self.over_time_ @ slices
        if self.size_ != (rows, columns):
            slices = self.over_rows_ @ (slices.reshape(-1, rows, columns) @ self.over_columns_)
        return slices.reshape(-1, self.slices_, math.prod(self.size_))

    def _views(self, slices: Values) -> list[Values]:
        """What stands out from the frame's mean, and what changes within the clip."""
        contrast = slices - slices.mean(2, keepdims=True)
        if self.slices_ == 1:
            return [contrast.reshape(-1, 1, *self.size_)]
        change = (np.eye(self.slices_, dtype=self.coarser_.dtype) - 1 / self.slices_) @ contrast
        return [
            (self.coarser_ @ contrast).reshape(-1, len(self.coarser_), *self.size_),
            change.reshape(-1, self.slices_, *self.size_),
        ]

    @staticmethod
    def _unit(view: Values, faint: float) -> tuple[Values, Values]:
        spread = np.sqrt(image_mean(view * view).mean(1, keepdims=True) + faint)
        return view / spread, spread

    def _parts(self, X: Values) -> list[Values]:
        slices = self._slices(X)
        parts = [concatenate([slices.mean(2), slices.max(2), slices.min(2)])]
        views = self._views(slices)
        for view, faint, patterns in zip(views, self.faint_, self.patterns_, strict=True):
            unit, spread = self._unit(view, faint)
            maps = responses(unit, patterns, self.stride_)
            above = positive_part(maps)
            pooled = [np.log(spread), image_max(maps), np.sqrt(image_mean(above * above) + 1e-4)]
            parts.append(concatenate(pooled).reshape(-1, 1 + 2 * len(patterns)))
            flat = unit.reshape(-1, len(self.grid_))
            parts.append((flat @ self.grid_).reshape(-1, patterns.shape[1] * self.grid_.shape[1]))
        return parts

    def _name_blocks(self) -> list[Block]:
        levels = Block("levels", 0.2)
        blocks = [levels] * 3 * self.slices_
        for name, patterns in zip(("shape", "change"), self.patterns_, strict=False):
            prior = 1.0 if name == "shape" else 0.5
            blocks += [levels] + [Block(f"{name} peaks", prior)] * len(patterns)
            blocks += [Block(f"{name} energies", prior)] * len(patterns)
            blocks += [Block(f"{name} position", 0.03)] * patterns.shape[1] * self.grid_.shape[1]
        return blocks

    def working_values(self) -> int:
        positions = math.prod(self.size_) // self.stride_**2
        return 2 * self.input_size + positions * sum(p[0].size + 3 * len(p) for p in self.patterns_)

    def varied(self, X: Array, random: np.random.RandomState) -> Array:
        _, rows, columns = self.clip_shape_
        clips = X.reshape(-1, *self.clip_shape_)
        down, across = (_shifted(length, len(X), random) for length in (rows, columns))
        moved = [clip[:, r][:, :, c] for clip, r, c in zip(clips, down, across, strict=True)]
        return np.reshape(moved, X.shape)


def _shifted(length: int, count: int, random: np.random.RandomState) -> Any:
    reach = length // 8
    return (np.arange(length) + random.randint(-reach, reach + 1, (count, 1))).clip(0, length - 1)
