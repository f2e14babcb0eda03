"""Gathers the columns of a table, or the numbers of a stream's records, into sensors."""

import math
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from firmware_bridge.errors import FieldelmError
from firmware_bridge.layout import MOTION_CHANNELS, TEMPERATURE, UNSPECIFIED, Floats, Layout
from firmware_bridge.text import names
from firmware_bridge.text.clocks import is_whole
from firmware_bridge.text.columns import NUMBERED, SOURCE, Shape, Titles, layout_by_width, meanings
from firmware_bridge.text.names import Role, is_thermometer, meaning_of
from firmware_bridge.text.records import takes_turns

MOTION, THERMAL = "accel", "thermal"
_MOST_PLAIN_CHANNELS = 64
_OWN_WORD = "start each sensor's line with a word of its own, such as 'left:' and 'right:'"
_OF_THE_CHIP = re.compile(r"ambient|internal|chip|\bdie|board|imu|mpu")
_UNPLUGGED = -127.0  # how the DallasTemperature library reports a probe that does not answer


@dataclass(frozen=True)
class SensorColumns:
    """A sensor, and the column of each of its channels."""

    name: str
    layout: Layout
    columns: tuple[int, ...]

    def checked(self, values: Floats) -> Floats:
        """Its values, with NaN wherever one only says that there is no reading."""
        is_probe = self.name == TEMPERATURE
        return np.where(values == _UNPLUGGED, np.nan, values) if is_probe else values


def find_sensors(
    titles: Titles,
    rows: Floats,
    numeric: Collection[int],
    keep: Collection[int] = (),
    frame: Shape | None = None,
    is_printed: bool = True,
) -> tuple[list[SensorColumns], list[str]]:
    """The sensors, and notes on what they leave out.

    Other measurements beside axes, pixels or a thermometer are left out, unless among ``keep``.
    """
    columns, frames = meanings(titles, frame), _frames(titles, frame)
    measured = [at for at in sorted(numeric) if columns[at].role in names.MEASURED]
    renamed = {at for at in keep if columns[at] != meaning_of(titles[at])}
    claims = _claims(titles, set(measured) - renamed)
    rivals = next((claim for claim in claims.values() if claim[1:]), None)
    if rivals and not is_printed:  # a board's labels still name its numbers, as they stand
        first, second, *_ = (titles[at] for at in rivals)
        raise FieldelmError(
            f"both {first!r} and {second!r} could be {columns[rivals[0]].name}. "
            "Name the columns in order with --columns, using '-' to skip one."
        )
    axes = {name: claim[0] for name, claim in claims.items() if claim and not rivals}
    spare = [at for at in measured if at not in axes.values()]
    for at in [at for at in spare if columns[at].role is Role.COUNTER]:
        if (np.diff(rows[:, at]) < 0).sum() < 0.2 * len(rows):  # or else I is a current
            spare.remove(at)
    warm = None
    if axes or not frames:
        warm = _find_thermometer(titles, [at for at in spare if at not in keep], axes)
    plain: dict[str, int] = {}
    for at in (at for at in spare if at in keep or not (axes or frames or warm)):
        name = plain_name(titles[at])
        plain[f"{name}_{at + 1}" if name in plain or name in axes else name] = at
    motion = _channels(titles, axes, plain) if axes or plain else None
    if motion and frames and not axes:
        motion = replace(motion, name="spot")
    if not (sensors := [one for one in (motion, frames, warm) if one]):
        raise FieldelmError("no column holds a sensor's values. Name them with --columns.")
    used = {at for one in sensors for at in one.columns}
    left_out = [titles[at].removesuffix(" ()") for at in spare if at not in used]
    unitless = [at for at in [*axes.values(), *sorted(used)[-1:]] if not columns[at].unit]
    units = {names.unit_text_of(titles[at]) for at in unitless if axes or frames}
    notes = _listed("numbers that are neither axes nor pixels were left out", left_out)
    unknown = sorted(units - {"", "-", "n/a", UNSPECIFIED})
    notes += _listed("a unit is not known, so its values are not converted", unknown)
    return sensors, notes + (_unsigned(rows[:10_000, motion.columns]) if motion else [])


def _find_thermometer(
    titles: Titles, spare: Sequence[int], axes: Collection[str] = ()
) -> SensorColumns | None:
    """The point thermometers among the spare columns, each once: in Celsius, if there is any."""
    called = {at: meaning_of(titles[at]).name for at in spare}
    units = {at: meaning_of(titles[at]).unit for at in spare if is_thermometer(titles[at])}
    if "c" in called.values() and "b" not in called.values():  # C = 21.5, F = 70.7
        units |= {at: f"deg{name.upper()}" for at, name in called.items() if name in ("c", "f")}
    found = sorted(units)
    if axes:  # an IMU prints its own chip's temperature, which is not the machine's
        found = [at for at in found if not _OF_THE_CHIP.search(called[at])]
        is_plain = re.compile(r"te?mp(erature)?[cf]?|deg(rees)?(_[cf])?").fullmatch
        found = [at for at in found if "gx" not in axes or not is_plain(called[at])]
    if not found or (not axes and len(found) < len(spare)):
        return None
    unit = next((x for x in ("degC", "K", "degF") if x in map(units.get, found)), None)
    found = [at for at in found if units[at] == unit]
    found = [at for at in found if not _OF_THE_CHIP.search(called[at])] or found
    channels = [called[at] for at in found] if found[1:] else [TEMPERATURE]
    if len(set(channels)) < len(found) or len(found) > _MOST_PLAIN_CHANNELS:
        return None
    return SensorColumns(TEMPERATURE, Layout(tuple(channels), None, unit or UNSPECIFIED), (*found,))


