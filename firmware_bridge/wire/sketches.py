"""The text formats: what Arduino sketches print. One decoder reads them all."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from firmware_bridge.layout import MOTION_CHANNELS, Floats, Layout
from firmware_bridge.text.names import frame_layout
from firmware_bridge.wire.base import EncodedSensor, Encoder, WireFormat
from firmware_bridge.wire.modules import Reading
from firmware_bridge.wire.text import TextDecoder

_BAUDS = (115200, 9600, 57600, 38400, 230400, 460800, 921600, 19200, 500000, 1000000)


class SketchEncoder(Encoder):
    """Prints samples through a template, in the units of ``layout`` or else in their own."""

    def __init__(
        self, layout: Layout | None, record: str, streams: Sequence[EncodedSensor], banner: str = ""
    ) -> None:
        super().__init__(streams)
        self._record, self._banner = record, banner
        self._reading = Reading(streams[0], layout) if layout else lambda row: row

    def greeting(self) -> bytes:
        """A line end, as readers discard what may be the tail of a line, and then the banner."""
        return f"\n{self._banner}".replace("\n", "\r\n").encode()

    def encode(self, stream: int, time_s: float, row: Floats) -> bytes:
        """One sample's lines."""
        return (self._record % tuple(self._reading(row).tolist())).replace("\n", "\r\n").encode()


def _exact(
    separator: str, field: str, streams: Sequence[EncodedSensor], banner: str = ""
) -> Encoder:
    """Any channels, with every digit. ``field`` may hold a channel's name."""
    names = (name.replace("%", "%%") for name in streams[0].layout.channels)
    return SketchEncoder(None, separator.join(map(field.format, names)) + "\n", streams, banner)


_ACCEL = Layout(MOTION_CHANNELS[:3], unit="m/s2")
_IMU = Layout(MOTION_CHANNELS, unit="m/s2", gyro_unit="rad/s")
_AMG88XX = replace(frame_layout(8, 8), unit="degC")
_MLX90640 = replace(frame_layout(24, 32), unit="degC")
_PLOTTED = "AccelX:%.2f,AccelY:%.2f,AccelZ:%.2f, GyroX:%.2f,GyroY:%.2f,GyroZ:%.2f\n"
_READINGS = (
    "Acceleration X: %.2f, Y: %.2f, Z: %.2f m/s^2\n"
    "Rotation X: %.2f, Y: %.2f, Z: %.2f rad/s\nTemperature: 25.00 degC\n\n"
)
_AXES = "X: %.2f  Y: %.2f  Z: %.2f  m/s^2 \n"
_ROWS = "=" * 35 + "\nAmbient temperature = 30.00 degC\n\n\n" + ("%.1f, " * 32 + "\n") * 24 + "\n"
_ENCODERS: dict[str, Callable[[Sequence[EncodedSensor]], Encoder]] = {
    "text": partial(_exact, ",", "%r"),
    "edge-impulse": partial(_exact, "\t", "%r", banner="Started\n"),
    "plotter": partial(_exact, ",", "{}:%r"),
    "adafruit-mpu6050": partial(SketchEncoder, _IMU, _PLOTTED),
    "adafruit-mpu6050-readings": partial(
        SketchEncoder, _IMU, _READINGS, banner="MPU6050 found\nRange: +-8G\nBandwidth: 21 Hz\n\n"
    ),
    "adafruit-adxl345": partial(
        SketchEncoder, _ACCEL, _AXES, banner="Sensor: ADXL345\nData Rate: 100 Hz\n\n"
    ),
    "adafruit-amg88xx": partial(SketchEncoder, _AMG88XX, "[" + ("%.2f, " * 8 + "\n") * 8 + "]\n\n"),
    "adafruit-mlx90640": partial(SketchEncoder, _MLX90640, _ROWS),
    "sparkfun-grideye": partial(SketchEncoder, _AMG88XX, "%.2f," * 64 + "\n"),
    "sparkfun-mlx90640": partial(SketchEncoder, _MLX90640, "%.2f," * 768 + "\n"),
}
FORMATS = [WireFormat(name, TextDecoder, encoder, _BAUDS) for name, encoder in _ENCODERS.items()]
