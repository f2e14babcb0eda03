"""What the values in a row of samples mean."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

UNSPECIFIED = "unspecified"
TEMPERATURE = "temperature"  # the name of a point thermometer, and of its channel
ACCEL_CHANNELS, GYRO_CHANNELS = ("ax", "ay", "az"), ("gx", "gy", "gz")
MOTION_CHANNELS = ACCEL_CHANNELS + GYRO_CHANNELS
KNOWN_FRAMES = {64: (8, 8), 768: (24, 32), 4800: (60, 80)}

Floats = NDArray[np.float64]


@dataclass(frozen=True)
class Layout:
    """The meaning of one row of values.

    ``unit`` covers ``ax, ay, az`` if they are there, and else every channel but ``gx, gy, gz``.
    """

    channels: tuple[str, ...]
    shape: tuple[int, int] | None = None  # rows and columns, if the channels are pixels
    unit: str = UNSPECIFIED
    gyro_unit: str = UNSPECIFIED

    @property
    def is_thermometer(self) -> bool:
        """Whether these are the readings of point thermometers."""
        is_warm = self.unit in ("degC", "degF", "K") or self.channels == (TEMPERATURE,)
        return is_warm and not self.shape and set(MOTION_CHANNELS).isdisjoint(self.channels)

    def unit_of(self, channel: str) -> str:
        """The unit of one channel."""
        if channel in GYRO_CHANNELS:
            return self.gyro_unit
        return self.unit if self.shape or channel in self.main_channels else UNSPECIFIED

    @property
    def main_channels(self) -> tuple[str, ...]:
        """The channels that ``unit`` covers."""
        others = tuple(name for name in self.channels if name not in GYRO_CHANNELS)
        return tuple(name for name in others if name in ACCEL_CHANNELS) or others

    def describe(self) -> str:
        """The pixels or channels, in words for a message."""
        if self.shape:
            return f"{len(self.channels)} pixels ({self.shape[0]}x{self.shape[1]})"
        names = ",".join(self.channels[:12]) + (",..." if len(self.channels) > 12 else "")
        return f"{len(self.channels)} channel{'s' * (len(self.channels) != 1)} ({names})"


def pixel_names(count: int) -> tuple[str, ...]:
    """The channels of a frame, row by row."""
    return tuple(f"p{index}" for index in range(count))


def frame_shape(pixels: int) -> tuple[int, int] | None:
    """The rows and columns that a pixel count implies, if it implies any."""
    side = round(pixels**0.5)
    return KNOWN_FRAMES.get(pixels, (side, side) if side >= 4 and side * side == pixels else None)
