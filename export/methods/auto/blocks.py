"""What feature layers are built of: named blocks, and operations on an array or a Tensor alike."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from export.estimators.layer import Array, Layer, Values
from export.graphs.builder import Tensor, concatenate

FITTING_EXAMPLES = 512  # enough to fix scales and filters


class Block(NamedTuple):
    """Columns of one kind, which are weighted as a whole."""

    name: str
    prior: float = 1.0  # its share of the energy, before the data has a say
    sensor: str = ""
    is_doubtful: bool = False  # it misleads on some data, so leaving it out is tried too


class BlockLayer(Layer):
    """A transformer that says which block each of its columns belongs to."""

    blocks_: list[Block]  # one for each column

    def forward(self, X: Values) -> Values:
        """Compute the features of one batch."""
        return concatenate(self._parts(X))

    def _parts(self, X: Values) -> Sequence[Values]:
        """The columns, as several (n, columns) parts."""
        raise NotImplementedError

    def varied(self, X: Array, random: np.random.RandomState) -> Array:
        """The examples as a slightly different set-up might have recorded them."""
        raise NotImplementedError


def positive_part(x: Values) -> Values:
    """Set what is negative to zero."""
    return x.op("Relu") if isinstance(x, Tensor) else np.maximum(x, 0)


def sum_of_squares(x: Values) -> Values:
    """Along the last axis, which is kept."""
    if isinstance(x, Tensor):
        return x.op("ReduceSumSquare", axes=[-1])
    return np.einsum("...i,...i", x, x)[..., None]


def ranked(x: Values, count: int) -> Values:
    """Sort along the last axis, which has ``count`` values."""
    return x.least(count) if isinstance(x, Tensor) else np.sort(x)


def shares(x: Values) -> Values:
    """Each row of values that are not negative, divided by its sum. A row of zeros stays so."""
    if isinstance(x, Tensor):
        return x.op("LpNormalization", p=1)
    return x / np.maximum(x.sum(-1, keepdims=True), np.finfo(x.dtype).tiny)


def patches(images: Array, side: int, stride: int) -> Array:
    """(n, channels, rows, columns) to (n, channels, side, side, rows, columns), zero-padded."""
    padded = np.pad(images, [(0, 0), (0, 0), (side // 2,) * 2, (side // 2,) * 2])
    views = sliding_window_view(sliding_window_view(padded, side, 2), side, 3)
    return views[:, :, ::stride, ::stride].transpose(0, 1, 4, 5, 2, 3)


def responses(images: Values, filters: Array, stride: int) -> Values:
    """Each square filter's response at each position, as (n, filters, rows, columns)."""
    side = filters.shape[-1]
    if isinstance(images, Tensor):
        return images.op("Conv", filters, pads=[side // 2] * 4, strides=[stride] * 2)
    views = patches(images, side, stride)
    maps = filters.reshape(len(filters), -1) @ views.reshape(len(images), filters[0].size, -1)
    return maps.reshape(len(images), len(filters), *views.shape[4:])


def image_mean(maps: Values) -> Values:
    """(n, channels, rows, columns) to (n, channels, 1, 1)."""
    if isinstance(maps, Tensor):
        return maps.op("GlobalAveragePool")
    return maps.mean((2, 3), keepdims=True)


def image_max(maps: Values) -> Values:
    """(n, channels, rows, columns) to (n, channels, 1, 1)."""
    if isinstance(maps, Tensor):
        return maps.op("GlobalMaxPool")
    return maps.max((2, 3), keepdims=True)


def interpolate(images: Values, points: Values) -> Values:
    """Bilinear samples at an upright grid of (n, rows, columns, 2) points.

    A point is x then y, and -1 and 1 are the middles of the outer pixels, which go on outwards.
    """
    if isinstance(images, Tensor):
        return images.op("GridSample", points, align_corners=1, padding_mode="border")
    down = _tents(points[:, :, 0, 1], images.shape[2])
    across = _tents(points[:, 0, :, 0], images.shape[3])
    return down @ images @ across.transpose(0, 1, 3, 2)


def _tents(places: Array, length: int) -> Array:
    pixels = (places.clip(-1, 1)[:, None, :, None] + 1) * ((length - 1) / 2)
    weights: Array = np.maximum(1 - np.abs(pixels - np.arange(length, dtype=places.dtype)), 0)
    return weights
