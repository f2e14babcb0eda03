"""Fills dead pixels from their neighbours, the same way on the host and on the device."""

from functools import cache

import numpy as np

from edge.arrays import Bools, Floats

FAILED_READ = -99.0  # what SparkFun's Grid-EYE library gives for a pixel it could not read
MAX_DEAD_SHARE = 0.0625  # four pixels of an 8x8 frame


def dead_pixels(frames: Floats) -> Bools:
    """Mark the pixels that hold no reading."""
    dead: Bools = ~np.isfinite(frames) | (frames == FAILED_READ)
    return dead


def beyond_repair(dead: Bools) -> Bools:
    """Which frames of (n, pixels) have lost too much."""
    lost: Bools = dead.sum(axis=1) > max(1, MAX_DEAD_SHARE * dead.shape[1])
    return lost


def fill_pixels(frames: Floats, dead: Bools, shape: tuple[int, int]) -> Floats:
    """Frames of (n, pixels) with each dead pixel set to the mean of its live neighbours."""
    filled = np.where(dead, 0.0, frames)
    frame, pixel = np.nonzero(dead)
    row, column = np.divmod(pixel, shape[1])
    rows, columns = row[:, None] + [-1, 1, 0, 0], column[:, None] + [0, 0, -1, 1]
    neighbours = rows.clip(0, shape[0] - 1) * shape[1] + columns.clip(0, shape[1] - 1)
    live = (~dead[frame[:, None], neighbours]).sum(axis=1)
    around = filled[frame[:, None], neighbours].sum(axis=1) / np.maximum(live, 1)
    overall = filled.sum(axis=1) / np.maximum((~dead).sum(axis=1), 1)
    filled[frame, pixel] = np.where(live > 0, around, overall[frame])
    return filled


@cache
def even_subpage(shape: tuple[int, int]) -> Bools:
    """The white squares of the chessboard in which an MLX90640 reads its pixels."""
    squares: Bools = np.indices(shape).sum(axis=0).ravel() % 2 == 0
    return squares


def half_read(frames: Floats, shape: tuple[int, int]) -> Bools:
    """Which frames have one sub-page still at zero, as they do when the sensor starts."""
    zero = frames == 0
    half: Bools = (zero == even_subpage(shape)).all(axis=1)
    half |= (zero != even_subpage(shape)).all(axis=1)
    return half
