"""Holds a GPIO pin, and lets go of it however the service ends.

A Pi keeps a pin's level when its holder dies. So a small guard outlives the holder, and runs this
module as a program, which releases the pins of the configuration on its standard input. systemd
kills the guard along with the service, and so runs the program itself.
"""

import subprocess
import sys
import tomllib
from contextlib import suppress
from pathlib import Path

from firmware_bridge.errors import FieldelmError

CHIPS = Path("/sys/bus/gpio/devices")
_HEADER_CHIPS = {b"raspberrypi,rp1-gpio", b"brcm,bcm2711-gpio", b"brcm,bcm2835-gpio"}
_GUARD = 'read -r farewell || echo "$0" | "$@"'  # the read fails if the holder has died


class Pin:
    """A pin that is ours. It is active only while it is held, and is never left floating."""

    def __init__(self, number: int, active_low: bool) -> None:
        self._number, self._active_low, self.is_held = number, active_low, False
        self._guard: subprocess.Popen[bytes] | None = None
        try:
            import lgpio

            self._lgpio, self._chip = lgpio, lgpio.gpiochip_open(_header_chip())
            try:
                lgpio.gpio_claim_output(self._chip, number, int(active_low))
            except lgpio.error:
                lgpio.gpiochip_close(self._chip)
                raise
        except Exception as error:  # lgpio's own errors have no narrower base class
            raise FieldelmError(
                f"Cannot use GPIO {number}: {error}. A pin needs a Raspberry Pi, a user in the "
                "group gpio, a writable working folder, and no other program holding it."
            ) from error

    def hold(self, is_held: bool) -> None:
        """Make the pin active, or idle."""
        if is_held and not self._guard:
            self._guard = self._start_guard()
        self._lgpio.gpio_write(self._chip, self._number, int(is_held != self._active_low))
        self.is_held = is_held

    def close(self) -> None:
        """Give the pin back. The kernel may then stop driving it, but it keeps the pull."""
        self.hold(False)
        pull = self._lgpio.SET_PULL_UP if self._active_low else self._lgpio.SET_PULL_DOWN
        self._lgpio.gpio_claim_input(self._chip, self._number, pull)
        self._lgpio.gpiochip_close(self._chip)
        if self._guard:
            self._guard.communicate(b"\n")

    def _start_guard(self) -> subprocess.Popen[bytes]:
        keys = f"pin = {self._number}, active_low = {str(self._active_low).lower()}"
        program = sys.executable, "-P", "-m", __name__
        return subprocess.Popen(
            ["sh", "-c", _GUARD, f"actions.held = {{ {keys} }}", *program],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            start_new_session=True,  # or a terminal's signals would end it too
        )


def _header_chip() -> int:
    """Find the chip of the header's pins by its device-tree name, as kernels number it at will."""
    for names in CHIPS.glob("gpiochip*/of_node/compatible"):
        if _HEADER_CHIPS.intersection(names.read_bytes().split(b"\0")):
            return int(names.parents[1].name.removeprefix("gpiochip"))
    raise FileNotFoundError("no GPIO chip of a Raspberry Pi was found")


if __name__ == "__main__":
    configuration = tomllib.loads(sys.stdin.buffer.read().decode("utf-8-sig"))
    for action in configuration.get("actions", {}).values():
        if "pin" in action:
            with suppress(FieldelmError):  # a new service holds it already
                Pin(action["pin"], action.get("active_low", False)).close()
