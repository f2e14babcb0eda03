"""What a board says about its sensors, in the JSON bodies of the framed protocol."""

from functools import cached_property
from typing import Annotated, Literal

import numpy as np
from msgspec import Meta, Struct, field

from firmware_bridge.layout import GYRO_CHANNELS, UNSPECIFIED, Floats, Layout, pixel_names
from firmware_bridge.units import parse_unit
from firmware_bridge.wire import mlx90640

MAX_SENSORS = 8
MAX_VALUES = 32_768

Name = Annotated[str, Meta(pattern=r"^[A-Za-z][A-Za-z0-9_-]{0,31}\Z")]
Side = Annotated[int, Meta(ge=1, le=MAX_VALUES)]
Counts = Annotated[float, Meta(ge=1e-9, le=1e12)]

_DTYPES = {"int16": "<i2", "float32": "<f4"}


class Description(Struct, kw_only=True, omit_defaults=True, dict=True):
    """How to read a sensor's samples: named ``channels``, or the pixels of a ``shape``."""

    name: Name
    encoding: Literal["int16", "float32", "mlx90640"]
    rate_hz: Annotated[float, Meta(ge=0.05, le=100_000)]
    channels: tuple[str, ...] = ()
    shape: tuple[Side, Side] | None = None
    unit: str = UNSPECIFIED
    counts_per_unit: Counts = 1.0
    gyro_unit: str = UNSPECIFIED
    counts_per_gyro_unit: Counts = 1.0
    calibration: bytes = b""  # an MLX90640's EEPROM, in base64

    def __post_init__(self) -> None:
        if bool(self.channels) == bool(self.shape):
            raise ValueError("Expected either `channels` or `shape`")
        if len(set(self.channels)) < len(self.channels):
            raise ValueError("Expected each channel to have a name of its own")
        if self.width > MAX_VALUES:
            raise ValueError(f"Expected at most {MAX_VALUES:,} values in a sample")
        is_mlx90640 = self.shape == (24, 32) and len(self.calibration) == mlx90640.FRAME_BYTES
        if self.encoding == "mlx90640" and not is_mlx90640:
            raise ValueError("Expected an MLX90640's `shape` and `calibration`")
        self.unit, self.gyro_unit = parse_unit(self.unit), parse_unit(self.gyro_unit)

    @cached_property
    def width(self) -> int:
        """The number of values in a sample."""
        return self.shape[0] * self.shape[1] if self.shape else len(self.channels)

    @cached_property
    def layout(self) -> Layout:
        """What the values mean."""
        channels = self.channels or pixel_names(self.width)
        return Layout(channels, self.shape, self.unit, self.gyro_unit)

    @cached_property
    def sample_bytes(self) -> int:
        """The size of one sample in a packet."""
        if self.encoding == "mlx90640":
            return mlx90640.FRAME_BYTES
        return self.width * np.dtype(_DTYPES[self.encoding]).itemsize

    @cached_property
    def _counts(self) -> Floats:
        is_gyro = np.isin(self.layout.channels, GYRO_CHANNELS)
        return np.where(is_gyro, self.counts_per_gyro_unit, self.counts_per_unit)

    @cached_property
    def _calibration(self) -> mlx90640.Calibration:
        return mlx90640.Calibration(self.calibration)

    def values(self, bodies: list[bytes]) -> Floats:
        """Samples in this sensor's units, one to a row."""
        if self.encoding == "mlx90640":
            data, size = b"".join(bodies), self.sample_bytes
            frames = (data[at : at + size] for at in range(0, len(data), size))
            return np.array([self._calibration.temperatures(frame) for frame in frames])
        raw = np.frombuffer(b"".join(bodies), _DTYPES[self.encoding]).reshape(-1, self.width)
        return np.asarray(np.where(np.isfinite(raw), raw, np.nan) / self._counts)


class Condition(Struct):
    """Whether a sensor works."""

    name: Name
    fault: Annotated[str, Meta(max_length=200)] | None = None
    chip_degc: float | None = field(default=None, name="chip_degC")

    @property
    def problem(self) -> str | None:
        """The fault's cause and its fix."""
        match self.fault:
            case None:
                return None
            case "missing":
                return (
                    f"The board finds no {self.name} sensor. "
                    "Check that sensor's power, ground, SDA and SCL wires."
                )
            case "bus stuck":
                return (
                    "Something holds the board's I2C bus low. "
                    "Look for a short on SDA or SCL, or a sensor without power."
                )
            case "temperature":
                return (
                    f"The {self.name} sensor itself is at {self.chip_degc} °C, outside the range "
                    "that it is made for, so its readings may be off. Shield or move it."
                )
        return f"The board reports a fault of its {self.name} sensor: {self.fault}"
