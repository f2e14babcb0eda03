"""Facts about the computer, read from its system folders, and the udev rule that it needs."""

import os
import platform
import struct
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

UDEV_RULE_PATH = "/etc/udev/rules.d/77-fieldelm.rules"

# By maker, and not every serial port, so that a cellular modem on the same Pi keeps working.
SENSOR_VENDORS = (
    "0403",  # FTDI
    "0483",  # STMicroelectronics
    "067b",  # Prolific
    "10c4",  # Silicon Labs
    "16c0",  # Teensy
    "1a86",  # WCH
    "1b4f",  # SparkFun
    "2341",  # Arduino
    "239a",  # Adafruit
    "2886",  # Seeed
    "2a03",  # Arduino.org
    "2e8a",  # Raspberry Pi
    "303a",  # Espressif
)


def udev_rule(other_vendors: Iterable[str] = ()) -> str:
    """Make the one line that keeps ModemManager from the usual boards and these others."""
    vendors = "|".join(sorted({*SENSOR_VENDORS, *other_vendors}))
    return f'SUBSYSTEMS=="usb", ATTRS{{idVendor}}=="{vendors}", ENV{{ID_MM_DEVICE_IGNORE}}="1"'


@dataclass(frozen=True)
class System:
    """The computer. Where a file is absent or private, as on macOS, there is no such fact."""

    root: Path = Path("/")
    machine: str = field(default_factory=platform.machine)
    # Python's own: the 32-bit Raspberry Pi OS runs a 64-bit kernel, which calls itself aarch64.
    bits: int = struct.calcsize("P") * 8

    @property
    def board(self) -> str:
        """The name of the board, such as a Pi's."""
        return self.read("proc/device-tree/model").rstrip("\0")

    def read(self, path: str | Path) -> str:
        """Read a system file."""
        try:
            return (self.root / path).read_text(errors="replace").strip()
        except OSError:
            return ""

    def device(self, port: str | Path) -> Path:
        """Give the device file behind a name such as /dev/serial0."""
        return Path(os.path.realpath(port))

    def can_use(self, port: str) -> bool:
        """Say whether this user may read and write a port."""
        return os.access(self.device(port), os.R_OK | os.W_OK)

    def udev_properties(self, port: str) -> dict[str, str]:
        """Give what udev knows of a port."""
        number = self.read(f"sys/class/tty/{self.device(port).name}/dev")
        lines = self.read(f"run/udev/data/c{number}").splitlines()
        return dict(line[2:].partition("=")[::2] for line in lines if line.startswith("E:"))

    def is_running(self, program: str) -> bool:
        """Say whether a process of that name runs."""
        return any(self.read(process / "comm") == program for process in self._processes())

    def other_readers(self, port: str) -> Iterator[str]:
        """Name the programs that have a port open, among those that this user may look at."""
        device = self.device(port)
        for process in self._processes():
            with suppress(OSError):
                if any(link.readlink() == device for link in (process / "fd").iterdir()):
                    yield f"{self.read(process / 'comm')} (process {process.name})"

    def _processes(self) -> Iterator[Path]:
        return (path for path in self.root.glob("proc/[0-9]*") if path.name != str(os.getpid()))
