"""Units, rates and frame sizes as users type them, and the conversions between units."""

import math
import re
from functools import lru_cache

from firmware_bridge.errors import UsageError
from firmware_bridge.layout import UNSPECIFIED

STANDARD_GRAVITY = 9.80665
_RATES_HZ = (0.0001, 1_000_000)
_MOST_PIXELS = 100_000

# unit: (quantity, scale, offset), where value * scale + offset is in the quantity's first unit
_UNITS = {
    "m/s2": ("acceleration", 1.0, 0.0),
    "g": ("acceleration", STANDARD_GRAVITY, 0.0),
    "mg": ("acceleration", STANDARD_GRAVITY / 1000, 0.0),
    "ug": ("acceleration", STANDARD_GRAVITY / 10**6, 0.0),
    "mm/s2": ("acceleration", 0.001, 0.0),
    "cm/s2": ("acceleration", 0.01, 0.0),
    "in/s2": ("acceleration", 0.0254, 0.0),
    "ft/s2": ("acceleration", 0.3048, 0.0),
    "rad/s": ("rotation", 1.0, 0.0),
    "deg/s": ("rotation", math.pi / 180, 0.0),
    "mdeg/s": ("rotation", math.pi / 180_000, 0.0),
    "degC": ("temperature", 1.0, 0.0),
    "degF": ("temperature", 5 / 9, -160 / 9),
    "K": ("temperature", 1.0, -273.15),
    "counts": ("raw counts", 1.0, 0.0),
}
_SPELLINGS = {
    **{unit.lower(): unit for unit in (*_UNITS, UNSPECIFIED)},
    **{
        "ms2": "m/s2",
        "mms2": "mm/s2",
        "gal": "cm/s2",
        "dps": "deg/s",
        "mdps": "mdeg/s",
        "kelvin": "K",
    },
    **dict.fromkeys(("c", "cel", "celsius", "℃"), "degC"),
    **dict.fromkeys(("f", "fahrenheit"), "degF"),
    **dict.fromkeys(("raw", "lsb"), "counts"),
}
# Words and powers as the units above spell them, in the order in which they are replaced
_RESPELLINGS = (
    (r"[\s^*]|-?force$|'s$|(?<=g)n$", ""),
    ("²", "2"),
    ("[\u207b\u2212]", "-"),
    ("_|(?<=.)per(?=s)", "/"),
    ("milli-?|met(er|re)s?", "m"),
    ("[\u00b5\u03bc]|micro-?", "u"),
    ("[°º]|degrees?", "deg"),
    ("radians?", "rad"),
    ("sec(ond)?s?", "s"),
    ("(?<=.)[.·]?s-2$|ps2$|/s/?s$", "/s2"),
    ("(?<=.)s-1$", "/s"),
)
TIME_UNITS = {"s": 1.0, "ms": 1e3, "us": 1e6, "ns": 1e9}  # ticks in a second
_TIME_SPELLINGS = {
    "s": "s|secs?|seconds?",
    "ms": "ms|msecs?|millis|milliseconds?",
    "us": "[u\u00b5\u03bc]s|usecs?|micros|microseconds?",
    "ns": "ns|nsecs?|nanos|nanoseconds?",
}


@lru_cache(maxsize=256)
def find_unit(spelling: str) -> str | None:
    """The unit that a spelling such as ``m/s^2`` or ``°C`` means, if it is one we know."""
    plain = spelling.lower()
    for pattern, replacement in _RESPELLINGS if plain else ():
        plain = re.sub(pattern, replacement, plain)
    return _SPELLINGS.get(plain)


def find_time_unit(spelling: str) -> str | None:
    """The key of ``TIME_UNITS`` that a word such as ``millis`` or ``timeUs`` means."""
    word = re.sub("^(timestamp|time|elapsed)", "", spelling.lower())
    return next((unit for unit in TIME_UNITS if re.fullmatch(_TIME_SPELLINGS[unit], word)), None)


def parse_unit(spelling: str) -> str:
    """The unit that a user typed."""
    if (unit := find_unit(spelling)) is None:
        raise UsageError(f"Unknown unit {spelling!r}. Use one of: {', '.join(_UNITS)}.")
    return unit


def quantity_of(unit: str) -> str | None:
    """What a unit measures, such as ``acceleration``."""
    return _UNITS[unit][0] if unit in _UNITS else None


def unit_of_gravity(magnitude: float, stated: str = "g") -> str | None:
    """The unit in which this is about 1 g: the ``stated`` one, or else a usual one."""
    units = (stated, "m/s2", "g", "mg")
    sizes = {unit: magnitude * _UNITS[unit][1] / STANDARD_GRAVITY for unit in units}
    return next((unit for unit, size in sizes.items() if 0.75 < size < 1.4), None)


def conversion(source: str, target: str) -> tuple[float, float] | None:
    """The scale and offset from one unit to another, or None where there is no sound one."""
    if source == target or UNSPECIFIED in (source, target):
        return 1.0, 0.0
    if quantity_of(source) is None or quantity_of(source) != quantity_of(target):
        return None
    _, source_scale, source_offset = _UNITS[source]
    _, target_scale, target_offset = _UNITS[target]
    return source_scale / target_scale, (source_offset - target_offset) / target_scale


def parse_rate(text: str) -> float:
    """The samples a second that a user typed."""
    try:
        rate_hz = float(text.lower().removesuffix("hz"))
    except ValueError:
        rate_hz = math.nan
    if not _RATES_HZ[0] <= rate_hz <= _RATES_HZ[1]:
        raise UsageError(
            f"{text!r} is not a rate. Give the samples a second, up to {_RATES_HZ[1]:,}, "
            "such as 100 or 62.5."
        )
    return rate_hz


def format_rate(rate_hz: float) -> str:
    """``62.5 Hz`` or ``12000 Hz``, as ``parse_rate`` reads it."""
    return f"{rate_hz:.0f} Hz" if rate_hz >= 1000 else f"{rate_hz:.4g} Hz"


def parse_frame(text: str) -> tuple[int, int]:
    """The rows and columns that a user typed."""
    sides = re.fullmatch(r"([0-9]{1,5})\s*[x\u00d7,]\s*([0-9]{1,5})", text.strip().lower())
    if not sides or not 1 < int(sides[1]) * int(sides[2]) <= _MOST_PIXELS:
        raise UsageError(
            f"{text!r} is not a frame size. Give rows and columns, up to {_MOST_PIXELS:,} pixels, "
            "such as 24x32."
        )
    return int(sides[1]), int(sides[2])
