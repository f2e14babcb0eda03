"""What a user can say about files that do not say it themselves."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import TypeVar

from edge.contract import Contract
from edge.recordings.tables.table import Table
from edge.signals.signal import Signals
from firmware_bridge.layout import MOTION_CHANNELS, TEMPERATURE, UNSPECIFIED, Layout
from firmware_bridge.text.sensors import plain_name
from firmware_bridge.units import quantity_of

T = TypeVar("T")


@dataclass(frozen=True)
class ReadOptions:
    """Fills in what a file leaves open. A mapping gives a value for each sensor, by its name."""

    rate: float | Mapping[str, float] | None = None  # Hz, for files without a clock
    unit: str | Mapping[str, str] | None = None
    gyro_unit: str | None = None
    frame: tuple[int, int] | None = None  # rows and columns
    columns: tuple[str, ...] = ()  # the names of the columns, in the file's order
    time_unit: str | None = None  # a key of TIME_UNITS
    keep: tuple[str, ...] = ()  # channels to read even where they lie beside axes or pixels
    keep_all: bool = field(default=False, kw_only=True)  # every such channel
    # Read a file with no clock and no rate, counting its samples. For showing, never for windows.
    allow_untimed: bool = field(default=False, kw_only=True)
    gravity: bool = field(default=True, kw_only=True)  # read a phone's acceleration with it
    # Reads a file of arrays, given its suffix. That takes the host's libraries.
    read_arrays: Callable[[str, bytes], Table] | None = field(default=None, kw_only=True)

    def for_model(self, contract: Contract) -> "ReadOptions":
        """These options, with the channels and the kind of acceleration that a model reads."""
        specs = (spec for spec in contract.sensors if not spec.shape and spec.name != TEMPERATURE)
        channels = tuple(name for spec in specs for name in spec.channels)
        lacks_gravity = any(spec.profile.lacks_gravity for spec in contract.sensors)
        return replace(self, keep=channels, gravity=not lacks_gravity)

    def asks_for(self, title: str) -> bool:
        """Whether the column with this title is among the channels to keep."""
        return bool(self.keep) and plain_name(title) in self.keep

    def rate_of(self, sensor: str) -> float | None:
        """The rate given for this sensor."""
        return _of_sensor(self.rate, sensor)

    def with_units(self, sensor: str, layout: Layout, overrule: bool = False) -> Layout:
        """The layout, with those given units that can be its. They ``overrule`` a file's guess."""
        kinds = {name[0] for name in MOTION_CHANNELS if name in layout.channels[:9]}
        unit = _of_sensor(self.unit, sensor)
        quantity, is_warm = quantity_of(unit or ""), layout.shape or layout.is_thermometer
        is_unfit = (quantity == "temperature" and kinds) or (quantity == "acceleration" and is_warm)
        if unit and not is_unfit and (overrule or layout.unit == UNSPECIFIED):
            layout = replace(layout, unit=unit)
        if self.gyro_unit and "g" in kinds and (overrule or layout.gyro_unit == UNSPECIFIED):
            layout = replace(layout, gyro_unit=self.gyro_unit)
        return layout

    def unapplied(self, signals: Signals) -> Iterator[str]:
        """A note on each option that these signals do not bear out."""
        layouts = [signal.layout for signal in signals.values()]
        units = {unit for one in layouts for unit in (one.unit, one.gyro_unit)}
        for unit in {self.gyro_unit, *(_of_sensor(self.unit, name) for name in signals)} - units:
            if unit:
                yield f"the file states or needs another unit, so --unit {unit} was not applied"
        if self.frame and not any(layout.shape for layout in layouts):
            yield "no columns are the pixels of such a frame, so --frame was not applied"
        for rate_hz in filter(None, {self.rate_of(name) for name in signals}):
            if all(x.rate_hz and abs(x.rate_hz / rate_hz - 1) > 0.05 for x in signals.values()):
                yield f"the file has a clock, so --rate {rate_hz:g} was not applied"


def _of_sensor(given: T | Mapping[str, T] | None, sensor: str) -> T | None:
    return given.get(sensor) if isinstance(given, Mapping) else given
