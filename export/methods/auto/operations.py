"""Operations that work alike on an array and on a Tensor, so that features are written once."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from export.estimators.layer import Array, Values
from export.graphs.builder import Tensor


def absolute(x: Values) -> Values:
    return x.op("Abs") if isinstance(x, Tensor) else np.abs(x)


def positive_part(x: Values) -> Values:
    return x.op("Relu") if isinstance(x, Tensor) else np.maximum(x, 0)


def cosine(x: Values) -> Values:
    return x.op("Cos") if isinstance(x, Tensor) else np.cos(x)


def norm(x: Values, axis: int) -> Values:
    """The Euclidean length along an axis, which is kept."""
    return np.sqrt((x * x).sum(axis, keepdims=True))


def patches(images: Array, side: int, stride: int) -> Array:
    """(n, channels, rows, columns) to (n, channels, side, side, rows, columns), zero-padded."""
    padded = np.pad(images, [(0, 0), (0, 0), (side // 2,) * 2, (side // 2,) * 2])
    views = sliding_window_view(padded, (side, side), axis=(2, 3))[:, :, ::stride, ::stride]
    return views.transpose(0, 1, 4, 5, 2, 3)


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
