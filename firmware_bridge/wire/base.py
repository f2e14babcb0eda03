"""What every wire format provides.

A decoder is made afresh for each connection, and may be joined anywhere in the stream. However
the bytes are split between calls it gives the same samples, it never raises on them, and what it
holds back is bounded.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

from firmware_bridge.errors import UsageError
from firmware_bridge.layout import Floats, Layout

# Hardware sends in real time, and the simulator says when it does not. Of others nobody knows.
Pace = Literal["real", "replay", "unknown"]


@dataclass(eq=False, slots=True)
class Samples:
    """One or more consecutive samples of one of the sensors on a port."""

    values: Floats  # (n, channels)
    layout: Layout | None = None  # None for bare numbers
    stream: str = ""  # tells apart the sensors that share a port
    times: Floats | None = None  # (n,) seconds on the board's clock, unwrapped, if it sends one
    rate_hz: float | None = None  # the rate that the board declares
    lost: int = 0  # samples that went missing just before these
    after_break: bool = False  # the board restarted, or an unknown number went missing
    is_counted: bool = False  # the board numbers its samples, so ``lost`` misses none
    source: str = ""  # the port or program that they came from
    pace: Pace = "unknown"  # at which that source sends
    notes: tuple[str, ...] = ()  # on what the stream holds that these samples leave out
    # The same samples with every number of their lines, in order, if that differs: a clock is no
    # channel, nor is a temperature beside the axes. A user's names or a model may ask for them.
    printed: "Samples | None" = None


class Decoder(ABC):
    """Turns one connection's bytes into samples."""

    def __init__(self) -> None:
        # Stream ("" for the whole port) -> why it gives no samples now, and the fix
        self.problems: dict[str, str] = {}

    @abstractmethod
    def feed(self, data: bytes) -> list[Samples]:
        """The samples that these bytes complete, in order within each stream."""


@dataclass(frozen=True)
class EncodedSensor:
    """A sensor to be spoken for."""

    name: str
    layout: Layout
    rate_hz: float


class Encoder(ABC):
    """Speaks as a board would. Raises ``FieldelmError`` for streams that it cannot carry."""

    def __init__(self, streams: Sequence[EncodedSensor]) -> None:
        self.streams = streams

    def greeting(self) -> bytes:
        """What a new reader is sent before the first sample."""
        return b""

    @abstractmethod
    def encode(self, stream: int, time_s: float, row: Floats) -> bytes:
        """One sample of ``streams[stream]``. Calls come in order of time, across all streams."""


@dataclass(frozen=True)
class WireFormat:
    """How to read and speak a format, and how to start a sensor that speaks it."""

    name: str
    decoder: Callable[[], Decoder]
    encoder: Callable[[Sequence[EncodedSensor]], Encoder]
    bauds: tuple[int, ...] = (115200,)  # the likeliest first
    shares_port: bool = False  # carries several sensors
    # The commands that make a sensor stream, given the baud and the rate asked for, if any. They
    # are sent in order, a tenth of a second apart. Raises ``UsageError`` for an impossible rate.
    start_commands: Callable[[int, float | None], Sequence[bytes]] = lambda baud, rate_hz: ()
    # The commands that move a sensor from the first of ``bauds`` to the given one
    baud_commands: Callable[[int], Sequence[bytes]] = lambda baud: ()


def check_capacity(size: int, rate_hz: float | None, baud: int, bauds: Sequence[int]) -> None:
    """Refuse a rate at which samples of ``size`` bytes do not fit through the port."""
    needed, capacity = size * (rate_hz or 0), baud / 10  # a start and a stop bit to each byte
    if needed > capacity:
        enough = next((other for other in bauds if other / 10 >= needed), None)
        raise UsageError(
            f"rate={rate_hz:g} needs {needed:,.0f} bytes a second, but {baud} baud carries "
            f"{capacity:,.0f}. Use {f'baud={enough}, or ' if enough else ''}a lower rate."
        )
