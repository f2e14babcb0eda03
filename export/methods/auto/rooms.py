"""Tells from the training frames whether a camera watches people come and go in a room.

Only then are slow changes of the picture taken out, as they would take with them a class that is
a part getting warm.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from edge.arrays import Floats, Floats32, Windows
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
MOVING_SHARE, FIXED_SHARE = 0.02, 0.9  # of the pixels; of a class's pictures


def room_of(recordings: Sequence[Recording], spec: SensorSpec) -> Room | None:
    """The room, if some class shows a subject that moves, and none a part that is always warm."""
    classes = _pictures(recordings, spec) if spec.shape and spec.rate_hz else []
    if len(classes) < 2:
        return None
    scenery = _behind(np.concatenate(classes).reshape(-1, len(spec.channels)))
    warmth = [pictures - scenery for pictures in classes]
    peak = max(np.median(own.max(axis=2)) for own in warmth)
    swings = [np.ptp(own, axis=1) for own in warmth]
    noise = max(np.median(own) for own in swings)
    least = max(LEAST_WARMTH_SHARE * peak, 1.5 * noise)
    moved = max(np.median(np.quantile(own, 1 - MOVING_SHARE, axis=1)) for own in swings)
    fixed = max(np.quantile(own, 1 - FIXED_SHARE, axis=(0, 1)).max() for own in warmth)
    if not (fixed <= 2 * least < moved and peak < HOTTEST_PERSON):
        return None
    return Room(tuple(scenery.round(3).tolist()), float(f"{least:.3g}"))


def scenery_in(examples: Examples) -> Windows:
    """For each camera in a room, what lies behind the subjects of these windows."""
    scenery = {}
    for spec in examples.contract.sensors:
        if spec.room:
            pictures = examples.inputs[spec.name].mean(axis=1)
            picture = _behind(pictures.reshape(len(pictures), -1))
            scenery[spec.name] = picture.reshape(pictures.shape[1:]).astype(np.float32)
    return scenery


def with_scenery(examples: Examples, scenery: Windows, sign: int) -> Examples:
    """Add the scenery to every frame, or with a sign of -1 subtract it."""
    changed = {name: examples.inputs[name] + sign * picture for name, picture in scenery.items()}
    return replace(examples, inputs={**examples.inputs, **changed})


def _behind(pictures: Floats | Floats32) -> Floats:
    return _against_median(np.quantile(_against_median(pictures), BEHIND, axis=0))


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


def _against_median(pictures: Floats | Floats32) -> Floats:
    return np.asarray(pictures - np.median(pictures, axis=-1, keepdims=True), dtype=np.float64)
