"""A simulated motor, as an accelerometer on its case and a thermal camera above it would see it."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from edge.arrays import Floats
from edge.recordings import Recording
from edge.signals.signal import Signal, Signals
from firmware_bridge.layout import Layout, pixel_names

MOTION_HZ, FRAME_HZ, FRAME = 100.0, 8.0, (24, 32)
MOTION = Layout(("ax", "ay", "az"), unit="g")
THERMAL = Layout(pixel_names(FRAME[0] * FRAME[1]), FRAME, unit="degC")


class MotorState(NamedTuple):
    """How the motor shakes and warms in one condition."""

    hum_g: float  # at the shaft's 24 Hz
    wobble_g: float  # at 6 Hz, across the shaft
    rattle_g: float  # knocks, several each second
    motor_rise: float  # degrees above the room
    bearing_rise: float


KNOWN = {
    "idle": MotorState(0.0, 0.0, 0.0, 1.0, 0.0),
    "running": MotorState(0.10, 0.01, 0.0, 9.0, 1.0),
    "unbalanced": MotorState(0.10, 0.25, 0.0, 11.0, 1.0),
}
NOVEL = "bad_bearing"
CONDITIONS = KNOWN | {NOVEL: MotorState(0.10, 0.02, 0.6, 10.0, 22.0)}
HEALTHY, HEAVY_LOAD = "running", "heavy_load"
_ALL = CONDITIONS | {HEAVY_LOAD: MotorState(0.30, 0.01, 0.0, 16.0, 2.0)}


def simulate(label: str, seconds: float, seed: int, site: int | None = None) -> Signals:
    """Simulate a condition. Each seed has its own mounting and room, unless ``site`` fixes them."""
    condition = _ALL[label]
    random = np.random.default_rng([seed, list(_ALL).index(label)])
    place = random if site is None else np.random.default_rng(site)
    motion_times = np.arange(round(seconds * MOTION_HZ)) / MOTION_HZ
    frame_times = np.arange(round(seconds * FRAME_HZ)) / FRAME_HZ
    motion = _motion(condition, motion_times, random, place).round(4)
    frames = _frames(condition, frame_times, random, place).round(2)
    return {
        "accel": Signal(MOTION, motion_times, motion),
        "thermal": Signal(THERMAL, frame_times, frames),
    }


def training_recordings(days: int = 5, takes: int = 3, seconds: float = 4.0) -> list[Recording]:
    """Simulate takes of the known conditions, on several days."""
    return [
        Recording(simulate(label, seconds, day * takes + take), label, label, f"day{day + 1}")
        for label in KNOWN
        for day in range(days)
        for take in range(takes)
    ]


def _motion(condition: MotorState, times: Floats, random: Generator, place: Generator) -> Floats:
    turn = 2 * np.pi * 24 * place.uniform(0.97, 1.03) * times[:, None] + random.uniform(0, 6.3)
    hum = condition.hum_g * np.sin(turn + np.array([0.0, 1.6, 0.8]))
    wobble = condition.wobble_g * np.sin(turn / 4 + np.array([0.0, 1.6, 0.0])) * [1, 1, 0.2]
    is_due = np.arange(len(times)) % 13 == 0  # a damaged ball comes round regularly
    strengths = random.uniform(0.8, 1.6, len(times)) * np.sign(random.normal(size=len(times)))
    knocks = is_due * strengths
    ring = np.exp(-np.arange(8) / 2.5) * np.cos(2.5 * np.arange(8))
    rattle = condition.rattle_g * np.convolve(knocks, ring)[: len(times), None] * [0.5, 0.4, 1]
    gravity = np.array([0, 0, 1]) + place.normal(0, 0.02, 3)
    noise = random.normal(0, 0.01, (len(times), 3))
    return np.asarray(gravity + place.uniform(0.85, 1.15) * (hum + wobble + rattle) + noise)


def _frames(condition: MotorState, times: Floats, random: Generator, place: Generator) -> Floats:
    rows, columns = np.indices(FRAME) - place.normal([12, 13], 1.0)[:, None, None]
    motor = np.exp(-(((rows / 5) ** 2 + (columns / 7) ** 2) ** 2))
    bearing = np.exp(-(rows**2 + (columns - 10) ** 2) / 6)
    heat = place.uniform(0.85, 1.15) * (
        condition.motor_rise * motor + condition.bearing_rise * bearing
    )
    picture = place.uniform(18, 24) + heat.ravel()
    return np.asarray(picture + random.normal(0, 0.25, (len(times), picture.size)))
