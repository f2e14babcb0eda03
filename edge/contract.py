"""What a model wants of its sensors, and how their samples are cut into windows."""

from functools import cached_property
from typing import Annotated, Literal

from msgspec import Meta, Struct

from firmware_bridge.errors import FieldelmError
from firmware_bridge.layout import UNSPECIFIED, Layout
from firmware_bridge.text.names import find_channels

MAX_WINDOW_S = 300.0
MAX_WINDOW_VALUES = 4_000_000
FLAME_FEATURES = 5

Positive = Annotated[float, Meta(gt=0, le=1e12)]
Count = Annotated[int, Meta(ge=1, le=MAX_WINDOW_VALUES)]
Seconds = Annotated[float, Meta(ge=0.001, le=MAX_WINDOW_S)]
SensorName = Annotated[str, Meta(pattern=r"^[A-Za-z][A-Za-z0-9_-]{0,31}\Z")]


class ContractError(FieldelmError):
    """A signal is not what the model reads, and cannot soundly be made so."""


class Profile(Struct, frozen=True):
    """What a sensor's training data looked like, to tell a fault from the usual."""

    resting_magnitude: float | None = None
    peak: float | None = None
    usual_faults: tuple[str, ...] = ()  # seen in training, so not held against a stream
    lacks_gravity: bool | None = None  # as a phone's linear acceleration does


class Room(Struct, frozen=True):
    """The room in which a camera watched people come and go; see ``edge.signals.room``."""

    picture: tuple[Annotated[float, Meta(ge=-1e12, le=1e12)], ...]  # empty, against its median
    least_warmth: Positive  # a pixel that is suddenly this much warmer shows someone
    least_size: float = 0.0  # a spot with fewer pixels over half its peak is too small for a person


class SensorSpec(Struct, frozen=True, kw_only=True, dict=True, cache_hash=True):
    """One input of the graph, and what a stream must be to feed it."""

    name: SensorName
    channels: Annotated[tuple[str, ...], Meta(min_length=1)]
    recorded_channels: tuple[str, ...]  # the training files' columns, before --channels
    shape: tuple[Count, Count] | None = None
    unit: str = UNSPECIFIED
    gyro_unit: str = UNSPECIFIED
    rate_hz: Positive | None  # of the training data; None for stills
    min_rate_hz: Positive | None = None  # a slower stream lacks detail that the model uses
    samples: Count  # per window
    is_retimed: bool = False  # near its own rate too; see ``edge.signals.resample``
    gap_s: Positive = 1.0  # a longer pause ends a segment
    flame_contrast: Positive | None = None  # if set, the graph reads the flame features
    profile: Profile = Profile()
    room: Room | None = None  # if set, slow changes of the picture are taken out of each window

    def __post_init__(self) -> None:
        if self.room and not (self.shape and len(self.room.picture) == len(self.channels)):
            raise ValueError("the room's picture does not fit the frame")

    @cached_property
    def layout(self) -> Layout:
        """The channels and units that the input reads."""
        return Layout(self.channels, self.shape, self.unit, self.gyro_unit)

    @cached_property
    def window_shape(self) -> tuple[int, ...]:
        """The shape of one window of samples."""
        return (self.samples, *(self.shape or (len(self.channels),)))

    @property
    def input_shape(self) -> tuple[int, ...]:
        """The shape of one window as the graph takes it."""
        return (FLAME_FEATURES,) if self.flame_contrast else self.window_shape

    def is_in(self, layout: Layout) -> bool:
        """True if rows of this layout hold all that the input reads."""
        if self.shape or layout.shape:
            return layout.shape == self.shape
        return find_channels(self.channels, layout.channels) is not None


class WindowSpec(Struct, frozen=True):
    """How signals are cut.

    ``fixed`` slides a window of ``seconds``. ``take`` stretches each recording or lesson into
    one window, and slides the median take's length over a stream. ``still`` makes each frame a
    window; its ``seconds`` and ``hop_s`` are nominal.
    """

    kind: Literal["fixed", "take", "still"]
    seconds: Seconds
    hop_s: Seconds


class Contract(Struct, frozen=True):
    """All that is needed to turn signals into windows."""

    sensors: Annotated[tuple[SensorSpec, ...], Meta(min_length=1, max_length=8)]
    window: WindowSpec
