"""Local receptive fields: random orthogonal filters, then square-root pooling.

After ELM-LRF (Huang, Bai, Kasun and Vong, 2015). Maps are arranged (n, maps, rows, columns).
"""

import math
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from sklearn.utils import check_random_state

from export.estimators.layer import Array, Layer, Values, check_count
from export.graphs.builder import Tensor, concatenate
from firmware_bridge.errors import FieldelmError
from firmware_bridge.layout import frame_shape


@dataclass(eq=False, repr=False)
class LocalReceptiveFields(Layer):
    """Pooled responses of random filters at several scales, kept apart for each channel.

    An example is shaped (rows, columns) or (rows, columns, channels). A flat one is read as a
    square image if its length is a square from 16 up, and otherwise as a single row of pixels.

    Parameters
    ----------
    field_sizes : the sides of the filters; a side is cut to fit a smaller image.
    n_maps : the number of filters for each size and channel.
    pool : how far the pooling reaches on each side of a position.
    stride : the step between pooled positions.
    random_state : seeds the filters.
    """

    field_sizes: Sequence[int] = (3, 5)
    _: KW_ONLY
    n_maps: int = 2
    pool: int = 1
    stride: int = 2
    random_state: Any = None

    def _fit(self, X: Array) -> None:
        self.image_shape_ = image_shape(X.shape[1:])
        self.output_size(self.image_shape_)
        random = check_random_state(self.random_state)
        self.filters_ = [
            orthogonal_filters(self.image_shape_, size, self.n_maps, random)
            for size in self.field_sizes
        ]

    def output_size(self, shape: Sequence[int]) -> int:
        """The number of features for images of this shape; needs no fitting."""
        if np.ndim(self.field_sizes) != 1 or not len(self.field_sizes):
            raise FieldelmError(f"field_sizes must be like (3, 5), not {self.field_sizes!r}.")
        check_count(n_maps=self.n_maps, stride=self.stride)
        check_count(0, pool=self.pool)
        positions = (map_shape(shape, size, self.stride) for size in self.field_sizes)
        return shape[2] * self.n_maps * sum(rows * columns for rows, columns in positions)

    def working_values(self) -> int:
        """Count the patches and their maps."""
        return self.input_size * (2 * self.n_maps + max(self.field_sizes) ** 2)

    def forward(self, X: Values) -> Values:
        """Convolve and pool at each scale."""
        images = X.reshape(-1, *self.image_shape_).transpose(0, 3, 1, 2)
        maps = (convolve(images, filters) for filters in self.filters_)
        return concatenate([pooled(one, self.pool, self.stride) for one in maps])


def image_shape(shape: Sequence[int]) -> tuple[int, int, int]:
    """The rows, columns and channels of an example of this shape."""
    match shape:
        case (pixels,):
            return (*(frame_shape(pixels) or (1, pixels)), 1)
        case (rows, columns):
            return rows, columns, 1
        case (rows, columns, channels) if not rows <= 4 < min(columns, channels):
            return rows, columns, channels
    raise FieldelmError(
        f"An image cannot be shaped {tuple(shape)}. Shape each as (rows, columns), or as "
        "(rows, columns, channels) with the channels last."
    )


def map_shape(shape: Sequence[int], field_size: int, stride: int = 1) -> tuple[int, int]:
    """Give the rows and columns of a field's positions on an image."""
    check_count(field_size=field_size)
    rows, columns = (max(side - field_size, 0) // stride + 1 for side in shape[:2])
    return rows, columns


def orthogonal_filters(
    shape: Sequence[int], size: int, count: int, random: np.random.RandomState
) -> Array:
    """(channels, count, rows, columns): for each channel, the nearest orthogonal set to noise."""
    rows, columns = min(size, shape[0]), min(size, shape[1])
    noise = random.standard_normal((shape[2], count, rows * columns))
    left, _, right = np.linalg.svd(noise, full_matrices=False)
    filters: Array = (left @ right).reshape(shape[2], count, rows, columns).astype(np.float32)
    return filters


def convolve(images: Values, filters: Array) -> Values:
    """Slide each channel's own filters over it, without padding."""
    channels, count, *field = filters.shape
    if isinstance(images, Tensor):
        return images.op("Conv", filters.reshape(-1, 1, *field), group=channels)
    patches = sliding_window_view(images, (1, 1, *field))[..., 0, 0, :, :]
    patches = patches.transpose(0, 1, 4, 5, 2, 3)
    columns = patches.reshape(len(images), channels, math.prod(field), -1)
    maps = filters.reshape(channels, count, -1) @ columns
    return maps.reshape(len(images), -1, *patches.shape[4:])


def pooled(maps: Values, reach: int, stride: int) -> Values:
    """The root of the summed squares around each position, as one row per example."""
    squares, side = maps * maps, 2 * reach + 1
    if isinstance(squares, Tensor):
        window = {"kernel_shape": [side] * 2, "pads": [reach] * 4, "strides": [stride] * 2}
        means = squares.op("AveragePool", count_include_pad=1, **window)
        return (means * side**2).op("Sqrt").flatten()
    down, across = (_within(length, reach, stride).astype(maps.dtype) for length in maps.shape[2:])
    sums = (squares.reshape(-1, maps.shape[3]) @ across.T).reshape(-1, maps.shape[2], len(across))
    return np.sqrt(down @ sums).reshape(len(maps), -1)


def _within(length: int, reach: int, stride: int) -> Values:
    return np.abs(np.arange(0, length, stride)[:, None] - np.arange(length)) <= reach
