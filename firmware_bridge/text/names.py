"""What a title says that its numbers are, be it a column's header or a label on a line."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import lru_cache
from itertools import pairwise
from typing import Self
from unicodedata import normalize

from firmware_bridge.layout import MOTION_CHANNELS, Layout, frame_shape, pixel_names
from firmware_bridge.units import find_time_unit, find_unit, quantity_of

SKIPPED, PIXELS = "-", "pixels"  # among the names that a user gives
COUNTER, CLOCK = "counter", "clock"  # the titles of columns that are known by their rising
STAMP = "stamp (s)"  # the title of the time that is written on a line, apart from its numbers


class Note(str):
    """A remark for the user. Those of one ``kind`` differ only in their details."""

    kind: str

    def __new__(cls, kind: str, details: str | int = "") -> Self:
        details = f"{details:,}" if isinstance(details, int) else details
        note = super().__new__(cls, f"{kind}: {details}" if details else kind)
        note.kind = kind
        return note


class Role(Enum):
    """What a column is for."""

    CLOCK = auto()
    CALENDAR = auto()  # a part of a date, down to its minutes
    AXIS = auto()
    PIXEL = auto()
    PLAIN = auto()  # any other measurement
    LABEL = auto()
    GROUP = auto()
    TAKE = auto()
    COUNTER = auto()  # of the rows, by its name; a measurement if its values do not rise
    SKIPPED = auto()


MEASURED = (Role.PLAIN, Role.AXIS, Role.COUNTER)
PART_ROLES = (Role.LABEL, Role.GROUP, Role.TAKE)  # a change in one starts another recording


@dataclass(frozen=True)
class Column:
    """What a title means."""

    role: Role
    name: str = ""
    unit: str | None = None  # of a clock: a key of TIME_UNITS
    doubt: int = 0  # of two columns for one purpose, the less doubtful wins


_BRACKETED = re.compile(r"(.*?)[(\[{]([^()\[\]{}]*)[)\]}]")
_UNIT_ENDING = re.compile(r"(.+?)[ _]([^ _]+(?:_s2?)?)")  # x_g, and ax_m_s2
_CLOCK = re.compile(
    r"time|date|clock|epoch|elapsed|stamp|^(ts?|ticks?|nsecs?|utc|unix|zeit|tiempo|temps|tempo)$"
)
_NOT_A_CLOCK = re.compile(r"^dt$|delta|diff|interval|period|duration|zone|update")
_CALENDAR = re.compile(r"year|month|day|hours?|hh|minutes?")
_CLOCK_CHANNELS = frozenset({"time", "timestamp", "time_ms", "t_ms", "ms", "millis", "micros"})
# The earlier a name stands in its list, the likelier it is to be the one meant.
_PARTS = {
    Role.LABEL: (
        *("label", "labels", "class", "activity", "gesture", "action", "category", "target"),
        *("groundtruth", "gt", "annotation", "exercise", "posture", "fault", "condition", "state"),
    ),
    Role.GROUP: ("group", "subject", "participant", "person", "user", "session"),
    Role.TAKE: ("take", "trial", "recording", "repetition", "rep", "series", "segment", "run"),
}
_COUNTER = re.compile(r"(unnamed\d*|index|idx|i|n|no|nr|id|row|seq|count|counter|sample|frame)?")
_COUNTER_ENDING = re.compile(r"(?<=[a-z]{3})(id|index|no|number|num|name|type)$")
_LABEL_ENDINGS = ("label", "labels", "class")

_ACCELERATION = r"ac?|acc[a-z]*|acel[a-z]*|gf|gforce"
_ROTATION = r"gy?|gyr[a-z]*|rot|rotation|w|as|rotationrate|angularvel[a-z]*|angularrate|omega"
_DERIVED = r"linear|lin|user|motion|body|uncalibrated|filtered"
_FILLER = re.compile(r"axis|value|raw|imu|sensor")
_NOT_MOTION = re.compile(
    r"grav|mag|compass|angle|euler|ypr|rpy|yaw|roll|bias|offset|orient|quat|accurac"
    r"|\bpos(ition)?\b|\bvel|displace|5883|3mdl"
)
_THERMOMETER = re.compile(
    r"(?<!at)temp(?!o|s|l)|tmp|therm|celsius|fahrenheit|^(spot|object|ambient)$"
)
_TEMPERATURE_UNIT = re.compile(r"celsius|fahrenheit|(?:(?<=temp)|(?<=ture)|^deg(?:rees)?_?)([cf])$")
_FURTHEST_DOUBT = 4  # of a bare x, y or z


@lru_cache(maxsize=1 << 14)
def meaning_of(title: str) -> Column:
    """The role, name and unit that a title gives its column."""
    words, unit_text = _words_and_unit(title)
    joined = "".join(words)
    core = _COUNTER_ENDING.sub("", joined)
    for role, names in _PARTS.items():
        if core in names:
            return Column(role, joined, doubt=2 * names.index(core) + joined.endswith("id"))
    if words and words[-1] in _LABEL_ENDINGS:  # "activity label", but also "predicted label"
        return Column(Role.LABEL, joined, doubt=100 + joined.startswith("pred"))
    if _COUNTER.fullmatch(core):
        return Column(Role.COUNTER if joined else Role.SKIPPED, joined)
    if _CALENDAR.fullmatch(joined):
        return Column(Role.CALENDAR, joined)
    if clock := _as_clock(words, unit_text):
        return clock
    unit = find_unit(unit_text)
    if len(words) > 1 and not unit and (unit := find_unit(words[-1])):
        words = words[:-1]
    name = "_".join(words)
    if not unit and (spelt := _TEMPERATURE_UNIT.search(name)):
        unit = find_unit(spelt[1] or spelt[0])
    return _as_axis(words, unit) or Column(Role.PLAIN, name, unit)


def is_thermometer(title: str) -> bool:
    """Whether a title says that its numbers are one temperature each."""
    column = meaning_of(title)
    is_warm = quantity_of(column.unit or "") == "temperature" or _THERMOMETER.search(column.name)
    return column.role is Role.PLAIN and bool(is_warm)


def is_known(title: str) -> bool:
    """Whether a title names a clock, an axis, or a label, group or take."""
    return meaning_of(title).role not in (Role.PLAIN, Role.COUNTER, Role.SKIPPED)


def unit_text_of(title: str) -> str:
    """The unit as the title spells it, known or not."""
    return _words_and_unit(title)[1]


def sensor_of(words: str) -> str | None:
    """``a`` if the words mean acceleration, ``g`` rotation, and ``other`` another triple."""
    column = meaning_of(f"{words} x")
    if column.role is Role.AXIS:
        return column.name[0] if column.doubt < _FURTHEST_DOUBT else None
    return "other" if _NOT_MOTION.search(words.lower()) else None


def under_heading(title: str, heading: str) -> str:
    """The title of a bare x, y or z, if a heading or a file's name says of which sensor."""
    is_bare = meaning_of(title).doubt == _FURTHEST_DOUBT and meaning_of(title).role is Role.AXIS
    if not (is_bare and sensor_of(heading)):
        return title
    words, unit = _words_and_unit(heading)
    return with_unit(f"{' '.join(words)} {title}", unit)


