"""The manifest of a model file: everything about a model but its arrays and its graph."""

from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from firmware_bridge.stream import UNSPECIFIED, Layout, Wanted

FORMAT_VERSION = 1
PREPROCESSING_VERSION = 1
MAX_CLASSES = 256
MAX_HIDDEN = 4096
MAX_WINDOW_S = 300.0
MAX_WINDOW_VALUES = 4_000_000
FLAME_FEATURES = 5

Positive = Annotated[float, Meta(gt=0, le=1e12)]
Count = Annotated[int, Meta(ge=1, le=MAX_WINDOW_VALUES)]
Seconds = Annotated[float, Meta(ge=0.001, le=MAX_WINDOW_S)]
SensorName = Annotated[str, Meta(pattern=r"^[A-Za-z][A-Za-z0-9_-]{0,31}\Z")]


class Profile(Struct, frozen=True):
    """What a sensor's training data looked like, to tell a fault from the usual."""

    resting_magnitude: float | None = None
    peak: float | None = None
    usual_faults: tuple[str, ...] = ()  # seen in training, so not held against a stream


class SensorSpec(Struct, frozen=True, kw_only=True):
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
    gap_s: Positive = 1.0  # a longer pause ends a segment
    flame_contrast: Positive | None = None  # if set, the graph reads the flame features
    profile: Profile = Profile()

    @property
    def layout(self) -> Layout:
        return Layout(self.channels, self.shape, self.unit, self.gyro_unit)

    @property
    def wanted(self) -> Wanted:
        return Wanted(self.name, self.layout, self.rate_hz, self.recorded_channels)

    @property
    def window_shape(self) -> tuple[int, ...]:
        return (self.samples, *(self.shape or (len(self.channels),)))

    @property
    def input_shape(self) -> tuple[int, ...]:
        """The shape of one window as the graph takes it."""
        return (FLAME_FEATURES,) if self.flame_contrast else self.window_shape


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


class ViewMixing(Struct, frozen=True):
    """Turns one hidden row into one least-squares row per view.

    Row j scales the columns of view k by ``row_scales[j][k]``, and the target by
    ``target_scales[j]``. That makes a cooperative multi-view fit an ordinary ridge problem.
    """

    sizes: tuple[Count, ...]
    row_scales: tuple[tuple[float, ...], ...]
    target_scales: tuple[float, ...]


class Teaching(Struct, frozen=True):
    """The constants of a lesson's weight; see ``edge.learning.weights``."""

    hop_s: Seconds  # between the windows cut from a lesson
    window_weight: Positive  # of one window's length of signal
    new_class_weight: Positive  # in its place, for a label that the host never saw
    full_weight_windows: Count  # a longer stretch shares the weight of this many windows


class Calibration(Struct, frozen=True):
    sharpness: Positive = 8.0  # confidence is softmax(sharpness * scores)
    unknown_distances: tuple[Positive, ...] = ()  # for each class; see ``edge.learning.novelty``


class Manifest(Struct, frozen=True, kw_only=True):
    format_version: int = FORMAT_VERSION
    id: str = ""  # a digest of everything but the lessons; set when the file is built
    preprocessing_version: int = PREPROCESSING_VERSION
    method: str
    classes: Annotated[tuple[str, ...], Meta(min_length=2, max_length=MAX_CLASSES)]
    contract: Contract
    hidden: Annotated[int, Meta(ge=1, le=MAX_HIDDEN)]
    mixing: ViewMixing | None = None
    teaching: Teaching
    calibration: Calibration = Calibration()
    known_scores: tuple[tuple[float, ...], ...] = ()  # untaught, of the inputs under known/
    training: dict[str, Any] = msgspec.field(default_factory=dict)  # for people, via inspect
    hashes: dict[str, str] = msgspec.field(default_factory=dict)  # SHA-256 of every other member
