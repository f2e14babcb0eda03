"""Time on a machine whose clock may be unset, or may jump.

What happens is timed in seconds since its run of the service began, which never go backwards. The
date of that beginning is one number, kept apart. It can be learned late or corrected, and every
entry of the run then has the right date, in the same order.
"""

import ctypes
import sys
import time
from bisect import bisect_left
from collections import deque
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

EARLIEST = 1_735_689_600.0  # 2025: a clock that shows less was never set
JUMP_S = 2.0
MARK_EVERY_S, MARKS = 0.5, 2000
_UNSYNCHRONISED = 5  # TIME_ERROR, from adjtimex(2)
_BOARD = Path("/proc/device-tree")  # a Pi has this, and a PC does not
_BATTERY_CLOCK = Path("/sys/class/rtc/rtc0/since_epoch")


class Dating(NamedTuple):
    began: float  # the date of the run's second 0, in seconds since 1970
    is_synced: bool  # the network had set the clock


class Clock:
    """The machine's clocks, as one run sees them."""

    def __init__(self) -> None:
        self._zero = _uptime()

    def elapsed(self) -> float:
        return _uptime() - self._zero

    def dating(self) -> Dating | None:
        """When the run began, by the clock as it is now; None if nothing has set that."""
        now, is_synced = time.time(), _is_synced()
        began = now - self.elapsed()
        if now < EARLIEST or not (is_synced or _has_battery_clock(now)):
            return None
        return Dating(began, is_synced)


class Arrivals:
    """When each recent second of the stream arrived. A replay may run faster than the clock."""

    def __init__(self) -> None:
        self._marks = deque([(0.0, 0.0)], maxlen=MARKS)  # (stream time, elapsed time)
        self._latest = self._marks[0]

    def note(self, stream_s: float, elapsed_s: float) -> None:
        if stream_s > self._latest[0]:
            self._latest = stream_s, elapsed_s
            if stream_s >= self._marks[-1][0] + MARK_EVERY_S:
                self._marks.append(self._latest)

    def elapsed_at(self, stream_s: float) -> float:
        index = bisect_left(self._marks, (stream_s,))
        after, after_at = self._marks[index] if index < len(self._marks) else self._latest
        at_true_speed = max(0.0, after_at - (after - stream_s))
        if index == 0 or stream_s >= after:
            return min(at_true_speed, after_at)
        before, before_at = self._marks[index - 1]
        share = (stream_s - before) / (after - before)
        return max(at_true_speed, before_at + share * (after_at - before_at))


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
