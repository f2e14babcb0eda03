"""Edits to a Pi's cmdline.txt and config.txt. Making one twice changes nothing more."""

import re
from collections.abc import Callable

UART_PORT = "/dev/ttyAMA0"

# The Pi's kernel ignores a unit's memory cap without this.
_MEMORY_CONTROLLER = "cgroup_enable=memory"
_SERIAL_CONSOLE = re.compile(r"console=(serial0|ttyAMA0|ttyS0)\b")
_UART_MARK = "# fieldelm: the full UART on GPIO 14 and 15"
# Before the Pi 5, Bluetooth holds that UART.
_UART_SECTIONS = """\
[pi3]
enable_uart=1
dtoverlay=disable-bt
[pi02]
enable_uart=1
dtoverlay=disable-bt
[pi4]
enable_uart=1
dtoverlay=disable-bt
[pi5]
dtoverlay=uart0-pi5
[all]
"""


def boot_edits(read: Callable[[str], str], uart: bool) -> dict[str, str]:
    """The text that the two files should have, given a reader of the boot partition."""
    config = read("config.txt")
    return {
        "config.txt": _with_uart(config) if uart else config,
        "cmdline.txt": _kernel_line(read("cmdline.txt"), uart),
    }


def _kernel_line(line: str, uart: bool) -> str:
    words = line.split()
    if uart:
        words = [word for word in words if not _SERIAL_CONSOLE.match(word)]
    if _MEMORY_CONTROLLER not in words:
        # Imager's script cuts the line from systemd.run on.
        hooks = (index for index, word in enumerate(words) if word.startswith("systemd.run"))
        words.insert(next(hooks, len(words)), _MEMORY_CONTROLLER)
    return line if words == line.split() else " ".join(words) + "\n"


def _with_uart(config: str) -> str:
    if _UART_MARK in config:
        return config
    return f"{config}\n[all]\n{_UART_MARK}\n{_UART_SECTIONS}"
