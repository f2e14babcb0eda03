"""Finds sensor faults in one window's samples. A faulty window never gets a confident label."""

import math
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from edge.arrays import Floats
from edge.contract import Profile, SensorSpec
from edge.signals.conform import Conformed
from edge.signals.repair import even_subpage
from firmware_bridge.layout import ACCEL_CHANNELS
from firmware_bridge.text.names import find_channels
from firmware_bridge.units import conversion, quantity_of, unit_of_gravity

REPAIRED_KINDS = ("dead pixels", "out of range")
FROZEN_FRAMES, FROZEN_SAMPLES = 5, 12
# No motion keeps its mean outside these multiples of gravity; g against m/s2 is 9.8.
GRAVITY_RANGE = (0.25, 6.0)
# A sensor that lies still reads gravity. Each step of its range halves its raw counts.
STILL_RANGE, STILL_SPREAD = (0.6, 1.7), 0.03
NO_GRAVITY = 0.5  # of 1 g; no window of motion alone has a larger mean
FEWEST_COUNTS = 30  # in one g
SAME_LEVEL = 1e-4  # of a limit: -32768 against 32767
NEAR_LEVELS, PILE_SURPRISE = 5, 12.0  # the second is the log of a likelihood ratio
_THREE_ONES = np.ones(3)  # a product with them is faster than a sum along so short an axis
_FROZEN = (
    "The sensor is frozen: it repeats one reading. Power-cycle it or, if it only lies still, have "
    "it print more decimals."
)
_HAS_GRAVITY = (
    "The samples hold gravity, and the training data had none. Train on recordings with gravity, "
    "or send linear acceleration."
)
_OUT_OF_RANGE = (
    "Pixels are out of range. Something is too hot to read or, in a cold scene, the sketch "
    "misreads frost as 500 degC."
)
_LACKS_GRAVITY = (
    "The samples hold no gravity, and the training data did. Send the total acceleration, and not "
    "the linear one."
)


class Fault(NamedTuple):
    """Something wrong with a sensor's samples. The message gives the cause and the fix."""

    sensor: str
    kind: str
    message: str

    @property
    def spoils(self) -> bool:
        """False for what was repaired, and is only reported."""
        return self.kind not in REPAIRED_KINDS

    @property
    def blinds(self) -> bool:
        """True if the samples say nothing of the machine. Clipping is the machine's own doing."""
        return self.spoils and self.kind != "clipping"


def find_faults(signal: Conformed, rows: slice, spec: SensorSpec) -> list[Fault]:
    """Find the faults in these rows that the training data did not show too."""
    values = signal.values[rows]
    found = {} if signal.is_clean else dict(_damage(signal, rows, spec))
    if "missing" not in found:
        found |= _frozen(values, spec)
        if spec.shape:
            sound = values if signal.is_clean else values[~signal.spoilt[rows]]
            found |= _chessboard(sound, spec.shape)
        else:
            found |= _clipping(values, spec)
            found |= _wrong_unit(values, spec)
    if not found:
        return []
    usual = set(spec.profile.usual_faults) - {"missing", "clipping"}
    usual |= {"gravity"} if "unit" in usual else set()
    return [Fault(spec.name, kind, text) for kind, text in found.items() if kind not in usual]


def profile_of(windows: Iterable[Floats], spec: SensorSpec) -> Profile:
    """The peak and the resting magnitude of training windows, each (samples, ...)."""
    peak, resting = 0.0, []
    for window in windows:
        measured = window if spec.shape else window[:, _range_columns(spec)]
        peak = max(peak, float(np.abs(measured).max()))
        if (vectors := acceleration(window, spec)) is not None:
            resting.append((_magnitude(vectors), _pull(vectors)))
    # What keeps one direction is gravity, and not motion.
    steady = [magnitude for magnitude, mean in resting if mean > 0.6 * magnitude]
    if len(steady) <= len(resting) / 2:
        pull, gravity = max((mean for _, mean in resting), default=np.inf), _gravity_in(spec)
        return Profile(None, peak, lacks_gravity=bool(pull < NO_GRAVITY * gravity))
    low, middle, high = np.percentile(steady, [20, 50, 80])
    return Profile(float(middle) if high < 1.6 * low else None, peak, lacks_gravity=False)


