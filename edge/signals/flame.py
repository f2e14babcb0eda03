"""The outline of a frame's hottest region, and five features of how it flickers.

The features are those named by Liu, Xie and Peng; the formulas are ours. They are computed before
the graph because ONNX cannot find connected regions.
"""

from typing import NamedTuple

import numpy as np

from edge.arrays import Bools, Floats, Floats32, Ints

FEATURE_NAMES = ("circularity", "sharp corners", "area flicker", "centre flicker", "edge flicker")
SMALLEST_REGION = 4  # pixels
_LEAST_VARIANCE = 1e-8


class Outline(NamedTuple):
    """The measures of one region; all zero for an empty frame."""

    area: float = 0.0
    circularity: float = 0.0
    corners: float = 0.0
    row: float = 0.0
    column: float = 0.0
    spread: float = 0.0  # the first Hu moment
    elongation: float = 0.0  # the square root of the second


def flame_features(windows: Floats32 | Floats, contrast: float) -> Floats32:
    """(n, frames, rows, columns) to (n, 5), in the order of FEATURE_NAMES."""
    rows = [
        _window_features([outline(hot_region(frame, contrast)) for frame in window])
        for window in windows
    ]
    return np.array(rows, np.float32).reshape(len(windows), len(FEATURE_NAMES))


def hot_region(frame: Floats32 | Floats, contrast: float) -> Bools:
    """The largest patch above the median by ``contrast``, and at least halfway to the peak."""
    background = np.median(frame)
    hot = frame >= background + max(contrast, (frame.max() - background) / 2)
    region = np.zeros(frame.shape, bool)
    if hot.any():
        patches = _patches(hot)
        region[hot] = patches == np.bincount(patches).argmax()
    return region if region.sum() >= SMALLEST_REGION else np.zeros_like(region)


def outline(region: Bools) -> Outline:
    """Measure a region."""
    rows, columns = np.nonzero(region)
    if not (area := len(rows)):
        return Outline()
    # A twelfth is the variance within one pixel.
    (tall, skew), (_, wide) = (np.cov(rows, columns, bias=True) + np.eye(2) / 12) / area
    return Outline(
        area=area,
        circularity=min(1.0, 4 * np.pi * area / _perimeter(region) ** 2),
        corners=_sharp_corners(region),
        row=rows.mean(),
        column=columns.mean(),
        spread=tall + wide,
        elongation=np.hypot(tall - wide, 2 * skew),
    )


def _patches(hot: Bools) -> Ints:
    """For each hot pixel, a number shared by the pixels that touch it, corners included."""
    rows, columns = np.nonzero(hot)
    patches = np.arange(len(rows))
    numbers = np.full(np.add(hot.shape, 2), -1)
    numbers[rows + 1, columns + 1] = patches
    around = np.stack([numbers[rows + i, columns + j] for i in range(3) for j in range(3)])
    around = np.where(around < 0, patches, around)
    while not np.array_equal(lowest := patches[around].min(axis=0), patches):
        np.minimum.at(lowest, patches, lowest.copy())  # merge whole patches, not just their rims
        patches = lowest[lowest]
    return patches


def _perimeter(region: Bools) -> float:
    """Crofton's estimate, from how often lines in four directions cross the edge."""
    padded = np.pad(region, 1)
    straight = (padded[1:] != padded[:-1]).sum() + (padded[:, 1:] != padded[:, :-1]).sum()
    falling, rising = padded[1:, 1:] != padded[:-1, :-1], padded[1:, :-1] != padded[:-1, 1:]
    return float(np.pi / 8 * (straight + (falling.sum() + rising.sum()) / np.sqrt(2)))


def _sharp_corners(region: Bools) -> int:
    """The peaks of the top edge that stand two pixels above something near on each side."""
    heights = np.where(region.any(axis=0), len(region) - region.argmax(axis=0), 0)
    far_left, left, top, right, far_right = np.lib.stride_tricks.sliding_window_view(
        np.pad(heights, 2), 5
    ).T
    drop = top - np.maximum(np.minimum(far_left, left), np.minimum(right, far_right))
    return int(np.count_nonzero((top > left) & (top >= right) & (drop >= 2)))


def _window_features(outlines: list[Outline]) -> list[float]:
    area, circularity, corners, row, column, spread, elongation = np.array(outlines).T
    before, after = area[:-1], area[1:]
    both = (before > 0) & (after > 0)
    changes = (
        (after - before) / np.maximum(np.maximum(before, after), 1),
        both * np.hypot(np.diff(row), np.diff(column)) / np.sqrt(np.maximum(before + after, 1) / 2),
        both * np.hypot(np.diff(spread), np.diff(elongation)),
    )
    flicker = [np.log10(change.var() + _LEAST_VARIANCE) for change in changes]
    return [circularity.mean(), corners.mean(), *flicker]
