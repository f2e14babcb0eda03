"""Follows what a camera's empty room looks like, so that slow changes never reach the model.

People arrive within seconds, while the sun or a radiator warms things over minutes. So a pixel is
followed unless it is suddenly warmer. What is suddenly warmer stays out of the picture:

- for as long as it lasts, if it came to its place by moving and nothing larger brought it, or if it
  is hotter than boiling water, which must go on alarming;
- else until it has been still for a minute, if it is too small or too hot for a person;
- else until it has been still for two hours.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Annotated

import numpy as np
from msgspec import Meta, Struct

from edge.arrays import Bools, Floats
from edge.contract import Room, SensorSpec
from edge.signals.conform import conform, frame_scale
from edge.signals.signal import Signal
from firmware_bridge.layout import Layout
from firmware_bridge.units import conversion

STEP_S, PARTS = 2.0, 4  # a step shows what is faint, and its parts what moves quickly
FOLLOWED_SHARE = 0.25  # of a pixel's change, in each step
# A warmth is in units of the least that a person shows, ``Room.least_warmth``.
LIMB, FULL = 0.5, 2.5  # a pixel's part in a body's bulk starts at the first, and ends at the second
HALO = 1 / 8  # of the frame's height: this close to someone, pixels are warmed by them too
THING_S, ANYTHING_S = 60.0, 7200.0  # of stillness
ABOVE_SKIN_CELSIUS, BOILING_CELSIUS = 40.0, 100.0
# To stir, a pixel changes by so many median changes, by this warmth, and by this share of its own.
STIR_MEDIANS, STIR_WARMTH, STIR_SHARE = 7.0, 0.25, 0.03
ARRIVING_SHARE = 0.25  # of a pixel's warmth, gained or lost at once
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
            if len(frames := _sound(signal.between(start, self._followed_to), spec)):
                self.picture = self._stepped(self.picture, frames, signal.layout, spec, room)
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
        if len(frames := _sound(signal.rows(first, first + 1 + spec.samples // 2), spec)):
            # What cooled while nobody was looking must leave no cold spot in the first windows.
            rise = _against_median(frames.mean(axis=0).ravel() - picture)
            has_cooled = (picture - trained > -rise / 2) & (rise < -LIMB * room.least_warmth)
            picture += rise * has_cooled
        return np.asarray(picture / scale)

    def _stepped(
        self, picture: Floats, frames: Floats, layout: Layout, spec: SensorSpec, room: Room
    ) -> Floats:
        joined = room_change(picture, layout, spec, room) / room.least_warmth
        rises = (frames - np.reshape(room.picture, joined.shape)) / room.least_warmth - joined
        warmth = _against_median(rises.mean(axis=0))
        parts = [_against_median(x.mean(axis=0)) for x in np.array_split(rises, PARTS) if len(x)]
        scale, offset = conversion(spec.unit, "degC") or (1.0, 0.0)
        celsius = frames.mean(axis=0) * scale + offset
        if np.median(celsius) > ABOVE_SKIN_CELSIUS:  # numbers in some other unit
            celsius[:] = 0
        things = self._bodies.things(warmth, parts, celsius, room.least_size)
        has_gone = (joined > 1) & (joined + warmth < LIMB)  # the bare room shows again
        shares = np.where(things | has_gone, 1, FOLLOWED_SHARE * ~_people(warmth))
        rise: Floats = (shares * warmth).ravel() * room.least_warmth
        return picture + rise / frame_scale(layout, spec)


class _Bodies:
    """Tells the things from the people, among all that is suddenly warm."""

    def __init__(self, movers: Floats) -> None:
        self.movers = movers  # for each pixel, the bulk of the moving body that warmed it, or 0
        self._still_s = np.zeros(movers.shape)
        self._last: tuple[Floats, Floats] | None = None  # the warmth of a step, and of its end

    def things(
        self, warmth: Floats, parts: Sequence[Floats], celsius: Floats, least_size: float
    ) -> Bools:
        """Take the warmth of the next step and of its parts. Give the pixels that join the room."""
        before, end = self._last or (warmth, parts[0])
        stirs = self._compare(before, warmth, least_size)
        for pair in pairwise([end, *parts]):
            self._compare(*pair, least_size)
        self.movers[np.maximum(warmth, parts[-1]) < LIMB] = 0
        is_warm, is_hot = warmth > 1, celsius > ABOVE_SKIN_CELSIUS
        still_s, things = np.zeros(warmth.shape), np.zeros_like(is_warm)
        for body in _bodies(warmth):
            if np.count_nonzero(stirs[body]) > 1 or not (core := body & is_warm).any():
                continue
            still_s[body] = seconds = self._still_s[body].max() + STEP_S
            movers = self.movers[core]
            has_walked = np.any((movers > 0) & (movers < CARRIER * _bulk(warmth[body])))
            if not has_walked and celsius[body].max() < BOILING_CELSIUS:
                # A faint spot may be someone far away, whose movements are lost in the noise.
                is_small = _size(warmth[body]) < least_size and warmth[body].max() > FULL
                is_no_person = is_small or _near(core & is_hot)[core].all()
                if seconds >= (THING_S if is_no_person else ANYTHING_S):
                    things |= _near(body) & (body | ~is_warm)
        self._last, self._still_s = (warmth * ~things, parts[-1] * ~things), still_s * ~things
        return things

    def _compare(self, before: Floats, now: Floats, least_size: float) -> Floats:
        """Note the bodies whose warmth has shifted. Give the sign of each pixel that stirred."""
        change, either = now - before, np.maximum(now, before)
        least = max(STIR_WARMTH, STIR_MEDIANS * float(np.median(abs(change))))
        stirs: Floats = np.sign(change) * (abs(change) > np.maximum(least, STIR_SHARE * either))
        is_sudden = abs(change) > ARRIVING_SHARE * either
        self.movers[is_sudden & (stirs < 0)] = 0
        for body in _bodies(either):
            is_small = _size(now[body]) < least_size
            if stirs[body].min() < 0 < stirs[body].max():
                warmed = body & (stirs > 0) & (is_sudden | is_small)
                self.movers[warmed] = max(_bulk(now[body]), _bulk(before[body]))
            elif is_small and not stirs[body].any() and _sway(before * body, now * body) > least:
                self.movers[body] = _bulk(now[body])
        return stirs


def room_change(picture: Floats, layout: Layout, spec: SensorSpec, room: Room) -> Floats:
    """How a picture of the empty room differs from the training room, in the model's unit."""
    return (picture * frame_scale(layout, spec) - room.picture).reshape(spec.window_shape[1:])


def _sound(signal: Signal, spec: SensorSpec) -> Floats:
    """The frames that are to be believed."""
    frames = conform(signal, spec)
    return frames.values[~frames.spoilt].reshape(-1, *spec.window_shape[1:])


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


def _sway(before: Floats, now: Floats) -> float:
    """How much of a body's change is a slight shift. Its noise is that of one pixel's change."""
    slopes = np.array(np.gradient(np.pad(before + now, 2))).reshape(2, -1)
    return float(max(abs(slopes @ np.pad(now - before, 2).ravel()) / np.hypot.reduce(slopes, 1)))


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


def _bodies(warmth: Floats) -> Iterator[Bools]:
    """The pixels of each warm body that lies apart from the others."""
    pixels = _people(warmth) & (warmth > LIMB)
    while pixels.any():
        group = (np.arange(pixels.size) == pixels.argmax()).reshape(pixels.shape)
        while ((grown := _near(group) & pixels) != group).any():
            group = grown
        yield group
        pixels = pixels & ~group
