"""Written dates and times of day, as seconds since 1970."""

import math
import re
import warnings
from collections.abc import Sequence
from datetime import UTC, datetime
from functools import lru_cache

import numpy as np

from firmware_bridge.layout import Floats

DAY_S = 86400.0
_SOME_DAY = datetime(2000, 1, 1)  # for times that come without a date
_FRACTION = re.compile(r"(:\d\d?)[.,](\d+)|(:\d\d?:\d\d?):(\d{1,9})\b")
_MINUTES_AND_SECONDS = re.compile(r"^(?=\d\d?:\d\d?[.,]\d+$)")  # as a spreadsheet shows a time
# As in file names, which cannot hold a colon: 2024-01-31_14-05-09.250
_WITHOUT_COLONS = re.compile(r"(?<=\d)[T_ ](\d\d)([-._])(\d\d)\2(\d\d)(?:[-._](\d+))?$")


def is_time(text: str) -> bool:
    """Whether a text is a time of day, with or without a date."""
    return not math.isnan(_seconds(text, day_first=False))


def seconds_of(texts: Sequence[str]) -> Floats:
    """The seconds of each written time, and NaN for a text that is none.

    01/02 may be either of two days. That matters only if the date changes among the texts, and
    then the reading that passes less time is the one in which the days follow each other.
    """
    times = np.array([_seconds(text, False) for text in texts])
    known = np.isfinite(times)
    if known.any() and np.ptp(times[known]) > DAY_S:
        other = np.array([_seconds(text, True) for text in texts])
        times = other if np.ptp(other[known]) < np.ptp(times[known]) else times
    steps = np.diff(times[known], prepend=times[known][:1])
    past_midnight = (steps < -0.95 * DAY_S) & (steps >= -DAY_S)
    times[known] += DAY_S * np.cumsum(past_midnight)
    return times


def _seconds(text: str, day_first: bool) -> float:
    """The fraction is set apart, so that the slow parser sees each second only once."""
    if ":" not in text:
        text = _WITHOUT_COLONS.sub(r" \1:\3:\4.\g<5>0", text)
    if ":" not in text or len(text) >= 60:
        return math.nan
    text, digits = _MINUTES_AND_SECONDS.sub("0:", text), "0"
    if found := _FRACTION.search(text):
        # After a colon come milli-, micro- or nanoseconds, maybe without their leading zeros.
        digits = found[2] or found[4].zfill(3 * math.ceil(len(found[4]) / 3))
        text = text[: found.start()] + (found[1] or found[3]) + text[found.end() :]
    return _whole_seconds(text, day_first) + float(f"0.{digits}")


@lru_cache(maxsize=1024)
def _whole_seconds(text: str, day_first: bool) -> float:
    from dateutil import parser  # slow to import, and most text has no dates

    day_first = day_first and not re.match(r"\d{4}", text)
    try:
        with warnings.catch_warnings(action="ignore"):  # of zone names that it does not know
            time = parser.parse(re.sub("[_,@]", " ", text), default=_SOME_DAY, dayfirst=day_first)
        return time.replace(tzinfo=time.tzinfo or UTC).timestamp()
    except (ValueError, ArithmeticError):
        return math.nan