def _damage(signal: Conformed, rows: slice, spec: SensorSpec) -> Iterator[tuple[str, str]]:
    spoilt = signal.spoilt[rows]
    if signal.out_of_range[rows].any():
        yield "out of range", _OUT_OF_RANGE
    elif signal.repaired[rows].any():
        yield "dead pixels", "Dead pixels are filled from their neighbours."
    if not spec.shape and spoilt.any():
        yield "missing", "Values are missing (NaN). Check the sensor's wiring."
    elif signal.half_read[rows].mean() >= 0.5:
        yield "chessboard", "Every other pixel is zero. Power-cycle the sensor."
    elif spoilt.mean() >= 0.5:
        yield "missing", "Too many pixels are NaN or out of range. Check the wiring and the unit."


def _frozen(values: Floats, spec: SensorSpec) -> Iterator[tuple[str, str]]:
    if values.shape[1] < 3:  # a thermometer may well be steady
        return
    enough = max(FROZEN_FRAMES if spec.shape else FROZEN_SAMPLES, 0.5 * len(values))
    if np.count_nonzero(values[1:, 0] == values[:-1, 0]) + 1 < enough:
        return
    changes = np.flatnonzero((values[1:] != values[:-1]).any(axis=1))
    if np.diff(np.concatenate([[-1], changes, [len(values) - 1]])).max() >= enough:
        yield "frozen", _FROZEN


def _chessboard(frames: Floats, shape: tuple[int, int]) -> Iterator[tuple[str, str]]:
    if len(frames) == 0 or min(shape) < 4:
        return
    picture = frames[-1].reshape(shape)
    steps = np.abs(picture[:, 2:] - picture[:, :-2])  # within one sub-page
    limit = 2.5 * float(steps.sum()) / steps.size + 1e-9
    offsets = frames.dot(_subpage_contrast(shape)).tolist()
    if sum(abs(x) > limit for x in offsets) > 0.6 * len(frames) or _is_half_frozen(frames, shape):
        yield "chessboard", "Frames show a lasting chessboard pattern. Power-cycle the sensor."


@lru_cache(maxsize=4)
def _subpage_contrast(shape: tuple[int, int]) -> Floats:
    even = even_subpage(shape)
    return np.asarray(even / even.sum() - ~even / (~even).sum())


