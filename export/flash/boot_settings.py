"""Edits to a Pi's cmdline.txt and config.txt. Making one twice changes nothing more."""

import re
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

UART_PORT = "/dev/ttyAMA0"

_MEMORY_CONTROLLER = "cgroup_enable=memory"  # without it, the Pi ignores a unit's memory cap
_I2C_MODULE = "modules-load=i2c-dev"  # without it, the bus is on but has no file in /dev
_SERIAL_CONSOLE = re.compile(r"console=(serial0|ttyAMA0|ttyS0)\b")
_I2C_SPEED = re.compile(r"(?m)^dtparam=.*\bi2c(_arm|1)?_baudrate=")
_I2C_MARK = "# fieldelm: I2C on GPIO 2 and 3"
_UART_MARK = "# fieldelm: the full UART on GPIO 14 and 15"
# The thermometers' own buses, each with the GPIO pins that it takes. The MLX90614 cannot share the
# other chips', as it is limited to 100 kHz.
THERMOMETER_BUSES = {"dtoverlay=w1-gpio": (4,), "dtoverlay=i2c-gpio,bus=8": (23, 24)}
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


class Buses(NamedTuple):
    """Which of the buses on the Pi's pins to turn on. One that is on already stays on."""

    uart: bool = False
    i2c: bool = False
    taken_pins: tuple[int, ...] = ()  # by actions, so no thermometer's bus may have them


def pins_of_actions(settings: Mapping[str, Any]) -> tuple[int, ...]:
    """The GPIO pins that a configuration's actions hold."""
    return tuple(x["pin"] for x in settings.get("actions", {}).values() if "pin" in x)


def boot_edits(read: Callable[[str], str], buses: Buses) -> dict[str, str]:
    """The text that the two files should have, given a reader of the boot partition."""
    return {
        "config.txt": _config(read("config.txt"), buses),
        "cmdline.txt": _kernel_line(read("cmdline.txt"), buses),
    }


def _config(text: str, buses: Buses) -> str:
    if buses.uart and _UART_MARK not in text:
        text += f"\n[all]\n{_UART_MARK}\n{_UART_SECTIONS}"
    if buses.i2c and _I2C_MARK not in text:
        text += f"\n[all]\n{_I2C_MARK}\ndtparam=i2c_arm=on\n"
        if not _I2C_SPEED.search(text):  # the usual 100 kHz is too slow for thermal frames
            text += "dtparam=i2c_arm_baudrate=400000\n"
    for line, pins in THERMOMETER_BUSES.items():
        is_set_up = re.search(f"(?m)^{line}", text)
        if buses.i2c and not is_set_up and set(pins).isdisjoint(buses.taken_pins):
            text += f"\n[all]\n{line}\n"
    return text


def _kernel_line(line: str, buses: Buses) -> str:
    words = [word for word in line.split() if not (buses.uart and _SERIAL_CONSOLE.match(word))]
    wanted = [_MEMORY_CONTROLLER, _I2C_MODULE] if buses.i2c else [_MEMORY_CONTROLLER]
    # Imager's script cuts the line from systemd.run on.
    cut = next((at for at, word in enumerate(words) if word.startswith("systemd.run")), len(words))
    words[cut:cut] = [word for word in wanted if word not in words]
    return line if words == line.split() else " ".join(words) + "\n"
