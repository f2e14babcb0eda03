"""Follows what a camera's empty room looks like, so that slow changes never reach the model.

People arrive within seconds, while the sun or a radiator warms things over minutes. So a pixel is
followed unless it is suddenly warmer. What is suddenly warmer stays out of the picture:

- for as long as it lasts, if it came to its place by moving, and nothing larger brought it;
- else until it has been still for a minute, if it is too small or too hot for a person;
- else until it has been still for two hours.
"""

import math
from collections.abc import Iterator
from typing import Annotated

import numpy as np
from msgspec import Meta, Struct

from edge.arrays import Bools, Floats
from edge.contract import Room, SensorSpec
from edge.signals.conform import conform, frame_scale
from edge.signals.signal import Signal
from firmware_bridge.layout import Layout
from firmware_bridge.units import conversion

STEP_S = 2.0
FOLLOWED_SHARE = 0.25  # of a pixel's change, in each step
# A warmth is in units of the least that a person shows, ``Room.least_warmth``.
LIMB, FULL = 0.5, 2.5  # a pixel's part in a body's bulk starts at the first, and ends at the second
HALO = 1 / 8  # of the frame's height: this close to someone, pixels are warmed by them too
THING_S, ANYTHING_S = 60.0, 7200.0  # of stillness
ABOVE_SKIN_CELSIUS = 40.0
# To stir, a pixel changes by so many median changes, by this warmth, and by this share of its own.
STIR_MEDIANS, STIR_WARMTH, STIR_SHARE = 7.0, 0.25, 0.03
ARRIVING_SHARE = 0.25  # of a pixel's warmth, gained or lost in one step
CARRIER = 2.0  # times the bulk of what it leaves behind

Pixels = tuple[Annotated[float, Meta(ge=-1e12, le=1e12)], ...]


class KeptRoom(Struct, frozen=True):
    """What a follower hands to that of the next run."""

    unit: str
    picture: Pixels
    movers: Pixels  # see ``_Bodies.movers``