def _is_half_frozen(frames: Floats, shape: tuple[int, int]) -> bool:
    first, last, even = frames[0], frames[-1], even_subpage(shape)
    if len(frames) < FROZEN_FRAMES or (first[0] != last[0] and first[1] != last[1]):
        return False
    still = (first == last) & (first == frames[len(frames) // 2])
    shares = still[even].mean(), still[~even].mean()
    return bool(max(shares) == 1 and min(shares) < 0.5)


@lru_cache(maxsize=16)
def _range_columns(spec: SensorSpec) -> list[int]:
    return [spec.channels.index(name) for name in spec.layout.main_channels or spec.channels]


def _clipping(values: Floats, spec: SensorSpec) -> Iterator[tuple[str, str]]:
    """Saturation piles samples up at the largest value, and at no value next to it."""
    sizes = np.abs(_columns(values, _range_columns(spec)))
    limit, profile = float(sizes.max()), spec.profile
    if limit < 1.3 * (profile.resting_magnitude or 0):
        return
    is_largest = sizes >= limit * (1 - SAME_LEVEL)
    if np.count_nonzero(is_largest) < 4 or (piled := is_largest.sum(axis=0)).max() < 4:
        return
    if "clipping" in profile.usual_faults and limit >= 0.9 * (profile.peak or 0):
        return
    rest = sizes[~is_largest[:, piled.argmax()], piled.argmax()]
    if _is_pile(int(piled.max()), rest, limit):
        yield "clipping", f"The signal is clipping at {limit:.4g}. Set a wider range on the sensor."


def _is_pile(count: int, rest: Floats, limit: float) -> bool:
    """Whether chance cannot explain so many samples at the limit, beside those just below it."""
    levels, counts = np.unique(rest, return_counts=True)
    if len(levels) < 3 or count < 3 * counts[-1] or levels[0] > 0.7 * limit:
        return False
    step = max(np.diff(levels, append=limit).min(), SAME_LEVEL * limit)
    steps, near = (limit - levels[-NEAR_LEVELS:][0]) / step, counts[-NEAR_LEVELS:].sum()
    even = (count + near) / (1 + steps)  # the samples on each step, were they spread evenly
    surprise = count * math.log(count / even) + near * math.log(near / (even * steps))
    return bool(count > even and surprise > PILE_SURPRISE)


def acceleration(values: Floats, spec: SensorSpec) -> Floats | None:
    """The columns ax, ay and az, if the input has all three."""
    columns = None if spec.shape else find_channels(ACCEL_CHANNELS, spec.channels)
    return _columns(values, columns) if columns else None


def _columns(values: Floats, columns: list[int]) -> Floats:
    return values if len(columns) == values.shape[1] else values[:, columns]


def _magnitude(vectors: Floats) -> float:
    return float(np.sqrt((vectors * vectors).dot(_THREE_ONES)).sum()) / len(vectors)


def _pull(vectors: Floats) -> float:
    """The length of the mean, to which motion adds little."""
    return float(np.linalg.norm(vectors.mean(axis=0)))


def _gravity_in(spec: SensorSpec) -> float:
    """1 g in the input's unit, or 0 if that is not known."""
    pair = conversion("g", spec.unit) if quantity_of(spec.unit) else None
    return pair[0] if pair else 0.0


def _wrong_unit(values: Floats, spec: SensorSpec) -> Iterator[tuple[str, str]]:
    expected, lacks_gravity = spec.profile.resting_magnitude, spec.profile.lacks_gravity
    if not (expected or lacks_gravity) or (vectors := acceleration(values, spec)) is None:
        return
    if not expected:
        if _pull(vectors) > 0.8 * _gravity_in(spec):
            yield "gravity", _HAS_GRAVITY
        return
    found = _magnitude(vectors)
    is_weak = found < STILL_RANGE[0] * expected and _pull(vectors) < min(found / 2, expected / 10)
    if is_weak and np.linalg.norm(vectors, axis=1).std() > 0.1 * found:  # gravity keeps its size
        yield "gravity", _LACKS_GRAVITY
        return
    in_counts = min(found, expected) > FEWEST_COUNTS
    is_still = in_counts and np.linalg.norm(vectors.std(axis=0)) < STILL_SPREAD * found
    low, high = STILL_RANGE if is_still else GRAVITY_RANGE
    if found > high * expected and not is_still and _pull(vectors) < STILL_RANGE[1] * expected:
        return  # violent vibration, about a gravity that is as it was
    if not low <= found / expected <= high:
        fix = (
            "Set the sensor to the range that it had then."
            if in_counts
            else "State the unit of both (unit=, --unit), or send the same."
        )
        yield (
            "unit",
            f"The resting magnitude is {found:.5g} ({_likely_unit(found)}), but was "
            f"{expected:.5g} ({_likely_unit(expected)}) in training. {fix}",
        )


def _likely_unit(magnitude: float) -> str:
    if unit := unit_of_gravity(magnitude):
        return f"probably {unit}"
    return "probably raw counts" if magnitude > FEWEST_COUNTS else "gravity removed, or scaled"
