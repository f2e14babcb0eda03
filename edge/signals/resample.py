"""Stretches one window's samples to the count that a model reads."""

from functools import lru_cache

import numpy as np

from edge.arrays import Floats, Ints

LOBES, SHARP_LOBES = 4, 12  # of the Lanczos kernel
SAME_RATE_TOLERANCE = 0.02
SHARP_UP_TO = 2.1  # times the samples; beyond it, that kernel costs too much
MOST_JITTER = 0.3  # of a period
FEW_ROWS = 64


def resample(times: Floats, values: Floats, samples: int, is_retimed: bool = True) -> Floats:
    """``samples`` evenly spaced rows that cover the same time, low-passed if they are fewer.

    Near the same rate, older models were trained with the odd sample repeated or dropped, and so
    are their lessons. That smears a tone.
    """
    if is_retimed and len(values) != samples and (slots := slots_around_losses(times)) is not None:
        times = np.arange(slots[-1] + 1)
        values = _between_rows(values, np.interp(times, slots, np.arange(len(slots))))
    count = len(values)
    if count == samples:
        return values
    is_near = abs(count - samples) <= SAME_RATE_TOLERANCE * samples
    if count == 1 or (is_near and not is_retimed):
        return values[np.rint(np.linspace(0, count - 1, samples)).astype(np.intp)]
    if count <= FEW_ROWS:  # frames, as a rule: picking each row's neighbours would copy megabytes
        return _lanczos_matrix(count, samples) @ _evenly_spaced(times, values)
    is_sharp = is_retimed and count <= SHARP_UP_TO * samples  # or the top bands would be dulled
    rows, weights = _lanczos(count, samples, SHARP_LOBES if is_sharp else LOBES)
    mixed: Floats = weights[:, None, :] @ _evenly_spaced(times, values)[rows]
    return mixed[:, 0]


def slots_around_losses(times: Floats) -> Floats | None:
    """Each sample's number on an even clock, if that shows some to be missing."""
    if len(times) <= FEW_ROWS:
        return None
    steps = np.diff(times)
    steps /= np.partition(steps, len(steps) // 2)[len(steps) // 2]
    whole = np.rint(steps)
    is_even = whole.min() >= 1 and np.abs(steps - whole).max() < MOST_JITTER
    return np.append(0, whole.cumsum()) if is_even and 0 < (whole - 1).sum() < len(times) else None


def _evenly_spaced(times: Floats, values: Floats) -> Floats:
    order = np.arange(len(times))
    positions = np.interp(np.linspace(times[0], times[-1], len(times)), times, order)
    if np.abs(positions - order).max() < 0.5:  # the clock's jitter, not the sensor's
        return values
    return _between_rows(values, positions)


def _between_rows(values: Floats, positions: Floats) -> Floats:
    before = np.minimum(positions.astype(np.intp), len(values) - 2)
    share = (positions - before)[:, None]
    return np.asarray(values[before] * (1 - share) + values[before + 1] * share)


@lru_cache(maxsize=16)
def _lanczos(count: int, samples: int, lobes: int = LOBES) -> tuple[Ints, Floats]:
    """For each output row, the input rows that it mixes and their weights."""
    width = max(1.0, count / samples)
    centres = (np.arange(samples) + 0.5) * count / samples - 0.5
    reach = int(np.ceil(lobes * width))
    rows = np.floor(centres).astype(np.intp)[:, None] + np.arange(1 - reach, reach + 1)
    distance = (rows - centres[:, None]) / width
    weights = np.sinc(distance) * np.sinc(distance / lobes)
    weights[np.abs(distance) >= lobes] = 0
    return rows.clip(0, count - 1), weights / weights.sum(axis=1, keepdims=True)


@lru_cache(maxsize=16)
def _lanczos_matrix(count: int, samples: int) -> Floats:
    rows, weights = _lanczos(count, samples)
    return np.array([np.bincount(x, w, count) for x, w in zip(rows, weights, strict=True)], float)
