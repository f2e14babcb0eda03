"""``fieldelm-sensors``: the sensor program on a Raspberry Pi's own pins."""

import argparse
import fcntl
import sys
import time
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from smbus2 import SMBus, i2c_msg

from firmware_bridge.board.program.chips import SENSORS
from firmware_bridge.board.program.streams import run

FAST_BUS, SLOW_BUS = Path("/dev/i2c-1"), Path("/dev/i2c-8")  # as ``flash --i2c`` sets them up
ONE_WIRE = Path("/sys/bus/w1/devices")
_I2C_SLAVE = 0x0703  # fails for an address that a driver of the kernel has, such as a clock's


class Bus:
    """One of Linux's I2C buses, with the methods of MicroPython's."""

    def __init__(self, path: Path) -> None:
        self._bus = SMBus(str(path))
        self._file = path.open("rb")
        fcntl.flock(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)  # two would share one FIFO's samples

    def readfrom_mem(self, address: int, register: int, count: int, addrsize: int) -> bytes:
        """Read from a register on."""
        reply = i2c_msg.read(address, count)
        self._transfer(address, register.to_bytes(addrsize // 8), reply)
        return bytes(reply)

    def writeto_mem(self, address: int, register: int, data: bytes, addrsize: int) -> None:
        """Write from a register on."""
        self._transfer(address, register.to_bytes(addrsize // 8) + data)

    def _transfer(self, address: int, data: bytes, *reply: i2c_msg) -> None:
        fcntl.ioctl(self._file, _I2C_SLAVE, address)
        self._bus.i2c_rdwr(i2c_msg.write(address, data), *reply)


class Probes:
    """Linux's DS18B20s, with the methods of MicroPython's. Reading one blocks, so a thread does."""

    def __init__(self) -> None:
        self._reader = ThreadPoolExecutor(1)
        self._reading: Future[str] = Future()

    def scan(self) -> list[Path]:
        """The files of the probes that the kernel has found."""
        self._files = sorted(ONE_WIRE.glob("28-*/temperature"))
        return self._files

    def convert_temp(self) -> None:
        """Start a reading of the first."""
        self._reading = self._reader.submit(self._files[0].read_text)

    def read_temp(self, _: Path) -> float:
        """That reading, in degrees Celsius. Raises if it failed, or has not ended."""
        return int(self._reading.result(timeout=0)) / 1000


class Pi:
    """The pins, the clock and the output, as ``run`` wants them."""

    byte_us = 0

    def __init__(self, buses: list[Path], vibration: bool) -> None:
        self.buses, self.probes, self.vibration = list(map(Bus, buses)), Probes(), vibration
        self.now_us = lambda: time.monotonic_ns() // 1000
        self.sleep_ms = lambda ms: time.sleep(ms / 1000)
        self.write = open(sys.stdout.fileno(), "wb", buffering=0).write  # noqa: PTH123, SIM115
        self.free_buses = lambda: None  # Linux gives a program no way to


def main() -> str | None:
    """Stream until the reader leaves. Returns what kept it from starting."""
    parser = argparse.ArgumentParser(description="Read the chips on the Pi's pins, for fieldelm.")
    parser.add_argument("--vibration", action="store_true", help="read motion as fast as it goes")
    parser.add_argument("--bus", type=Path, default=FAST_BUS, help="default: %(default)s")
    options = parser.parse_args()
    try:
        pi = Pi([options.bus, *filter(Path.exists, [SLOW_BUS])], options.vibration)
    except BlockingIOError:
        return f"Another fieldelm is reading {options.bus}. Stop it first."
    except OSError as error:
        return (
            f"Cannot open {error.filename}: {error.strerror}. Turn I2C on with 'fieldelm flash "
            "--i2c' or raspi-config, reboot, and run this as a user in the group i2c."
        )
    with suppress(BrokenPipeError, KeyboardInterrupt):
        run(pi, SENSORS)
    return None
