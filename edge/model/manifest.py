"""The manifest of a model file: everything about a model but its arrays and its graph."""

from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from edge.contract import Contract, Count, Positive, Seconds
from edge.tuning import EventRules

FORMAT_VERSION = 3
PREPROCESSING_VERSION = 1
MAX_CLASSES = 256
MAX_HIDDEN = 4096
MAX_LEVELS = 4096
NORMAL = "normal"  # the label of a baseline's lessons, which is normal to every model

# strength: the RMS of a vibration. tilt: gravity along an axis. heat: a temperature.
LevelKind = Literal["strength", "tilt", "heat", "other"]


class ViewMixing(Struct, frozen=True):
    """Turns one hidden row into one least-squares row per view.

    Row j scales the columns of view k by ``row_scales[j][k]``, and the target by
    ``target_scales[j]``. That makes a cooperative multi-view fit an ordinary ridge problem.
    """

    sizes: tuple[Count, ...]
    row_scales: tuple[tuple[float, ...], ...]
    target_scales: tuple[float, ...]


class Teaching(Struct, frozen=True):
    """The constants of a lesson's weight; see ``edge.model.features``."""

    hop_s: Seconds  # between the windows cut from a lesson
    window_weight: Positive  # of one window's length of signal
    new_class_weight: Positive  # in its place, for a label that the host never saw
    full_weight_windows: Count  # a longer stretch shares the weight of this many windows


class Calibration(Struct, frozen=True):
    """What turns scores into a confidence, and distances into a novelty."""

    sharpness: Positive = 8.0  # confidence is softmax(sharpness * scores)
    unknown_distances: tuple[Positive, ...] = ()  # for each class; see ``edge.model.novelty``


class Level(Struct, frozen=True, array_like=True):
    """One of the quantities that the anomaly score compares with normal."""

    name: str  # such as "az, 800 to 1,000 Hz"
    unit: str  # such as "dB"; may be empty
    step: Annotated[float, Meta(gt=0)]  # a change of so many units, by itself, scores 1
    kind: LevelKind | None = None  # None in files that were trained before levels had kinds
    slow_step: Annotated[float, Meta(gt=0)] | None = None  # the same, for a change of its average
    series: str | None = None  # the spectrum that a band is part of, such as "az"
    band: tuple[float, float] | None = None  # in Hz
    region: tuple[int, int] | None = None  # the row and column of a ninth of a picture


class Anomaly(Struct, frozen=True):
    """What the anomaly score measures; see ``edge.model.anomaly``."""

    normal: Annotated[tuple[str, ...], Meta(min_length=1)]  # every other label is a fault
    levels: Annotated[tuple[Level, ...], Meta(min_length=1, max_length=MAX_LEVELS)]
    watches: bool = False  # it was trained to watch, so a window over the limit is no normal one
    has_no_faults: bool = False  # it finds events, so a class that is taught later is normal too
    brief: tuple[Annotated[int, Meta(ge=1)], ...] = ()  # last references, by state seen briefly

    def includes(self, label: str) -> bool:
        """Say whether a label is normal."""
        return self.has_no_faults or label == NORMAL or label in self.normal


class Manifest(Struct, frozen=True, kw_only=True):
    """Describes a trained model."""

    format_version: int = FORMAT_VERSION
    id: str = ""  # a digest of everything but the lessons; set when the file is built
    preprocessing_version: int = PREPROCESSING_VERSION
    method: str
    classes: Annotated[tuple[str, ...], Meta(max_length=MAX_CLASSES)]
    contract: Contract
    hidden: Annotated[int, Meta(ge=1, le=MAX_HIDDEN)]
    mixing: ViewMixing | None = None
    teaching: Teaching
    calibration: Calibration = Calibration()
    anomaly: Anomaly | None = None
    events: EventRules | None = None  # None debounces by the window's length alone
    known_scores: tuple[tuple[float, ...], ...] = ()  # untaught, of the inputs under known/
    training: dict[str, Any] = msgspec.field(default_factory=dict)  # for people, via inspect
    hashes: dict[str, str] = msgspec.field(default_factory=dict)  # SHA-256 of every other member

    @property
    def states(self) -> tuple[str, ...]:
        """The labels that mean whatever goes on: the background, and a watcher's normal."""
        watched = self.anomaly.normal if self.anomaly and self.anomaly.watches else ()
        return (*(self.events.background if self.events else ()), *watched, NORMAL)
