"""Gets samples out of an open source: finds the baud and the format, and starts a silent sensor.

A port is never reopened for this, as opening it restarts an Arduino.
"""

import math
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from itertools import product

from firmware_bridge.errors import UsageError
from firmware_bridge.sources.settings import SensorSetting
from firmware_bridge.text.lines import read_line
from firmware_bridge.text.numbers import Marks
from firmware_bridge.wire.base import Samples, WireFormat
from firmware_bridge.wire.formats import FORMATS, Detector, distinct
from firmware_bridge.wire.text import PAUSE

LISTEN_S = 3.0  # before anything is written: an Arduino takes two seconds to start
_DWELL_S = 2.5  # at one baud, at least
_DWELL_BITS = 35_000  # and time enough for two of the longest binary frames
_RELISTEN_S = 10.0  # of bytes without samples, before a known format is doubted
_PAUSE_S = 2.0  # after a line of text, which shows that a sample has ended
_LINES_TO_JUDGE = 60  # that the text decoder may hold before it gives samples
_COMMAND_GAP_S = _QUIET_S = 0.1
_PRINTABLE = bytes(range(32, 127)) + "\t\r\n°²µ".encode()


def bauds_to_try(setting: SensorSetting) -> list[int]:
    """The bauds at which this sensor may speak, the likeliest first."""
    wire = FORMATS.get(setting.format or "")
    if setting.baud is None:
        wires = [wire] if wire else FORMATS.values()
        likeliest = [baud for one in wires for baud in one.bauds[:2]]
        return list(dict.fromkeys(likeliest + [baud for one in wires for baud in one.bauds]))
    if wire and wire.baud_commands(setting.baud):  # it may still be at a factory's baud
        return list(dict.fromkeys([setting.baud, *wire.bauds[:2]]))
    return [setting.baud]