def check_turns(titles: Titles, rows: Floats) -> list[str]:
    """Refuse lines of several sensors that differ only in a number, or else warn of them."""
    turning = [x for at, x in enumerate(titles[:8]) if titles[3:] and takes_turns([*rows[:, at]])]
    for title in filter(SOURCE.fullmatch, turning):
        raise FieldelmError(f"Sensors take turns, and differ only in {title!r}: {_OWN_WORD}.")
    is_open = {"c0", "c1"} & set(turning)
    return [f"a number takes turns. If it tells sensors apart, {_OWN_WORD}"] if is_open else []


def plain_name(title: str) -> str:
    """The name of a channel that is no axis or pixel."""
    column = meaning_of(title)
    return column.name if column.role is Role.PLAIN else names.spelling_of(title)


def _listed(note: str, items: list[str]) -> list[str]:
    shown = ", ".join(items[:6]) + (", ..." if len(items) > 6 else "")
    return [names.Note(note, shown)] if items else []


def _unsigned(values: Floats) -> list[str]:
    """Signed counts that are printed unsigned lie at both ends of their range, and not between."""
    if values.min() < 0 or not (250 if is_whole(values) else 3.9) <= values.max() < 2**32:
        return []
    top = 2 ** math.ceil(math.log2(values.max()))
    low, middle, high = (np.abs(values / top - n / 9) <= 0.056 for n in (0.5, 4.5, 8.5))
    # A converter of fewer bits may only have clipped, or one axis may rest near its top.
    is_shown = top >= 2**16 or np.minimum(low.mean(axis=0), high.mean(axis=0)).max() > 0.02
    is_split = middle.sum() < 0.1 * min(low.sum(), high.sum()) and values.max() >= 0.98 * top
    if not (is_shown and is_split):
        return []
    return [
        f"negative counts seem to be printed unsigned, as values just under {top:,}. Print them "
        f"as signed numbers, or subtract {top:,} from each value of {top // 2:,} or more"
    ]


def _claims(titles: Titles, numeric: Collection[int]) -> dict[str, list[int]]:
    """For each of ax to gz, the columns whose titles name it most plainly."""
    axes = {at: column for at, column in enumerate(meanings(titles)) if column.role is Role.AXIS}
    claims = {}
    for name in MOTION_CHANNELS:
        doubts = (axes[at].doubt for at in axes if axes[at].name[0] == name[0] and at in numeric)
        best = name, min(doubts, default=None)
        claims[name] = [at for at in axes if (axes[at].name, axes[at].doubt) == best]
    return claims


def _channels(titles: Titles, axes: dict[str, int], plain: dict[str, int]) -> SensorColumns:
    if len(plain) > _MOST_PLAIN_CHANNELS:
        raise FieldelmError(
            f"it has {len(plain):,} channels, and the limit is {_MOST_PLAIN_CHANNELS}. Put one "
            "sample on each row. For frames, name the pixels p0, p1, ... or give --columns."
        )
    gyro = [index for name, index in axes.items() if name[0] == "g"]
    main = [index for index in (axes or plain).values() if index not in gyro]
    is_mixed = not axes and len({meaning_of(titles[index]).unit for index in main}) > 1
    unit = UNSPECIFIED if is_mixed else _shared_unit(titles, main)
    layout = Layout((*axes, *plain), None, unit, _shared_unit(titles, gyro))
    is_warm = not axes and all(is_thermometer(titles[index]) for index in plain.values())
    return SensorColumns(THERMAL if is_warm else MOTION, layout, (*axes.values(), *plain.values()))


def _shared_unit(titles: Titles, indices: Sequence[int]) -> str:
    units = {unit: index for index in indices if (unit := meaning_of(titles[index]).unit)}
    if len(units) > 1:
        first, second, *_ = (titles[index] for index in units.values())
        raise FieldelmError(f"{first!r} and {second!r} differ in unit. Convert one of them.")
    return next(iter(units), UNSPECIFIED)


@lru_cache(maxsize=16)
def _frames(titles: Titles, frame: Shape | None) -> SensorColumns | None:
    places = {}
    for index, column in enumerate(meanings(titles, frame)):
        if column.role is Role.PIXEL and (numbered := NUMBERED.fullmatch(column.name)):
            places[index] = int(numbered["row"] or 0), int(numbered["last"])
    if not places:
        return None
    order, pixels = tuple(sorted(places, key=places.__getitem__)), len(places)
    rows, columns = (max(side) - min(side) + 1 for side in zip(*places.values(), strict=True))
    if not len(set(places.values())) == pixels == rows * columns:
        raise FieldelmError("its pixel columns skip or repeat a number. Mend the header.")
    shape = frame or ((rows, columns) if rows > 1 else layout_by_width(pixels).shape)
    if not shape or shape[0] * shape[1] != pixels:
        raise FieldelmError(f"its {pixels:,} pixels need a --frame ROWSxCOLUMNS that fits them.")
    layout = replace(names.frame_layout(*shape), unit=_shared_unit(titles, order))
    return SensorColumns(THERMAL, layout, order)
