# fieldelm's sensor program starts here, on a Pico or an ESP32 with MicroPython.
import sys
import time

import ds18x20
import machine
import onewire
from fieldelm_sensors.chips import SENSORS
from fieldelm_sensors.streams import run
from machine import Pin

VIBRATION = False

# SDA and SCL; the same for the MLX90614, which needs a slower bus; and the DS18B20's pin
if sys.platform == "rp2":
    FAST, SLOW, ONE_WIRE = (4, 5), (6, 7), 15
elif sys.implementation._machine.endswith("ESP32"):
    FAST, SLOW, ONE_WIRE = (21, 22), (18, 19), 4
else:  # the S2, S3, C3 and C6
    FAST, SLOW, ONE_WIRE = (8, 9), (6, 7), 4


class Board:
    """The pins, the clock and the port, as ``run`` wants them."""

    vibration = VIBRATION
    byte_us = 20 if sys.platform == "rp2" else 87  # USB, or a UART at 115200 baud

    def __init__(self) -> None:
        self.sleep_ms, self.write = time.sleep_ms, sys.stdout.buffer.write
        self.probes = ds18x20.DS18X20(onewire.OneWire(Pin(ONE_WIRE)))
        self._ticks, self._now_us = time.ticks_us(), 0
        self._open_buses()

    def now_us(self) -> int:
        """The board's clock, which here never wraps."""
        last, self._ticks = self._ticks, time.ticks_us()
        self._now_us += time.ticks_diff(self._ticks, last)
        return self._now_us

    def free_buses(self) -> None:
        """A chip that was cut off in mid-byte holds SDA low until it is clocked to the end."""
        if not Pin(FAST[0]).value():
            clock = Pin(FAST[1], Pin.OPEN_DRAIN, value=1)
            for level in (0, 1) * 9:
                clock.value(level)
                time.sleep_us(5)
            self._open_buses()

    def _open_buses(self) -> None:
        self.buses = (
            machine.I2C(0, sda=Pin(FAST[0]), scl=Pin(FAST[1]), freq=400_000),
            machine.SoftI2C(sda=Pin(SLOW[0]), scl=Pin(SLOW[1]), freq=100_000, timeout=2000),
        )


try:
    run(Board(), SENSORS)
finally:
    # Noise that looks like Ctrl-C must not stop it for good. An upload cancels the timer.
    machine.Timer(-1 if sys.platform == "rp2" else 0).init(
        period=10_000, callback=lambda _: machine.reset()
    )
