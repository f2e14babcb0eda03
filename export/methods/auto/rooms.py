"""Tells from the training frames whether a camera watches people come and go in a room.

Only then are slow changes of the picture taken out, as they would take with them a class that is
a part getting warm.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from edge.arrays import Floats, Floats32
from edge.contract import Room, SensorSpec
from edge.recordings import Recording
from edge.signals.conform import conform
from edge.signals.signal import Signal
from export.methods.base import Examples

CLIP_S, CLIPS_PER_CLASS = 4.0, 40
PARTS = 4  # of a clip; their means show movement without the noise of single frames
BEHIND = 0.3  # the quantile of a pixel that is taken for what lies behind the subjects
HOTTEST_PERSON = 20.0  # degrees above the room
LEAST_WARMTH_SHARE = 0.2  # of the subjects' usual peak
SMALLEST, SIZE_SHARE = 0.1, 0.5  # a quantile of the subjects' sizes, and a share of that size
MOVING_SHARE, FIXED_SHARE = 0.02, 0.9  # of the pixels; of a class's pictures


def room_of(recordings: Sequence[Recording], spec: SensorSpec) -> Room | None:
    """The room, if some class shows a subject that moves, and none a part that is always warm."""
    classes = _pictures(recordings, spec) if spec.shape and spec.rate_hz else []
    if len(classes) < 2:
        return None
    scenery = _against_median(np.quantile(np.concatenate(classes), BEHIND, axis=(0, 1)))
    warmth = [pictures - scenery for pictures in classes]
    peak = max(np.median(own.max(axis=2)) for own in warmth)
    swings = [np.ptp(own, axis=1) for own in warmth]
    noise = max(np.median(own) for own in swings)
    least = max(LEAST_WARMTH_SHARE * peak, 1.5 * noise)
    moved = max(np.median(np.quantile(own, 1 - MOVING_SHARE, axis=1)) for own in swings)
    fixed = max(np.quantile(own, 1 - FIXED_SHARE, axis=(0, 1)).max() for own in warmth)
    if not (fixed <= 2 * least < moved and peak < HOTTEST_PERSON):
        return None
    size = _least_size(np.concatenate(warmth).reshape(-1, len(scenery)), 2 * least)
    return Room(tuple(scenery.round(3).tolist()), float(f"{least:.3g}"), size)


def _least_size(warmth: Floats, least_peak: float) -> float:
    """Well under the size of the smallest subjects in these pictures."""
    peaks = warmth.max(axis=1)
    sizes = (warmth > peaks[:, None] / 2).sum(axis=1)[peaks > least_peak]
    return SIZE_SHARE * float(np.quantile(sizes, SMALLEST)) if len(sizes) else 0.0


def on_other_days(
    examples: Examples, share: float, gains: tuple[float, float], random: np.random.RandomState
) -> Examples:
    """Show a share of the windows as in a warmer or colder room, where skin is as warm as ever."""
    inputs = dict(examples.inputs)
    for spec in examples.contract.sensors:
        if spec.room:
            clips = inputs[spec.name] = inputs[spec.name].copy()
            for row in np.flatnonzero(random.random(len(clips)) < share):
                gain = math.exp(random.uniform(math.log(gains[0]), math.log(gains[1])))
                clips[row] = _faded(clips[row], spec.room, gain, random)
    return replace(examples, inputs=inputs)


def _faded(clip: Floats32, room: Room, gain: float, random: np.random.RandomState) -> Floats:
    scenery = np.reshape(room.picture, clip.shape[1:])
    empty = np.median(clip - scenery) + scenery
    lost_noise = np.median(clip.std(axis=0)) * math.sqrt(max(0, 1 - gain**2))
    return np.asarray(empty + gain * (clip - empty) + random.normal(0, lost_noise, clip.shape))


def _pictures(recordings: Sequence[Recording], spec: SensorSpec) -> list[Floats]:
    """For each class, (clips, parts, pixels)."""
    frames = max(PARTS, round(CLIP_S * (spec.rate_hz or 0)))
    clips: dict[str | None, list[Signal]] = defaultdict(list)
    for one in recordings:
        signal = one.signals[spec.name]
        starts = range(0, len(signal) - PARTS + 1, frames)
        clips[one.label] += [signal.rows(start, start + frames) for start in starts]
    classes = []
    for own in filter(None, clips.values()):
        chosen = (conform(clip, spec).values for clip in own[:: 1 + len(own) // CLIPS_PER_CLASS])
        means = [[part.mean(axis=0) for part in np.array_split(clip, PARTS)] for clip in chosen]
        classes.append(_against_median(np.array(means)))
    return classes


def _against_median(pictures: Floats) -> Floats:
    return np.asarray(pictures - np.median(pictures, axis=-1, keepdims=True))
