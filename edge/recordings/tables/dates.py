"""Written dates and times of day, as seconds since 1970."""

import math
import re
import warnings
from collections.abc import Sequence
from datetime import UTC, datetime
from functools import lru_cache

import numpy as np

from edge.arrays import Floats

_DAY_S = 86400.0
_SOME_DAY = datetime(2000, 1, 1)  # for times that come without a date
_TIME = re.compile(
    r"(?P<date>.*?)T?(?<!\d)(?P<fields>\d{1,2}:\d{1,2}(?::\d{1,2})?)"
    r"(?:[.,](?P<fraction>\d+)|:(?P<count>\d{1,9}))?\s*(?:(?P<half>[ap])\.?m\.?)?(?P<zone>.*)",
    re.IGNORECASE,
)
# As in file names, which cannot hold a colon: 2024-01-31_14-05-09.250
_WITHOUT_COLONS = re.compile(r"(?<=\d[T_ ])(\d\d)([-._])(\d\d)\2(\d\d)(?:[-._](\d+))?$")


def looks_like_times(texts: Sequence[str]) -> bool:
    return any(":" in text or _WITHOUT_COLONS.search(text) for text in texts)


def is_time(text: str) -> bool:
    return not math.isnan(_seconds(text, day_first=False))


def seconds_of(texts: Sequence[str]) -> Floats:
    """NaN for a text that is no time.

    01/02 may be either of two days. That matters only if the date changes within the file, and
    then the reading that passes less time is the one in which the days follow each other.
    """
    times = _read(texts, day_first=False)
    known = times[np.isfinite(times)]
    if len(known) and np.ptp(known) > _DAY_S:
        other = _read(texts, day_first=True)
        if np.nanmax(other) - np.nanmin(other) < np.ptp(known):
            times = other
    return times


def _read(texts: Sequence[str], day_first: bool) -> Floats:
    times = np.array([_seconds(text, day_first) for text in texts])
    known = np.isfinite(times)
    steps = np.diff(times[known], prepend=times[known][:1])
    past_midnight = (steps < -0.95 * _DAY_S) & (steps >= -_DAY_S)
    times[known] += _DAY_S * np.cumsum(past_midnight)
    return times


def _seconds(text: str, day_first: bool) -> float:
    if ":" not in text:
        text = _WITHOUT_COLONS.sub(r"\1:\3:\4.\g<5>0", text)
    time = _TIME.fullmatch(text) if len(text) < 60 else None
    if not time:
        return math.nan
    fields = [int(field) for field in time["fields"].split(":")]
    if len(fields) == 2:  # with a fraction, a spreadsheet's minutes and seconds
        fields = [0, *fields] if time["fraction"] else [*fields, 0]
    hours, minutes, seconds = fields
    if time["half"]:
        hours = hours % 12 + 12 * (time["half"].lower() == "p")
    count = time["count"] or "0"  # of milli-, micro- or nanoseconds, maybe without leading zeros
    digits = time["fraction"] or count.zfill(3 * math.ceil(len(count) / 3))
    midnight = _midnight(time["date"].strip(" ,_-@"), time["zone"].strip(), day_first)
    return midnight + 3600 * hours + 60 * minutes + seconds + float(f"0.{digits}")


@lru_cache(maxsize=1024)
def _midnight(date: str, zone: str, day_first: bool) -> float:
    from dateutil import parser  # slow to import, and most files have no dates

    day_first = day_first and not re.match(r"\d{4}", date)
    try:
        with warnings.catch_warnings(action="ignore"):  # of zone names that it does not know
            day = parser.parse(f"{date} 00:00 {zone}", default=_SOME_DAY, dayfirst=day_first)
        return day.replace(tzinfo=day.tzinfo or UTC).timestamp()
    except (ValueError, OverflowError):
        return math.nan
