"""A rate and a frame's size, as users type them for a port or for a file."""

import math
import re

from firmware_bridge.errors import UsageError

_RATES_HZ = (0.0001, 1_000_000)
_MOST_PIXELS = 100_000


def parse_rate(text: str) -> float:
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


def parse_frame(text: str) -> tuple[int, int]:
    sides = re.fullmatch(r"([0-9]{1,5})\s*[x\u00d7,]\s*([0-9]{1,5})", text.strip().lower())
    if not sides or not 1 < int(sides[1]) * int(sides[2]) <= _MOST_PIXELS:
        raise UsageError(
            f"{text!r} is not a frame size. Give rows and columns, up to {_MOST_PIXELS:,} pixels, "
            "such as 24x32."
        )
    return int(sides[1]), int(sides[2])
