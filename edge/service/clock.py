"""Time on a machine whose clock may be unset, or may jump.

What happens is timed in seconds since its run of the service began, which never go backwards. The
date of that beginning is one number, kept apart. It can be learned late or corrected, and every
entry of the run then has the right date, in the same order.
"""

import ctypes
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

EARLIEST = 1_735_689_600.0  # 2025: a clock that shows less was never set
JUMP_S = 2.0
_UNSYNCHRONISED = 5  # TIME_ERROR, from adjtimex(2)
_BOARD = Path("/proc/device-tree")  # a Pi has this, and a PC does not
_BATTERY_CLOCK = Path("/sys/class/rtc/rtc0/since_epoch")


class Dating(NamedTuple):
    """When a run began, and how far that can be trusted."""

    began: float  # the date of the run's second 0, in seconds since 1970
    is_synced: bool  # the network had set the clock


class Clock:
    """The machine's clocks, as one run sees them.

    ``booted`` is the date of the boot by a clock that someone set by hand. Handed to the next run,
    it lets that trust the clock too, until the machine boots again.
    """

    def __init__(self, booted: float | None = None) -> None:
        self._zero, self._first_boot = _uptime(), time.time() - _uptime()
        is_same_boot = booted is not None and abs(booted - self._first_boot) < JUMP_S
        self.booted = booted if is_same_boot else None

    def elapsed(self) -> float:
        """Give the seconds since the run began."""
        return _uptime() - self._zero

    def dating(self) -> Dating | None:
        """Say when the run began, by the clock as it is now; None if nothing has set that."""
        now, is_synced = time.time(), _is_synced()
        if self.booted or abs(now - _uptime() - self._first_boot) > JUMP_S:
            self.booted = now - _uptime()
        if now < EARLIEST or not (is_synced or self.booted or _has_battery_clock(now)):
            return None
        return Dating(now - self.elapsed(), is_synced)

    def date(self) -> float | None:
        """Give the date now, in seconds since 1970; None if nothing has set the clock."""
        dating = self.dating()
        return dating.began + self.elapsed() if dating else None


def _uptime() -> float:
    """Seconds that count through sleep too, so that waking does not look like a jump."""
    if sys.platform == "linux":
        return time.clock_gettime(time.CLOCK_BOOTTIME)
    if sys.platform == "darwin":
        return time.clock_gettime(time.CLOCK_MONOTONIC)
    return time.monotonic()


def _is_synced() -> bool:
    if sys.platform != "linux":
        return False
    only_reading = ctypes.create_string_buffer(512)  # a struct timex with no mode set
    return 0 <= int(ctypes.CDLL(None).adjtimex(only_reading)) < _UNSYNCHRONISED


def _has_battery_clock(now: float) -> bool:
    """Without one, a Pi starts from the last time that it saw, which looks right and is not."""
    if not _BOARD.exists():
        return True
    with suppress(OSError, ValueError):
        return abs(int(_BATTERY_CLOCK.read_text()) - now) < 60
    return False
