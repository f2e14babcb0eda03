"""What a column's name says that it holds."""

import re
from dataclasses import dataclass
from enum import Enum, auto
from functools import lru_cache

from firmware_bridge.units import find_unit, quantity_of
from firmware_bridge.wire.names import sensor_letter


class Role(Enum):
    CLOCK = auto()
    AXIS = auto()
    PIXEL = auto()
    PLAIN = auto()  # any other measurement
    LABEL = auto()
    GROUP = auto()
    TAKE = auto()
    COUNTER = auto()  # of the rows, by its name; a measurement if its values do not rise
    SKIPPED = auto()


PART_ROLES = (Role.LABEL, Role.GROUP, Role.TAKE)  # a change in one starts another recording


@dataclass(frozen=True)
class Column:
    role: Role
    name: str = ""
    unit: str | None = None  # of a clock: a key of TIME_UNITS
    doubt: int = 0  # of two columns for one purpose, the less doubtful wins


_BRACKETED = re.compile(r"(.*?)[(\[{]([^()\[\]{}]*)[)\]}]")
_UNIT_ENDING = re.compile(r"(.+?)[ _]([^ _]+(?:_s2?)?)")  # x_g, and ax_m_s2
_TIME_UNITS = {
    "s": "s|secs?|seconds?",
    "ms": "ms|msecs?|millis|milliseconds?",
    "us": "[u\u00b5\u03bc\ufffd]s|usecs?|micros|microseconds?",
    "ns": "ns|nsecs?|nanos|nanoseconds?",
}
_CLOCK = re.compile(r"time|date|clock|epoch|elapsed|stamp|^(ts?|utc|unix|zeit|tiempo|temps|tempo)$")
_NOT_A_CLOCK = re.compile(r"^dt$|delta|diff|interval|period|duration|zone|update")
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

# What apps and vendors' tools call the axes, beyond what sketches do
_ACCELERATION = r"acc[a-z]*|acel[a-z]*|gf|gforce"
_ROTATION = r"gyr[a-z]*|w|as|rotationrate|angularvel[a-z]*|angularrate|omega"
_DERIVED = r"linear|lin|user|motion|body|uncalibrated|filtered"
_NOT_MOTION = re.compile(r"grav|mag|angle|bias|offset|orient|quat")
_FILLER = re.compile(r"axis|value|raw|imu|sensor")


@lru_cache(maxsize=1 << 14)
def meaning_of(header: str) -> Column:
    words, unit_text = _words_and_unit(header)
    joined = "".join(words)
    core = _COUNTER_ENDING.sub("", joined)
    for role, names in _PARTS.items():
        if core in names:
            return Column(role, joined, doubt=2 * names.index(core) + joined.endswith("id"))
    if words and words[-1] in _LABEL_ENDINGS:  # "activity label", but also "predicted label"
        return Column(Role.LABEL, joined, doubt=100 + joined.startswith("pred"))
    if _COUNTER.fullmatch(core):
        return Column(Role.COUNTER if joined else Role.SKIPPED, joined)
    if clock := _as_clock(words, unit_text):
        return clock
    unit = unit_in(unit_text)
    if len(words) > 1 and not unit and (unit := unit_in(words[-1])):
        words = words[:-1]
    return _as_axis(words, unit) or Column(Role.PLAIN, "_".join(words), unit)


def leading_meaning_of(header: str) -> Column:
    """A first column that is measured in seconds is the clock, in any language."""
    column, (words, unit_text) = meaning_of(header), _words_and_unit(header)
    unit = _time_unit([unit_text])
    if unit and column.role is Role.PLAIN and not _NOT_A_CLOCK.search("".join(words)):
        return Column(Role.CLOCK, column.name, unit)
    return column


def is_known(header: str) -> bool:
    return meaning_of(header).role not in (Role.PLAIN, Role.COUNTER, Role.SKIPPED)


def unit_in(text: str) -> str | None:
    # Vendors' tools write these two signs in encodings other than UTF-8.
    return find_unit(text.replace("\ufffd", "°")) or find_unit(text.replace("\ufffd", "²"))


def names_a_unit(text: str) -> bool:
    bare = text.strip(" ()[]")
    return bool(unit_in(bare) or _time_unit([bare.lower()]))


def _words_and_unit(header: str) -> tuple[list[str], str]:
    name, unit = header.strip().lower(), ""
    if (bracketed := _BRACKETED.fullmatch(name)) and not re.fullmatch(r"[xyz\d]+", bracketed[2]):
        name, unit = bracketed[1], bracketed[2].strip()
    elif (ending := _UNIT_ENDING.fullmatch(name)) and unit_in(ending[2].replace("_", "/")):
        name, unit = ending[1], ending[2].replace("_", "/")
    return re.findall(r"[^\W_]+", name), unit


def _time_unit(words: list[str]) -> str | None:
    for unit, spellings in _TIME_UNITS.items():
        if any(re.fullmatch(f"(time|timestamp|elapsed)?({spellings})", word) for word in words):
            return unit
    return None


def _as_clock(words: list[str], unit_text: str) -> Column | None:
    joined = "".join(words)
    named = any(_CLOCK.search(word) for word in words) and not _NOT_A_CLOCK.search(joined)
    if named and words[0] == "t" and unit_text and not _time_unit([unit_text]):
        return None  # T(°C)
    if named or (len(words) == 1 and len(joined) > 1 and _time_unit(words)):
        return Column(Role.CLOCK, joined, _time_unit([unit_text, *words]))
    return None


def _as_axis(words: list[str], unit: str | None) -> Column | None:
    """Reads ``AccX``, ``x-axis``, ``Linear Acceleration x`` and ``X (rad/s)`` alike."""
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
    for kind, exact, within in (("a", _ACCELERATION, "acc"), ("g", _ROTATION, "gyr")):
        if sensor_letter(core) == kind or re.fullmatch(exact, core):
            return by_unit or kind, 2 * bool(derived)
        if within in core:
            return by_unit or kind, 1 + 2 * bool(derived)
    return by_unit or ("" if core else "a"), 4