def with_unit(title: str, unit: str | None) -> str:
    """The title with this unit in brackets, unless it has one."""
    return f"{title} ({unit})" if unit and not unit_text_of(title) else title


def spelling_of(title: str) -> str:
    """A title's words in lower case, joined by underscores."""
    return "_".join(re.findall(r"[^\W_]+", normalize("NFC", title).lower().partition("(")[0]))


def channel_name(title: str) -> str:
    """``AccelX``, ``accX_g``, ``x1`` and ``X`` are all ``ax``. Another title is only tidied."""
    column, name = meaning_of(title), spelling_of(title)
    if column.role is Role.AXIS:
        return column.name
    if (last := name.rpartition("_")[2]) in MOTION_CHANNELS:  # after a tag, as in "main: ax"
        return last
    if pixel := re.fullmatch(r"(?:p|pixel)_?(\d+)", name):
        return f"p{pixel[1]}"
    name = column.name if column.role is Role.PLAIN else name
    return name if name == title else channel_name(name)


def channel_names(titles: Sequence[str]) -> tuple[str, ...]:
    """A name for each title. Titles that would share one keep their own spelling."""
    names = [channel_name(title) or SKIPPED for title in titles]
    shared = {name for name, after in pairwise(sorted(names)) if name == after}
    pairs = zip(names, titles, strict=True)
    return tuple(spelling_of(title) or name if name in shared else name for name, title in pairs)


