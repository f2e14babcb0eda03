"""Names the numbers of one stream, or says why they cannot be the sensor's."""

from dataclasses import dataclass, replace

from edge.contract import ContractError, SensorSpec
from firmware_bridge.layout import UNSPECIFIED, Layout
from firmware_bridge.sources.settings import SensorSetting
from firmware_bridge.text.columns import layout_by_width
from firmware_bridge.text.lines import is_frame
from firmware_bridge.text.names import (
    PIXELS,
    SKIPPED,
    frame_layout,
    given_names,
    is_measurement,
    shape_of,
)
from firmware_bridge.wire.base import Samples

_SWAPPED = (
    "If the ports have changed places, use the names in /dev/serial/by-id (by-path, for "
    "identical boards)."
)


@dataclass(frozen=True)
class HeardStream:
    """A stream that has been heard."""

    source: str
    stream: str  # empty unless the source carries several sensors
    layout: Layout | None  # None for bare numbers
    width: int
    printed: "HeardStream | None" = None  # see ``Samples.printed``

    @classmethod
    def of(cls, samples: Samples) -> "HeardStream":
        """The stream that these samples belong to."""
        whole = samples.printed
        printed = cls(samples.source, "", whole.layout, whole.values.shape[1]) if whole else None
        return cls(samples.source, samples.stream, samples.layout, samples.values.shape[1], printed)

    @property
    def is_frames(self) -> bool:
        """Whether it looks like a camera's."""
        return bool(self.layout.shape) if self.layout else is_frame(self.width)

    @property
    def is_thermometer(self) -> bool:
        """Whether it comes from point thermometers."""
        return self.layout is not None and self.layout.is_thermometer

    def describe(self) -> str:
        """What it sends, for a message."""
        numbers = f"{self.width} number{'s' * (self.width != 1)} a sample"
        return f"{self.source} sends {self.layout.describe() if self.layout else numbers}"


def name_numbers(
    heard: HeardStream, setting: SensorSetting, spec: SensorSpec | None
) -> tuple[Layout, list[int] | None]:
    """A stream's layout, and the columns to keep if not all. Raises ContractError."""
    layout = _with_units(_named(heard, setting, spec), heard, setting)
    columns = [index for index, name in enumerate(layout.channels) if is_measurement(name)]
    channels = tuple(layout.channels[index] for index in columns)
    layout = replace(layout, channels=channels, shape=layout.shape or shape_of(channels))
    if spec is None:
        _check_name(heard, layout, setting.name)
    elif not spec.is_in(layout):
        raise _misfit(heard, spec, layout)
    return layout, None if len(columns) == heard.width else columns


def _named(heard: HeardStream, setting: SensorSetting, spec: SensorSpec | None) -> Layout:
    if setting.channels or setting.frame:
        return _as_given(heard, setting)
    if heard.layout:
        return heard.layout
    return _as_trained(heard, spec) if spec else layout_by_width(heard.width)


def _as_given(heard: HeardStream, setting: SensorSetting) -> Layout:
    pixels = frame_layout(*setting.frame).channels if setting.frame else ()
    names = given_names(setting.channels or pixels, heard.width)
    kept = tuple(filter(is_measurement, names))
    if len(names) != heard.width or (pixels and kept != pixels):
        raise _miscounted(heard, setting, len(pixels) or len(names))
    if PIXELS in (setting.channels or ()) and not (setting.frame or shape_of(kept)):
        raise ContractError(
            f"{heard.describe()}, and the shape of {len(kept)} pixels is open. "
            "Give frame=ROWSxCOLUMNS."
        )
    return replace(heard.layout or Layout(names), channels=names, shape=setting.frame)


def _miscounted(heard: HeardStream, setting: SensorSetting, count: int) -> ContractError:
    option = "frame=" if setting.frame else "channels="
    fix = f"Correct {option}, or what the sensor prints."
    if setting.frame and not setting.channels and 0 < heard.width - count <= 12:
        fix = _place_pixels(heard.width - count)
    elif setting.frame and heard.width == setting.frame[1]:
        fix = "If each line is a row of pixels, make the sketch print an empty line after a frame."
    return ContractError(f"{heard.describe()}, but {option} gives {count}. {fix}")


def _as_trained(heard: HeardStream, spec: SensorSpec) -> Layout:
    for channels in (spec.recorded_channels, spec.layout.channels):
        if len(channels) == heard.width:
            is_input = channels == spec.layout.channels
            return Layout(channels, spec.layout.shape if is_input else shape_of(channels))
    raise _misfit(heard, spec)


def _with_units(layout: Layout, heard: HeardStream, setting: SensorSetting) -> Layout:
    units = {}
    for option in ("unit", "gyro_unit"):
        sent, given = getattr(layout, option), getattr(setting, option)
        if given and sent not in (given, UNSPECIFIED):
            raise ContractError(
                f"{heard.source} sends {sent}, but {option}={given} was given. Leave {option}= "
                "out: the values are converted for the model."
            )
        units[option] = given or sent
    return replace(layout, **units)


def _check_name(heard: HeardStream, layout: Layout, name: str) -> None:
    if (name == "accel" and layout.shape) or (name == "thermal" and "ax" in layout.channels):
        raise ContractError(f"{heard.describe()}, which cannot be {name}. {_SWAPPED}")


def _misfit(heard: HeardStream, spec: SensorSpec, taken_as: Layout | None = None) -> ContractError:
    needs = spec.layout
    sent = heard.describe()
    if taken_as and (not heard.layout or heard.layout.channels != taken_as.channels):
        sent += f", taken as {taken_as.describe()}"
    recorded = len(spec.recorded_channels)
    also = f", or the {recorded} it was recorded with" if recorded > len(needs.channels) else ""
    return ContractError(
        f"{sent}, but the model's {spec.name} needs {needs.describe()}{also}. {_fix(heard, needs)}"
    )


def _fix(heard: HeardStream, needs: Layout) -> str:
    if heard.is_frames != bool(needs.shape) and not (needs.shape and heard.width not in (3, 6)):
        return f"That is another kind of sensor. {_SWAPPED}"
    if needs.shape and heard.is_frames:
        return "Use the kind of sensor that the model was trained on, or train one for this sensor."
    if needs.shape and 0 < (spare := heard.width - len(needs.channels)) <= 12:
        return _place_pixels(spare + (heard.printed or heard).width - heard.width)
    if needs.shape:
        return (
            "Make the sketch print every pixel as a number (Adafruit's MLX90640 sketch does with "
            "PRINT_TEMPERATURES defined)."
        )
    if heard.width < len(needs.channels):
        return "Make the sensor send them all, or train with --channels on those that it has."
    spare = (heard.printed or heard).width - len(needs.channels)  # channels= names every number
    return f"Name the numbers in their order, {_with_skips(','.join(needs.channels), spare)}"


def _place_pixels(spare: int) -> str:
    return f"Say where the pixels are, {_with_skips(PIXELS, spare)}"


def _with_skips(names: str, spare: int) -> str:
    if not spare:
        return f"as in channels={names}."
    skips = ",".join([SKIPPED] * min(spare, 12))
    return (
        f"with - for each other number: channels={skips},{names} if those come first, or "
        f"channels={names},{skips} if they come last."
    )
