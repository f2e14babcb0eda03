"""What a gauge would show for one window's samples, whatever a model has learned."""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from edge.arrays import Floats
from edge.contract import SensorSpec
from firmware_bridge.layout import ACCEL_CHANNELS, GYRO_CHANNELS
from firmware_bridge.units import STANDARD_GRAVITY, conversion, quantity_of

VELOCITY_BAND_HZ = (10.0, 1000.0)  # that of ISO 20816
# A machine that stands still leaves only the sensor's noise: it is weak, and has no tone.
NOISE_G, TONE_RATIO = 0.03, 20.0


@dataclass(slots=True)
class Readings:
    """Motion is that of the first sensor with acceleration; temperature, that of the hottest."""

    rms: float | None = None  # about the mean, in the model's unit
    crest: float | None = None
    velocity: float | None = None  # in mm/s
    is_quiet: bool = False  # the motion is no more than a sensor's noise
    max_temperature: float | None = None  # in the model's unit
    celsius: float | None = None  # the same; one with no unit is taken to be in degC
    is_too_hot: bool = False  # a camera sees something beyond its range

    def add(self, times: Floats, values: Floats, spec: SensorSpec) -> None:
        """Measure one sensor's samples, which are in the model's channels and units."""
        if spec.shape or spec.layout.is_thermometer:
            self.add_temperature(float(values.max()), spec.unit)
        elif self.rms is None and (axes := _axes(spec.channels, spec.unit)):
            motion = values if len(axes) == values.shape[1] else values[:, axes]
            self._add_motion(times, motion, spec)

    def add_temperature(self, value: float, unit: str) -> None:
        """Keep a temperature if it is the highest so far."""
        scale, offset = conversion(unit, "degC") or (1.0, 0.0)
        if self.celsius is None or value * scale + offset > self.celsius:
            self.max_temperature, self.celsius = round(value, 2), value * scale + offset

    def _add_motion(self, times: Floats, axes: Floats, spec: SensorSpec) -> None:
        count, across = len(times), _ones(axes.shape[1])
        motion = axes - _ones(count).dot(axes) / count
        rms = math.sqrt(np.vdot(motion, motion) / count)
        self.rms = float(f"{rms:.4g}")
        if count < 4 or not rms:
            return
        self.crest = round(math.sqrt((motion * motion).dot(across).max()) / rms, 2)
        to_si = _to_si(spec.unit)
        weights = _velocity_weights(count, round((count - 1) / (times.item(-1) - times.item(0))))
        gravity = STANDARD_GRAVITY / to_si if to_si else spec.profile.resting_magnitude or 0.0
        is_weak = rms < NOISE_G * gravity
        if not (is_weak or (to_si and weights is not None)):
            return
        power = across.dot(np.abs(np.fft.rfft(motion.T * _taper(count))) ** 2)[1:]
        if to_si and weights is not None:
            self.velocity = float(f"{1000 * to_si * math.sqrt(power.dot(weights)):.4g}")
        if is_weak:
            power.sort()
            self.is_quiet = power.item(-1) < TONE_RATIO * power.item(len(power) // 2)


@lru_cache(maxsize=16)
def _ones(count: int) -> Floats:
    """A product with these is a sum, in a third of the time for one window."""
    return np.ones(count)


@lru_cache(maxsize=16)
def _axes(channels: tuple[str, ...], unit: str) -> list[int]:
    axes = [index for index, name in enumerate(channels) if name in ACCEL_CHANNELS]
    others = [index for index, name in enumerate(channels) if name not in GYRO_CHANNELS]
    return axes or (others if _to_si(unit) else [])


@lru_cache(maxsize=16)
def _to_si(unit: str) -> float | None:
    """What turns an acceleration into m/s2, if the unit is one of acceleration."""
    pair = conversion(unit, "m/s2") if quantity_of(unit) == "acceleration" else None
    return pair[0] if pair else None


@lru_cache(maxsize=16)
def _taper(count: int) -> Floats:
    """A Hann window, scaled so that the powers of one side add up to the mean square."""
    taper: Floats = np.sin(np.pi * np.arange(count) / count) ** 2
    return taper * math.sqrt(2 / (count * np.square(taper).sum()))


@lru_cache(maxsize=16)
def _velocity_weights(count: int, rate_hz: int) -> Floats | None:
    """What turns each bin's power of acceleration into that of velocity, within the band."""
    (low, high), width = VELOCITY_BAND_HZ, rate_hz / count
    if rate_hz <= 2 * low:
        return None
    hertz = np.arange(1, count // 2 + 1) * width
    # The taper spreads a tone over its neighbours. The margins and the width make up for that.
    is_inside = (hertz >= low - width) & (hertz <= high + width)
    weights: Floats = is_inside / (4 * np.pi**2 * (hertz**2 + width**2))
    return weights