def given_names(given: Sequence[str], width: int) -> tuple[str, ...]:
    """A user's names for ``width`` numbers, in which ``pixels`` stands for all of a frame's."""
    names = list(given)
    if PIXELS in names:
        at = names.index(PIXELS)
        names[at : at + 1] = pixel_names(width - len(names) + 1)
    return tuple(names)


@lru_cache(maxsize=64)
def find_channels(wanted: tuple[str, ...], channels: tuple[str, ...]) -> list[int] | None:
    """Where each wanted channel is among ``channels``, or None if one is not.

    Models and lessons keep the names under which they were made, which may be spelt otherwise.
    """
    places = {name: index for index, name in enumerate(channels)}
    if not all(name in places for name in wanted):
        places = {name: index for index, name in enumerate(channel_names(channels))} | places
    found = [places[name] if name in places else places.get(channel_name(name)) for name in wanted]
    known = [index for index in found if index is not None]
    return known if len(set(known)) == len(wanted) else None


def is_measurement(channel: str) -> bool:
    """False for a column that the user skips, and for a sketch's own clock."""
    return channel != SKIPPED and channel not in _CLOCK_CHANNELS


def frame_layout(rows: int, columns: int) -> Layout:
    """The layout of a frame of this size."""
    return Layout(pixel_names(rows * columns), (rows, columns))


def shape_of(channels: tuple[str, ...]) -> tuple[int, int] | None:
    """The rows and columns, if these channels are the pixels of a whole frame."""
    shape = frame_shape(len(channels))
    return shape if shape and channels == pixel_names(len(channels)) else None


def _words_and_unit(title: str) -> tuple[list[str], str]:
    name, unit = normalize("NFC", title.strip().lower()[:200]), ""
    if (bracketed := _BRACKETED.fullmatch(name)) and not re.fullmatch(r"[xyz\d]+", bracketed[2]):
        name, unit = bracketed[1], bracketed[2].strip()
    elif (ending := _UNIT_ENDING.fullmatch(name)) and find_unit(ending[2].replace("_", "/")):
        name, unit = ending[1], ending[2].replace("_", "/")
    return re.findall(r"[^\W_]+", name), unit


def _as_clock(words: list[str], unit_text: str) -> Column | None:
    joined = "".join(words)
    named = any(_CLOCK.search(word) for word in words) and not _NOT_A_CLOCK.search(joined)
    if named and words[0] == "t" and unit_text and not find_time_unit(unit_text):
        return None  # T(°C)
    if named or (len(words) == 1 and len(joined) > 1 and find_time_unit(joined)):
        units = (find_time_unit(word) for word in (unit_text, *words))
        return Column(Role.CLOCK, joined, next(filter(None, units), None))
    return None


def _as_axis(words: list[str], unit: str | None) -> Column | None:
    """Reads ``AccX``, ``x-axis``, ``Linear Acceleration x`` and ``X1 (rad/s)`` alike."""
    letters = [word for word in words if word in ("x", "y", "z")]
    name = _FILLER.sub("", "".join(word for word in words if word not in letters))
    if not letters and (joined := re.fullmatch(r"(.*)([xyz])\d?|([xyz])(.*)", name)):
        letters, name = [joined[2] or joined[3]], joined[1] or joined[4] or ""
    if len(letters) != 1 or _NOT_MOTION.search(name):
        return None
    kind, doubt = _kind_of_motion(name, quantity_of(unit or ""))
    return Column(Role.AXIS, kind + letters[0], unit, doubt) if kind else None


def _kind_of_motion(name: str, quantity: str | None) -> tuple[str, int]:
    """``a`` or ``g``, and how far the name is from plainly saying so."""
    core, derived = re.subn(_DERIVED, "", name)
    by_unit = {"acceleration": "a", "rotation": "g"}.get(quantity or "")
    doubt = 2 if derived else 0
    for kind, exact, within in (("a", _ACCELERATION, "acc"), ("g", _ROTATION, "gyr")):
        if re.fullmatch(exact, core):
            return by_unit or kind, doubt
        if within in core:
            return by_unit or kind, doubt + 1
    return by_unit or ("" if core else "a"), _FURTHEST_DOUBT
