"""Runs the sensors side by side, and sends what they read in the framed protocol.

A driver is a generator. It returns at once unless its chip is there. Otherwise it reads for as long
as the chip works, and yields the milliseconds to wait. No step is long, so no FIFO overflows.
"""

import json
import struct
from binascii import crc32

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator, Sequence
    from typing import Any

    Steps = Iterator[int]
    Driver = Callable[["Stream"], Steps]

DESCRIPTION, SAMPLE, CONDITION, BURST = 1, 2, 3, 4
PIECE_BYTES, MOST_PIECES = 64, 200  # written at a time, and waiting for the port
BUFFER_US = 8000  # of bytes, which a UART holds at 115200 baud with room for most of a piece
SEARCH_MS, REPORT_MS, PATIENCE_MS = 500, 800, 2000


class Stream:
    """One sensor, whichever chip serves it."""

    def __init__(self, board: "Any", port: "Port", number: int, name: str) -> None:
        self.board, self._port, self._number, self._name = board, port, number, name
        self._description = b""
        self._fault: str | None = None
        self._rate_hz, self._count, self._sent_ms, self._described_ms = 0, 0, 0, 0

    def chips_at(self, addresses: "Sequence[int]", register: int, bits: int = 8) -> "list[Chip]":
        """The chips at these addresses, on any bus, that let this register be read."""
        chips = [Chip(bus, address, bits) for bus in self.board.buses for address in addresses]
        return [chip for chip in chips if chip.answers(register)]

    def start(self, rate_hz: int, **members: "Any") -> None:
        """Describe the samples that follow. Those that were due since the last count as lost."""
        self._count += (self._now_ms() - self._sent_ms) * self._rate_hz // 1000
        self._rate_hz, self._sent_ms = rate_hz, self._now_ms()
        members.update(name=self._name, rate_hz=rate_hz)
        self._description = json.dumps(members).encode()
        self._describe()

    def send(self, body: bytes, burst_of: int = 0) -> None:
        """Send one sample, or a burst of those that the chip took by its own clock."""
        self._packet(BURST if burst_of else SAMPLE, body)
        self._count += burst_of or 1
        self._sent_ms, self._fault = self._now_ms(), None

    def until_next(self, period_ms: int) -> int:
        """The wait until the clock next reads a multiple of the period."""
        return period_ms - self._now_ms() % period_ms

    def read(self, drivers: "Sequence[Driver]") -> "Steps":
        """Look for a chip, read it until it fails or falls silent, and look again."""
        while True:
            fault = "missing"
            for driver in drivers:
                try:
                    for wait_ms in driver(self):
                        yield wait_ms
                        if self._description and self._now_ms() - self._sent_ms > PATIENCE_MS:
                            raise OSError("it gives no samples")
                except Exception as error:  # MicroPython's 1-Wire driver raises nothing narrower
                    fault = f"it was found, but failed ({error})"[:200]
                    self.board.free_buses()
                self._description = b""
            self._fault = fault
            yield SEARCH_MS if fault == "missing" else 10

    def report(self) -> "Steps":
        """Say how the sensor is, and describe it again for a reader that has just come."""
        while True:
            yield REPORT_MS
            self._packet(CONDITION, json.dumps({"name": self._name, "fault": self._fault}).encode())
            is_urgent = self._now_ms() - self._described_ms > PATIENCE_MS
            if self._description and (is_urgent or len(self._port.pieces) < 8):
                self._describe()

    def _describe(self) -> None:
        self._packet(DESCRIPTION, self._description)
        self._described_ms = self._now_ms()

    def _now_ms(self) -> int:
        return int(self.board.now_us() // 1000)

    def _packet(self, kind: int, body: bytes) -> None:
        clock_us = self.board.now_us() & 0xFFFFFFFF
        content = (
            struct.pack("<BBBHI", 1, kind, self._number, self._count & 0xFFFF, clock_us) + body
        )
        self._port.send(content + struct.pack("<I", crc32(content)))


class Port:
    """Queues packets, and writes no faster than the port sends, so that writing never waits."""

    def __init__(self, board: "Any") -> None:
        self.pieces: list[bytes] = []
        self._board, self._empty_us = board, 0  # when the port will have sent all that it was given

    def send(self, content: bytes) -> None:
        """Queue a packet. A full queue drops frames first, and the reader sees the count skip."""
        escaped = content.replace(b"\xdb", b"\xdb\xdd").replace(b"\xc0", b"\xdb\xdc")
        packet = b"\xc0" + escaped + b"\xc0"
        if len(self.pieces) < (MOST_PIECES if len(packet) < 1000 else MOST_PIECES // 2):
            self.pieces += [
                packet[at : at + PIECE_BYTES] for at in range(0, len(packet), PIECE_BYTES)
            ]

    def pump(self) -> None:
        """Write what the port has room for."""
        now_us, byte_us = self._board.now_us(), self._board.byte_us
        self._empty_us = max(self._empty_us, now_us)
        while self.pieces and self._empty_us - now_us < BUFFER_US:
            self._empty_us += len(self.pieces[0]) * byte_us
            self._board.write(self.pieces.pop(0))


class Chip:
    """The registers at one address of an I2C bus, whose numbers have 8 or 16 ``bits``."""

    def __init__(self, bus: "Any", address: int, bits: int) -> None:
        self._bus, self.address, self._bits = bus, address, bits

    def answers(self, register: int) -> bool:
        """Whether anything is there."""
        try:
            return bool(self.read(register, self._bits // 8))
        except OSError:
            return False

    def read(self, register: int, count: int = 1) -> bytes:
        """Read bytes in one transfer."""
        return bytes(self._bus.readfrom_mem(self.address, register, count, addrsize=self._bits))

    def write(self, *settings: tuple[int, int]) -> None:
        """Give each register its value."""
        for register, value in settings:
            data = value.to_bytes(self._bits // 8, "big")
            self._bus.writeto_mem(self.address, register, data, addrsize=self._bits)


def run(board: "Any", sensors: "Sequence[tuple[str, Sequence[Driver]]]") -> None:
    """Read the sensors for ever.

    The board has ``buses`` like MicroPython's I2C and ``probes`` like its DS18X20, the setting
    ``vibration``, and ``now_us``, ``sleep_ms``, ``free_buses``, ``write`` and its ``byte_us``.
    """
    port, tasks = Port(board), []
    for number, (name, drivers) in enumerate(sensors):
        stream = Stream(board, port, number, name)
        tasks += [stream.read(drivers), stream.report()]
    due_us = [0] * len(tasks)
    while True:
        now_us = board.now_us()
        for index, task in enumerate(tasks):
            if now_us >= due_us[index]:
                wait_ms = next(task)
                due_us[index] = board.now_us() + 1000 * wait_ms
                port.pump()
        port.pump()
        wait_ms = (min(due_us) - board.now_us() + 999) // 1000
        board.sleep_ms(max(0, min(wait_ms, 1) if port.pieces else wait_ms))
