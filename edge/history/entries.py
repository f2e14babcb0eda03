"""Finds the log's entries as users see them: dated, whole across restarts, with the time off."""

import itertools
import math
from collections.abc import Collection, Iterator, Sequence
from datetime import UTC, datetime
from typing import cast, get_args

import msgspec

from edge.history.log import Log, LogRow, Query, ServiceRun
from edge.history.trend import Found, trend
from edge.protocol.history import SERVICE, Entries, Entry, EntryType, History

ENTRIES_PER_REPLY = 1000
SHORTEST_OFF_S = 10.0  # a quicker restart is no outage
_SPANS = tuple(kind for kind in get_args(EntryType) if kind != "minute")


def find_entries(log: Log, request: History, under_way: Collection[int] = ()) -> Iterator[Entries]:
    """Answer a request about the log, in parts. ``under_way`` are numbers of this run's rows."""
    runs = log.runs()
    if runs and runs[-1].key == log.run_key and runs[-1].began is None and request.now:
        runs[-1] = runs[-1]._replace(began=request.now - runs[-1].length)
    since = -math.inf if request.since is None else request.since
    until = math.inf if request.until is None else request.until
    query = Query(request.types or _SPANS, request.label, since, until)
    found = itertools.islice(_entries(log, runs, query, under_way), request.skip, None)
    wanted = itertools.islice(found, request.limit)
    part = list(itertools.islice(wanted, ENTRIES_PER_REPLY))
    while following := list(itertools.islice(wanted, ENTRIES_PER_REPLY)):
        yield Entries(part)
        part = following
    steps = None
    if request.step_s:
        spans = _rows(log, runs, Query(("alarm", "outage"), None, since, until))
        steps = trend(log, runs, query, request.step_s, spans)
    first = next((date_of(run, 0.0) for run in runs if run.began is not None), None)
    yield Entries(part, next(found, None) is not None, steps, first)


def date_of(run: ServiceRun | None, run_s: float) -> str | None:
    """Give a second of a run as a date, if the run has one."""
    if run is None or run.began is None:
        return None
    return datetime.fromtimestamp(run.began + run_s, UTC).isoformat(timespec="milliseconds")


def _entries(
    log: Log, runs: Sequence[ServiceRun], query: Query, under_way: Collection[int]
) -> Iterator[Entry]:
    """An alarm or an outage that outlived restarts has a row in each run, and is one entry."""
    merged = set[tuple[int, int]]()
    for run, row in _rows(log, runs, query):
        if (run.id, row.number) in merged:
            continue
        pieces = [(run, row)]
        if "resumed" in row.details:
            pieces += _earlier_pieces(log, runs, run, row)
        merged.update((piece_run.id, piece.number) for piece_run, piece in pieces[1:])
        first_run, first = pieces[-1]
        fields = row.details | {
            "type": row.type,
            "label": row.label,
            "start": date_of(first_run, first.start),
            "end": date_of(run, row.end),
            "ongoing": run.key == log.run_key and row.number in under_way,
            "run": first_run.id,
            "run_s": round(first.start, 3),
        }
        if pieces[1:] and run.began and first_run.began:
            fields["seconds"] = round(run.began + row.end - first_run.began - first.start, 3)
        yield cast(Entry, msgspec.convert(fields, Entry))


def _earlier_pieces(
    log: Log, runs: Sequence[ServiceRun], run: ServiceRun, row: LogRow
) -> Iterator[Found]:
    sensor, piece = row.details.get("sensor"), row
    for earlier in reversed(runs[: runs.index(run)]):
        if "resumed" not in piece.details:
            return
        alike = (
            x for x in log.rows_of(earlier, Query((row.type,))) if x.details.get("sensor") == sensor
        )
        if (found := next(alike, None)) is None or found.end < earlier.length - 1:
            return  # none was open when that run ended
        yield earlier, (piece := found)


def _rows(log: Log, runs: Sequence[ServiceRun], query: Query) -> Iterator[Found]:
    """The stored rows and, between two dated runs, the time for which the service was off."""
    offs = list(_times_off(runs, query)) if "outage" in query.types and not query.label else []
    for run, row in log.find(runs, query):
        while offs and offs[-1][0].id >= run.id:
            yield offs.pop()
        yield run, row
    yield from reversed(offs)


def _times_off(runs: Sequence[ServiceRun], query: Query) -> Iterator[Found]:
    for run, following in itertools.pairwise(runs):
        if run.began is None or following.began is None:
            continue
        start, end = run.began + run.length, following.began
        if end - start >= SHORTEST_OFF_S and start < query.until and end >= query.since:
            details = {"seconds": round(end - start, 3), "sensor": SERVICE, "cause": "off"}
            yield run, LogRow(0, "outage", None, run.length, end - run.began, details)