class Handshake:
    """Turns one connection's bytes into samples.

    ``send`` sets a port's baud and writes a command. A program's output has neither.
    """

    def __init__(
        self,
        setting: SensorSetting,
        send: Callable[[int, bytes], None] | None = None,
        may_wake: bool = False,
    ) -> None:
        self._setting, self._send = setting, send
        self._wires = [FORMATS[setting.format]] if setting.format else distinct(FORMATS.values())
        self._bauds = deque(bauds_to_try(setting) if send else bauds_to_try(setting)[:1])
        self.baud = self._bauds[0]
        self._may_wake = may_wake  # even if the format is unknown
        self.detector = Detector(self._wires)
        self.rate_problem: str | None = None  # why the sensor cannot be set to the given rate
        self._commands: deque[tuple[int, bytes]] = deque()
        self._command_due = 0.0
        self._was_moved = self._stays = False  # told to change its baud; and it has not
        self._heard_at: float | None = None
        self._may_be_mid_line = True
        self.is_silent = False
        self._unread = b""  # the latest bytes, if they gave no samples
        self._unread_since = math.inf
        self._unread_lines = 0
        self._puzzled = self._has_paused = False

    def hear(self, data: bytes, now: float) -> list[Samples]:
        """Take what one read gave, be it nothing."""
        was_quiet = not data and self._heard_at is not None and now - self._heard_at > _QUIET_S
        if self._may_be_mid_line and (was_quiet or self._send is None):
            self._may_be_mid_line = False
            self.detector.feed(b"\n")  # nothing was under way, so the first line will be whole
        if data:
            self._may_be_mid_line = False
        if self._heard_at is None or data:
            self._heard_at, self.is_silent, self._has_paused = now, False, False
        if self._commands and now >= self._command_due:
            self._command_due = now + _COMMAND_GAP_S
            self._command(*self._commands.popleft())
        if data:
            return self._decode(data, now)
        if now - self._heard_at > _PAUSE_S and not self._has_paused and self._is_being_judged():
            self._has_paused = True
            return self._decode(PAUSE + b"\n", now) if self._unread.endswith(b"\n") else []
        if now - self._heard_at > LISTEN_S:
            self._heard_at, self.is_silent = now, True
            self._wake()
        return []

    @property
    def problem(self) -> str | None:
        """Why no samples come, once that is plain."""
        port = self._setting.port
        if (self._puzzled or self.is_silent) and self._is_being_judged():
            return None
        if self._unread.strip() and (self._puzzled or self.is_silent) and _is_text(self._unread):
            return _text_advice(port, self._unread, self._setting.format)
        if self.is_silent and self._send is None:
            return f"{port} runs, but prints nothing. Make it print, and flush, one sample a line."
        if self.is_silent:
            return (
                f"{port} is open, but nothing arrives. Check the sensor's power and wiring (its "
                "TX goes to RX), and that its sketch prints samples."
            )
        return _noise_advice(self._setting) if self._puzzled else None

    def _is_being_judged(self) -> bool:
        """Whether a slow sensor's first lines look like samples, and only more of them are due."""
        if not (0 < self._unread_lines < _LINES_TO_JUDGE and _is_text(self._unread)):
            return False
        lines = self._unread.decode(errors="replace").splitlines()[-3:]
        forms = [read_line(line, Marks()).form for line in lines]
        return any(form.width and form.style in ("bare", "labels", "list") for form in forms)

    def _decode(self, data: bytes, now: float) -> list[Samples]:
        known = self.detector.wire
        samples = self.detector.feed(data)
        if self.detector.wire and not known:
            self._start(self.detector.wire)
        if samples or self.detector.problems:
            self._unread, self._unread_since, self._puzzled = b"", math.inf, False
            self._unread_lines = 0
            return samples if self._stays or self._setting.baud in (None, self.baud) else []
        self._unread = (self._unread + data.replace(PAUSE + b"\n", b""))[-200:]
        self._unread_lines += data.count(b"\n")
        self._unread_since = min(self._unread_since, now)
        patience = _RELISTEN_S if known else max(_DWELL_S, _DWELL_BITS / self.baud)
        if now - self._unread_since > patience:
            self._search_on(data)
        return []

    def _search_on(self, data: bytes) -> None:
        self._puzzled, self._unread_since = True, math.inf
        if not (_is_text(self._unread) or _is_text(data)) and len(self._bauds) > 1:
            self._bauds.rotate(-1)
            self._command(self._bauds[0], b"")
            self.detector = Detector(self._wires)
        elif self.detector.wire and not _is_text(self._unread):
            self.detector = Detector(self._wires)

    def _start(self, wire: WireFormat) -> None:
        self._commands.clear()
        target, rate_hz = self._setting.baud or self.baud, self._setting.rate_hz
        if target != self.baud and self._was_moved:
            self._stays = True
            self.rate_problem = (
                f"{self._setting.port} was set to {target} baud, but still sends at {self.baud}. "
                "Turn the sensor off and on again."
            )
            return
        self._stays, self.rate_problem = False, None
        starting = self._start_commands(wire, target) if rate_hz else ()
        if target != self.baud:  # said at both bauds, as a module may change at once or much later
            self._was_moved = True
            self._queue(self.baud, [*starting, *wire.baud_commands(target)])
            self._queue(target, [b"", *wire.baud_commands(target)])
        self._queue(target, starting)

    def _wake(self) -> None:
        if wire := self.detector.wire:
            self._queue(self.baud, self._start_commands(wire, self.baud))
        elif self._may_wake or self._setting.format:
            self._may_wake = False  # a device that may not be ours is disturbed only once
            for baud, wire in product(self._bauds, self._wires):
                if baud in (*wire.bauds, self._setting.baud):
                    self._queue(baud, wire.start_commands(baud, None))
            self._queue(self.baud, [b""])

    def _start_commands(self, wire: WireFormat, baud: int) -> Sequence[bytes]:
        try:
            return wire.start_commands(baud, self._setting.rate_hz)
        except UsageError as error:
            self.rate_problem = str(error)
            return wire.start_commands(baud, None)

    def _queue(self, baud: int, commands: Iterable[bytes]) -> None:
        self._commands.extend((baud, command) for command in commands)

    def _command(self, baud: int, command: bytes) -> None:
        if self._send:
            self._send(baud, command)
            self.baud = baud


def _is_text(data: bytes) -> bool:
    return len(data.translate(None, _PRINTABLE)) <= len(data) / 10


def _text_advice(port: str, unread: bytes, wire: str | None) -> str:
    lines = unread.decode(errors="replace").strip().splitlines()
    fix = "Print one sample a line, as numbers separated by commas"
    return (
        f"{port} sends text, but no {f'{wire} ' if wire else ''}samples: "
        f"{max(lines[-3:], key=len)[:60]!r}. {fix} (Adafruit's MLX90640 sketch does with "
        f"PRINT_TEMPERATURES defined){', or leave format= out' if wire else ''}."
    )


def _noise_advice(setting: SensorSetting) -> str:
    given = [f"{key}={value}" for key in ("baud", "format") if (value := getattr(setting, key))]
    fix = f"Check {' and '.join(given)}, or leave it out" if given else "Give baud= if you know it"
    return (
        f"{setting.port} sends bytes that are not samples in a known format. {fix}. A login "
        "console on the port does this too: see 'fieldelm doctor'."
    )
