"""Facts about the computer, read from its system folders."""

import os
import platform
import struct
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True)
class System:
    """Where a file is absent or private, as on macOS and Windows, there is simply no such fact."""

    root: Path = Path("/")
    machine: str = field(default_factory=platform.machine)
    # Python's own: the 32-bit Raspberry Pi OS runs a 64-bit kernel, which calls itself aarch64.
    bits: int = struct.calcsize("P") * 8

    @property
    def board(self) -> str:
        return self.read("proc/device-tree/model").rstrip("\0")

    def read(self, path: str | Path) -> str:
        try:
            return (self.root / path).read_text(errors="replace").strip()
        except OSError:
            return ""

    def device(self, port: str | Path) -> Path:
        """The device file behind a name such as /dev/serial0."""
        return Path(os.path.realpath(port))

    def can_use(self, port: str) -> bool:
        return os.access(self.device(port), os.R_OK | os.W_OK)

    def udev_properties(self, port: str) -> dict[str, str]:
        number = self.read(f"sys/class/tty/{self.device(port).name}/dev")
        lines = self.read(f"run/udev/data/c{number}").splitlines()
        return dict(line[2:].partition("=")[::2] for line in lines if line.startswith("E:"))

    def is_running(self, program: str) -> bool:
        return any(self.read(process / "comm") == program for process in self._processes())

    def other_readers(self, port: str) -> Iterator[str]:
        """The programs that have a port open, among those that this user may look at."""
        device = self.device(port)
        for process in self._processes():
            with suppress(OSError):
                if any(link.readlink() == device for link in (process / "fd").iterdir()):
                    yield f"{self.read(process / 'comm')} (process {process.name})"

    def _processes(self) -> Iterator[Path]:
        return (path for path in self.root.glob("proc/[0-9]*") if path.name != str(os.getpid()))
