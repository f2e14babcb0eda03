"""Follows what a camera's empty room looks like, so that slow changes never reach the model.

People arrive within seconds, while the sun or a radiator warms things over minutes. So a pixel is
followed unless it is suddenly warmer, and then it is left alone for as long as that lasts.
"""

import numpy as np

from edge.arrays import Bools, Floats
from edge.contract import Room, SensorSpec
from edge.signals.conform import conform, frame_scale
from edge.signals.signal import Signal
from firmware_bridge.layout import Layout

STEP_S = 2.0
FOLLOWED_SHARE = 0.25  # of a pixel's change, in each step
LIMB = 0.5  # of the least warmth of a person
HALO = 1 / 8  # of the frame's height: this close to someone, pixels are warmed by them too


class RoomFollower:
    """One camera's empty room. It starts as the training room, and outlives a change of model."""

    def __init__(self) -> None:
        self.picture: Floats | None = None  # as ``Signal.room``; replaced, and never changed
        self._layout: Layout | None = None
        self._followed_to = -np.inf

    def follow(self, signal: Signal, spec: SensorSpec, room: Room, until: float) -> Floats:
        """Take in the whole steps of the signal that end by ``until``, and give the picture."""
        scale = frame_scale(signal.layout, spec)
        if self.picture is None or signal.layout != self._layout:
            self.picture, self._layout = np.array(room.picture) / scale, signal.layout
        while self._followed_to + STEP_S <= until:
            first = min(int(signal.times.searchsorted(self._followed_to)), len(signal) - 1)
            start = max(self._followed_to, signal.times.item(first))
            if start + STEP_S > until:
                break
            self._followed_to = start + STEP_S
            step = conform(signal.between(start, self._followed_to), spec)
            if not step.spoilt.all():
                rise = step.values[~step.spoilt].mean(axis=0) - self.picture * scale
                rise -= np.median(rise)
                is_someone = _people(rise.reshape(spec.window_shape[1:]) / room.least_warmth)
                self.picture = self.picture + np.where(is_someone, 0, FOLLOWED_SHARE * rise / scale)
        return self.picture


def room_change(picture: Floats, layout: Layout, spec: SensorSpec, room: Room) -> Floats:
    """How a picture of the empty room differs from the training room, in the model's unit."""
    return (picture * frame_scale(layout, spec) - room.picture).reshape(spec.window_shape[1:])


def _people(warmth: Floats) -> Bools:
    """The pixels over 1, the fainter limbs that are joined to them, and a halo, as one row."""
    reach = max(1, round(HALO * min(warmth.shape)))
    down, across = (np.abs(np.arange(n)[:, None] - np.arange(n)) <= reach for n in warmth.shape)
    near = np.ones(warmth.shape, dtype=bool)
    for least in (1.0, LIMB, LIMB):
        near = down.astype(float) @ (near & (warmth > least)) @ across > 0
    return near.ravel()
