"""What is done with a device's answers on the asker's side, in the asker's time zone."""

import csv
import re
import time
from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta
from typing import IO, Any

import msgspec
from msgspec import Struct

from edge.protocol.history import Entries, Entry, EventEntry, MinuteEntry
from edge.signals.signal import Signals, joined
from firmware_bridge.errors import UsageError

_UNITS_S = {"s": 1, "m": 60, "min": 60, "h": 3600, "d": 86_400, "w": 604_800}
_AGO = re.compile(rf"(\d{{1,9}}(?:\.\d+)?) ?({'|'.join(_UNITS_S)})")
_DAYS_AGO = {"today": 0, "yesterday": 1}
# A spreadsheet would run the first kind, and turn the second into a number or a date.
_NOT_TEXT = re.compile(
    r"\s*[=+\-@].*|[\d\s.,:/%$()eE+-]*\d[\d\s.,:/%$()eE+-]*|true|false", re.I | re.S
)
_FIRST_COLUMNS = ("type", "label", "start", "end", "seconds")


def parse_time(text: str, is_end: bool = False) -> float:
    """Seconds since 1970, from an age such as 2h or a local date. An end takes in its whole day."""
    wanted = text.strip()
    if match := _AGO.fullmatch(wanted.lower()):
        return time.time() - float(match[1]) * _UNITS_S[match[2]]
    if wanted.lower() in _DAYS_AGO:
        wanted = (datetime.now() - timedelta(days=_DAYS_AGO[wanted.lower()])).date().isoformat()
    try:
        is_whole_day = is_end and len(wanted) <= len("2026-03-01")
        return (datetime.fromisoformat(wanted) + timedelta(days=int(is_whole_day))).timestamp()
    except (ValueError, OverflowError, OSError):
        raise UsageError(
            f"{text[:40]!r} is not a time. Give an age (30m, 12h, 7d), today, yesterday, or a "
            "date such as 2026-03-01 or '2026-03-01 18:30'."
        ) from None


class Count(Struct):
    """How many entries of one type and label began on one day, and how long they lasted."""

    day: str | None
    type: str
    label: str | None
    count: int = 0
    seconds: float = 0.0
    repetitions: int | None = None  # in all its events


class Listing(Struct, frozen=True):
    """A whole answer to ``History``, with its entries oldest first."""

    entries: list[Entry]
    counts: list[Count]
    more: bool
    problem: str | None
    loss: str | None


def gathered(replies: Iterable[Entries]) -> Listing:
    """Join the parts of an answer to ``History``."""
    parts = list(replies)
    entries = [entry for part in reversed(parts) for entry in reversed(part.entries)]
    return Listing(entries, _counts(entries), parts[-1].more, parts[-1].problem, parts[-1].loss)


def local(date: str) -> datetime:
    """Give a device's date in this computer's time zone."""
    return datetime.fromisoformat(date).astimezone()


def _counts(entries: Iterable[Entry]) -> list[Count]:
    """A minute counts for each class in it."""
    counts: dict[tuple[str, str, str], Count] = {}
    for entry in entries:
        day = local(entry.start).date().isoformat() if entry.start else None
        lengths = (
            entry.classes.items()
            if isinstance(entry, MinuteEntry)
            else [(entry.label, entry.seconds)]
        )
        for label, seconds in lengths:
            count = counts.setdefault(
                (day or "", entry.type, label or ""), Count(day, entry.type, label)
            )
            count.count, count.seconds = count.count + 1, round(count.seconds + seconds, 3)
            if isinstance(entry, EventEntry) and entry.count is not None:
                count.repetitions = (count.repetitions or 0) + entry.count
    return [counts[key] for key in sorted(counts)]


def write_csv(
    file: IO[str], rows: Sequence[Entry | Count], first: Sequence[str] = _FIRST_COLUMNS
) -> None:
    """Entries or counts, with local times and a column for the seconds in each class."""
    flat = [_cells(msgspec.to_builtins(row)) for row in rows]
    writer = csv.DictWriter(file, list(dict.fromkeys([*first, *(x for row in flat for x in row)])))
    writer.writeheader()
    writer.writerows(flat)


def part_of(signals: Signals, start_s: float, end_s: float) -> Signals:
    """The samples between two times, in seconds from the first sample."""
    first = min(signal.times[0] for signal in signals.values())
    length = max(signal.times[0] - first + signal.seconds for signal in signals.values())
    part = joined([{n: x.between(first + start_s, first + end_s) for n, x in signals.items()}])
    if not part or start_s < 0 or length + 0.1 < end_s < float("inf"):
        raise UsageError(
            f"The samples run from 0 to {length:.1f} s, counted from the first. Choose a part "
            "within that, with its start before its end.",
            "bad_part",
        )
    return part


def _cells(row: dict[str, Any]) -> dict[str, Any]:
    cells: dict[str, Any] = {}
    for key, value in row.items():
        if key == "classes":
            cells |= {f"seconds in {label}": seconds for label, seconds in value.items()}
        elif key in ("start", "end"):
            cells[key] = local(value).isoformat(" ", "seconds") if value else "not known"
        elif key == "day":
            cells[key] = value or "not known"
        else:
            is_risky = isinstance(value, str) and _NOT_TEXT.fullmatch(value)
            cells[key] = f"'{value}" if is_risky else value
    return cells
