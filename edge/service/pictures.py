"""Samples in the form in which the page draws them."""

import math

import numpy as np
from msgspec.structs import replace

from edge.arrays import Floats
from edge.protocol.live import Picture, Trace
from edge.signals.signal import Signal, Signals
from firmware_bridge.layout import Layout

MAX_POINTS, MAX_TRACES = 600, 12
MAX_FRAMES, MAX_PIXELS = 80, 100_000  # of one sensor's replay


def traces_of(name: str, signal: Signal, layout: Layout) -> Picture:
    """Draw plain channels."""
    times, values = _thinned(signal)
    traces = [
        Trace(channel, layout.unit_of(channel), column.tolist())
        for channel, column in zip(layout.channels[:MAX_TRACES], values.T, strict=False)
    ]
    return Picture(name, times=times.round(4).tolist(), traces=traces)


def replay_of(signals: Signals, with_frames: bool = True) -> list[Picture]:
    """Draw each sensor's samples, with the cameras last."""
    plain = [traces_of(name, x, x.layout) for name, x in signals.items() if not x.layout.shape]
    cameras = [_film(name, x, with_frames) for name, x in signals.items() if x.layout.shape]
    return plain + cameras


def _film(name: str, signal: Signal, with_frames: bool) -> Picture:
    """A camera's trace is its hottest pixel."""
    layout = Layout(("highest",), unit=signal.layout.unit)
    hottest = np.fmax.reduce(signal.values, axis=1, keepdims=True)
    picture = traces_of(name, Signal(layout, signal.times, hottest), layout)
    if not with_frames:
        return picture
    most = min(MAX_FRAMES, max(2, MAX_PIXELS // signal.values.shape[1]))
    step = math.ceil(len(signal) / most)
    return replace(
        picture,
        unit=signal.layout.unit,
        shape=signal.layout.shape,
        frame_times=signal.times[::step].round(4).tolist(),
        frames=signal.values[::step].round(3).tolist(),
    )


def _thinned(signal: Signal) -> tuple[Floats, Floats]:
    """A fast signal becomes its lows and highs: skipping samples would hide knocks."""
    if len(signal) <= MAX_POINTS:
        return signal.times, signal.values
    starts = np.linspace(0, len(signal), MAX_POINTS // 2, endpoint=False).astype(int)
    extremes = [pick.reduceat(signal.values, starts) for pick in (np.fmin, np.fmax)]
    return signal.times[starts].repeat(2), np.stack(extremes, axis=1).reshape(MAX_POINTS, -1)