class RoomFollower:
    """One camera's empty room. It starts as the kept or the training room, and outlives a model."""

    def __init__(self, kept: KeptRoom | None = None) -> None:
        self.kept = kept  # replaced, and never changed, so any thread may read it
        self.picture: Floats | None = None  # as ``Signal.room``; likewise
        self._layout: Layout | None = None
        self._bodies = _Bodies(np.zeros(0))
        self._followed_to = -np.inf

    def follow(self, signal: Signal, spec: SensorSpec, room: Room, until: float) -> Floats:
        """Take in the whole steps of the signal that end by ``until``, and give the picture."""
        if self.picture is None or signal.layout != self._layout:
            self.picture = self._start(signal, spec, room, until)
        while self._followed_to + STEP_S <= until:
            first = min(int(signal.times.searchsorted(self._followed_to)), len(signal) - 1)
            start = max(self._followed_to, signal.times.item(first))
            if start + STEP_S > until:
                break
            self._followed_to = start + STEP_S
            if (frame := _mean(signal.between(start, self._followed_to), spec)) is not None:
                self.picture = self._stepped(self.picture, frame, signal.layout, spec, room)
                pixels = (self.picture, self._bodies.movers.ravel())
                self.kept = KeptRoom(signal.layout.unit, *(_rounded(x) for x in pixels))
        return self.picture

    def _start(self, signal: Signal, spec: SensorSpec, room: Room, time: float) -> Floats:
        self._layout, kept, shape = signal.layout, self.kept, spec.window_shape[1:]
        scale, trained = frame_scale(signal.layout, spec), np.array(room.picture)
        sizes = {len(kept.picture), len(kept.movers)} if kept else None
        if not (kept and kept.unit == signal.layout.unit and sizes == {len(trained)}):
            self._bodies = _Bodies(np.zeros(shape))
            return np.asarray(trained / scale)
        self._bodies = _Bodies(np.reshape(kept.movers, shape))
        picture, first = np.array(kept.picture) * scale, int(signal.times.searchsorted(time))
        if (frame := _mean(signal.rows(first, first + 1 + spec.samples // 2), spec)) is not None:
            # What cooled while nobody was looking must leave no cold spot in the first windows.
            rise = _against_median(frame.ravel() - picture)
            has_cooled = (picture - trained > -rise / 2) & (rise < -LIMB * room.least_warmth)
            picture += rise * has_cooled
        return np.asarray(picture / scale)

    def _stepped(
        self, picture: Floats, frame: Floats, layout: Layout, spec: SensorSpec, room: Room
    ) -> Floats:
        joined = room_change(picture, layout, spec, room) / room.least_warmth
        above_trained = (frame - np.reshape(room.picture, frame.shape)) / room.least_warmth
        warmth = _against_median(above_trained - joined)
        scale, offset = conversion(spec.unit, "degC") or (1.0, 0.0)
        is_hot = frame * scale + offset > ABOVE_SKIN_CELSIUS
        is_hot &= is_hot.mean() < 0.5  # or else the numbers are no degrees Celsius
        things = self._bodies.things(warmth, is_hot, room.least_size)
        has_gone = (joined > 1) & (joined + warmth < LIMB)  # the bare room shows again
        shares = np.where(things | has_gone, 1, FOLLOWED_SHARE * ~_people(warmth))
        rise: Floats = (shares * warmth).ravel() * room.least_warmth
        return picture + rise / frame_scale(layout, spec)


class _Bodies:
    """Tells the things from the people, among all that is suddenly warm."""

    def __init__(self, movers: Floats) -> None:
        self.movers = movers  # for each pixel, the bulk of the moving body that warmed it, or 0
        self._still_s = np.zeros(movers.shape)
        self._before: Floats | None = None

    def things(self, warmth: Floats, is_hot: Bools, least_size: float) -> Bools:
        """Take the next step's warmth, and give the pixels that now join the room."""
        before = warmth if self._before is None else self._before
        change, either = warmth - before, np.maximum(warmth, before)
        least = max(STIR_WARMTH, STIR_MEDIANS * float(np.median(abs(change))))
        stirs = np.sign(change) * (abs(change) > np.maximum(least, STIR_SHARE * either))
        is_warm, is_sudden = warmth > 1, abs(change) > ARRIVING_SHARE * either
        self.movers[(warmth < LIMB) | (is_sudden & (stirs < 0))] = 0
        still_s, things = np.zeros(warmth.shape), np.zeros(warmth.shape, dtype=bool)
        for body in _groups(_people(either) & (either > LIMB)):
            bulk = _bulk(warmth[body])
            is_small = _size(warmth[body]) < least_size
            if stirs[body].min() < 0 < stirs[body].max():  # warmth has shifted: it moves
                warmed = body & (stirs > 0) & (is_sudden | is_small)
                self.movers[warmed] = max(bulk, _bulk(before[body]))
            if np.count_nonzero(stirs[body]) > 1 or not is_warm[body].any():
                continue
            still_s[body] = seconds = self._still_s[body].max() + STEP_S
            movers = self.movers[body & is_warm]
            if not np.any((movers > 0) & (movers < CARRIER * bulk)):
                is_no_person = is_small or _near(body & is_hot & is_warm)[body & is_warm].all()
                if seconds >= (THING_S if is_no_person else ANYTHING_S):
                    things |= _near(body) & (body | ~is_warm)
        self._before, self._still_s = warmth * ~things, still_s * ~things
        return things


def room_change(picture: Floats, layout: Layout, spec: SensorSpec, room: Room) -> Floats:
    """How a picture of the empty room differs from the training room, in the model's unit."""
    return (picture * frame_scale(layout, spec) - room.picture).reshape(spec.window_shape[1:])


def _mean(signal: Signal, spec: SensorSpec) -> Floats | None:
    """The mean of the sound frames, if there are any."""
    frames = conform(signal, spec)
    sound = frames.values[~frames.spoilt]
    return sound.mean(axis=0).reshape(spec.window_shape[1:]) if len(sound) else None


def _against_median(values: Floats) -> Floats:
    return values - float(np.median(values))


def _rounded(values: Floats) -> Pixels:
    return tuple(values.round(2).tolist())


def _bulk(warmth: Floats) -> float:
    """A measure of a body that neither its heat nor the blur of its movement changes much."""
    return float(warmth[warmth > LIMB].clip(max=FULL).sum())


def _size(warmth: Floats) -> float:
    """The pixels over half of a body's peak, were it one blurred spot. All its parts count."""
    return np.count_nonzero(warmth > LIMB) / math.log2(max(1.0, warmth.max()) / LIMB)


def _near(pixels: Bools) -> Bools:
    reach = max(1, round(HALO * min(pixels.shape)))
    down, across = (np.abs(np.arange(n)[:, None] - np.arange(n)) <= reach for n in pixels.shape)
    return np.asarray(down.astype(float) @ pixels @ across > 0)


def _people(warmth: Floats) -> Bools:
    """The pixels over 1, the fainter limbs that are joined to them, and a halo."""
    near = _near(warmth > 1)
    for _ in range(2):
        near = _near(near & (warmth > LIMB))
    return near


def _groups(pixels: Bools) -> Iterator[Bools]:
    """Split pixels into groups that lie apart."""
    while pixels.any():
        group = (np.arange(pixels.size) == pixels.argmax()).reshape(pixels.shape)
        while ((grown := _near(group) & pixels) != group).any():
            group = grown
        yield group
        pixels = pixels & ~group
