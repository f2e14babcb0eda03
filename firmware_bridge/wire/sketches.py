"""The text formats: what Arduino sketches print. One decoder reads them all."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

from firmware_bridge.layout import MOTION_CHANNELS, Floats, Layout
from firmware_bridge.text.names import frame_layout
from firmware_bridge.wire.base import EncodedSensor, Encoder, WireFormat
from firmware_bridge.wire.modules import Reading
from firmware_bridge.wire.text import TextDecoder

_BAUDS = (115200, 9600, 57600, 38400, 230400, 460800, 921600, 19200, 500000, 1000000)


class ExactEncoder(Encoder):
    """Any channels, in their own units, with every digit."""

    def __init__(
        self,
        streams: Sequence[EncodedSensor],
        separator: str,
        banner: str = "",
        labels: bool = False,
    ) -> None:
        super().__init__(streams)
        self._separator, self._banner = separator, banner
        self._labels = [f"{name}:" if labels else "" for name in streams[0].layout.channels]

    def greeting(self) -> bytes:
        """A line end first, as readers discard what may be the tail of a line."""
        return f"\r\n{self._banner}".encode()

    def encode(self, stream: int, time_s: float, row: Floats) -> bytes:
        """One sample's line."""
        fields = map(str.__add__, self._labels, map(repr, row.tolist()))
        return (self._separator.join(fields) + "\r\n").encode()


@dataclass(frozen=True)
class _Sketch:
    name: str
    layout: Layout
    record: str  # a template, with a field for each channel
    banner: str = ""


class SketchEncoder(Encoder):
    """A stock sketch: its channels and units, rounded as it rounds them."""

    def __init__(self, streams: Sequence[EncodedSensor], sketch: _Sketch) -> None:
        super().__init__(streams)
        self._sketch, self._reading = sketch, Reading(streams[0], sketch.layout)

    def greeting(self) -> bytes:
        """The sketch's banner."""
        return _printed(f"\n{self._sketch.banner}")

    def encode(self, stream: int, time_s: float, row: Floats) -> bytes:
        """One sample's lines."""
        return _printed(self._sketch.record % tuple(self._reading(row).tolist()))


def _printed(text: str) -> bytes:
    return text.replace("\n", "\r\n").encode()


_ACCEL = Layout(MOTION_CHANNELS[:3], unit="m/s2")
_IMU = Layout(MOTION_CHANNELS, unit="m/s2", gyro_unit="rad/s")
_AMG88XX = replace(frame_layout(8, 8), unit="degC")
_MLX90640 = replace(frame_layout(24, 32), unit="degC")
_SKETCHES = (
    _Sketch(
        "adafruit-mpu6050",
        _IMU,
        "AccelX:%.2f,AccelY:%.2f,AccelZ:%.2f, GyroX:%.2f,GyroY:%.2f,GyroZ:%.2f\n",
    ),
    _Sketch(
        "adafruit-mpu6050-readings",
        _IMU,
        "Acceleration X: %.2f, Y: %.2f, Z: %.2f m/s^2\n"
        "Rotation X: %.2f, Y: %.2f, Z: %.2f rad/s\nTemperature: 25.00 degC\n\n",
        "MPU6050 found\nRange: +-8G\nBandwidth: 21 Hz\n\n",
    ),
    _Sketch(
        "adafruit-adxl345",
        _ACCEL,
        "X: %.2f  Y: %.2f  Z: %.2f  m/s^2 \n",
        "Sensor: ADXL345\nData Rate: 100 Hz\n\n",
    ),
    _Sketch("adafruit-amg88xx", _AMG88XX, "[" + ("%.2f, " * 8 + "\n") * 8 + "]\n\n"),
    _Sketch(
        "adafruit-mlx90640",
        _MLX90640,
        "=" * 35 + "\nAmbient temperature = 30.00 degC\n\n\n" + ("%.1f, " * 32 + "\n") * 24 + "\n",
    ),
    _Sketch("sparkfun-grideye", _AMG88XX, "%.2f," * 64 + "\n"),
    _Sketch("sparkfun-mlx90640", _MLX90640, "%.2f," * 768 + "\n"),
)
_ENCODERS: dict[str, Callable[[Sequence[EncodedSensor]], Encoder]] = {
    "text": partial(ExactEncoder, separator=","),
    "edge-impulse": partial(ExactEncoder, separator="\t", banner="Started\r\n"),
    "plotter": partial(ExactEncoder, separator=",", labels=True),
    **{sketch.name: partial(SketchEncoder, sketch=sketch) for sketch in _SKETCHES},
}
FORMATS = [WireFormat(name, TextDecoder, encoder, _BAUDS) for name, encoder in _ENCODERS.items()]
