"""Written dates and times of day, as seconds since 1970."""

import math
import re
import warnings
from datetime import UTC, datetime
from functools import lru_cache

_SOME_DAY = datetime(2000, 1, 1)  # for times that come without a date
_HALF = r"[\s,]?[AaPp]\.? ?[Mm]\b\.?"
# Atomic groups, as Python before 3.11.5 (Bookworm has 3.11.2) matches possessive groups wrongly
_TIME = (
    rf"(?:\d\d?:\d\d?(?::\d\d?+(?>[.:]\d+|,\d+(?=[ \];\t])|)(?>{_HALF}|)|{_HALF})"
    # Minutes and seconds may open a line. 12:23.50 is rather a running number, and then a reading.
    r"|(?<![^\[])[0-5]\d:[0-5]\d\.\d(?>\d\d+|)(?=[\],;\t ] *\S))"
)
_ZONE = r"Z|[-+]\d\d:?\d\d| (?:\+\d|-0)\d:?\d\d\b| ?UTC"
_MONTH = r"(?:Jan|Feb|Ma[ry]|Apr|Ju[nl]|Aug|Sep|Oct|Nov|Dec)[a-z]*"
_DAY = r"\d{1,4}[./年-]\w{1,3}[./月-]\d{1,4}日?"
_DAYS = (  # as they stand before a time. In the first, as ctime has it, the year may follow.
    rf"(?P<yearless>{_MONTH} +\d\d?(?= \d\d:))|(?:\d\d? )?{_MONTH}(?: +\d+,?){{1,2}}|{_DAY}"
    r"|^\d\d-\d\d|^\d\d?[ ,;]\d\d?[ ,;]20\d\d|^20\d\d[ ,;]\d\d?[ ,;]\d\d?"
)
_WORD = r"\b(?:(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)[a-z]*|at|[AP]M|\d+ days|(?i:time|date)\w*\"? ?[:=])"
_BETWEEN = r"(?:[][()\s,;|\"_]|T(?=\d)|-+(?![\d.]))"
# A time, with the date, the words and the marks that belong to it
WRITTEN_TIME = re.compile(
    rf"[\[(<\"]?(?:(?:(?P<day>{_DAYS})|{_WORD})(?>{_BETWEEN}*)){{0,5}}"
    rf"(?<![\d:])(?P<time>{_TIME}(?:{_ZONE})?(?(yearless)(?: 20\d\d\b)?))"
    rf"(?:{_BETWEEN}{{1,3}}{_DAY})?(?:,\d+(?=\]))?[\])>\":]?(?: ?-+>| -+ | > )?[,;\t |]*"
)
_FRACTION = re.compile(r"(:\d\d?)[.,](\d+)|(:\d\d?:\d\d?):(\d{1,9})\b")
_MINUTES_AND_SECONDS = re.compile(r"^(?=\d\d?:\d\d?[.,]\d+$)")  # as a spreadsheet shows a time
# As in file names, which cannot hold a colon: 2024-01-31_14-05-09.250
_WITHOUT_COLONS = re.compile(
    r"\b(\d{4})([-.]?)(\d\d)\2(\d\d)(?:[T_]| (?=\d\d-))"
    r"(\d\d)([-._]?)(\d\d)\6(\d\d)(?:[-._](\d+))?"
)


def with_colons(text: str) -> str:
    """The text, with colons in any time that is written without them."""
    return _WITHOUT_COLONS.sub(r"\1-\3-\4 \5:\7:\8.\g<9>0", text)


def is_time(text: str) -> bool:
    """Whether a text is a time of day, with or without a date."""
    return not math.isnan(seconds_of(text))


def seconds_of(text: str) -> float:
    """A written time's seconds, or NaN. 01/02 is in January: only differences matter."""
    text = text if ":" in text else with_colons(text)
    if ":" not in text or len(text) >= 60:
        return math.nan
    text, digits = _MINUTES_AND_SECONDS.sub("0:", text.removeprefix("0 days ")), "0"
    if found := _FRACTION.search(text):  # set apart, so that the slow parser sees each second once
        # After a colon come milli-, micro- or nanoseconds, maybe without their leading zeros.
        digits = found[2] or found[4].zfill(3 * math.ceil(len(found[4]) / 3))
        text = text[: found.start()] + (found[1] or found[3]) + text[found.end() :]
    return _whole_seconds(text) + float(f"0.{digits}")


@lru_cache(maxsize=1024)
def _whole_seconds(text: str) -> float:
    from dateutil import parser  # slow to import, and most text has no dates

    plain = re.sub("[_,@|()年月日]", " ", text).replace(". m", ".m")
    try:
        with warnings.catch_warnings(action="ignore"):  # of zone names that it does not know
            time = parser.parse(plain, default=_SOME_DAY)
        return time.replace(tzinfo=time.tzinfo or UTC).timestamp()
    except (ValueError, ArithmeticError):
        return math.nan
