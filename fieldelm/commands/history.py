from typing import TYPE_CHECKING, get_args

import click

from edge.protocol.base import Target
from edge.protocol.history import (
    AlarmEntry,
    Entry,
    EntryType,
    Erase,
    EventEntry,
    History,
    KnockEntry,
    OutageEntry,
    UnknownEntry,
)
from fieldelm.options import COUNT, device_options
from fieldelm.output import counted, notice, print_json, print_table, say, wants_json, warn
from firmware_bridge.errors import UsageError

if TYPE_CHECKING:
    from edge.history.listing import Listing

SHOWN = 50


@click.command("history")
@click.option("--since", metavar="WHEN", help="An age such as 12h or 7d, today, or a date.")
@click.option("--until", metavar="WHEN", help="The same. A date takes in its whole day.")
@click.option(
    "--type",
    "types",
    multiple=True,
    type=click.Choice(get_args(EntryType)),
    help="May be repeated. Default: all but minute, the summary of each minute.",
)
@click.option("--label", help="Only the entries of this class.")
@click.option(
    "--limit",
    type=COUNT,
    help=f"Only the newest so many. Default: {SHOWN} in the table, and otherwise all.",
)
@click.option("--count", is_flag=True, help="Count the entries by day and class.")
@click.option(
    "--csv",
    "csv_path",
    type=click.Path(dir_okay=False, allow_dash=True),
    help="Write a CSV file; - is standard output.",
)
@click.option("--erase", is_flag=True, help="Delete the whole history and every clip.")
@device_options
def history(
    since: str | None,
    until: str | None,
    types: tuple[EntryType, ...],
    label: str | None,
    limit: int | None,
    count: bool,
    csv_path: str | None,
    erase: bool,
    target: Target,
) -> None:
    """List what the device saw, oldest first: events, alarms, knocks, outages and the unknown."""
    from edge.history.listing import gathered, parse_time
    from edge.model.lesson import checked_label

    if erase:
        if since or until or types or label or limit or count or csv_path:
            raise UsageError("--erase deletes everything, so give it without filters or --csv.")
        print_json(target.call(Erase(log=True)))
        say("Erased the history and every clip. Lessons stay.")
        return
    if wants_json() and csv_path == "-":
        raise UsageError("Give --csv a file, or leave out --json.")
    start = parse_time(since) if since else None
    end = parse_time(until, is_end=True) if until else None
    if start is not None and end is not None and start >= end:
        raise UsageError("--since must come before --until.")
    limit = limit or (None if wants_json() or count or csv_path else SHOWN)
    reply = gathered(
        target.replies(History(start, end, types, label and checked_label(label), limit))
    )
    if reply.problem:
        warn(f"History is not being kept. {reply.problem}")
    if reply.loss:
        warn(reply.loss)
    if csv_path:
        _save(reply, count, csv_path)
    print_json({"counts": reply.counts} if count else reply)
    if not (csv_path or wants_json()):
        _show(reply, count)


def _save(reply: "Listing", count: bool, path: str) -> None:
    import io

    from edge.history.listing import write_csv

    text, rows = io.StringIO(), reply.counts if count else reply.entries
    write_csv(text, rows, ("day", "type", "label")) if count else write_csv(text, rows)
    with click.open_file(path, "wb") as file:
        # Excel reads a file as UTF-8 only if it starts with the mark.
        file.write(text.getvalue().encode("utf-8" if path == "-" else "utf-8-sig"))
    if path != "-":
        notice(f"Wrote {len(rows):,} {'row' if len(rows) == 1 else 'rows'} to {path}.")


def _show(reply: "Listing", count: bool) -> None:
    if not reply.entries:
        say("The history holds nothing like that.")
    elif count:
        rows = [
            (
                x.day or "not known",
                x.type,
                x.label or "",
                x.count,
                _length(x.seconds),
                x.repetitions or "",
            )
            for x in reply.counts
        ]
        print_table(("day", "type", "label", "count", "in all", "repetitions"), rows, left=3)
    else:
        entries = [
            (
                _when(x),
                x.type,
                x.label or "",
                _length(x.seconds) + (" so far" if x.ongoing else ""),
                _details(x),
            )
            for x in reply.entries
        ]
        print_table(("start", "type", "label", "lasted", "details"), entries, left=5)
        if reply.more:
            notice("There are older entries. See them with --limit or --until.")


def _when(entry: Entry) -> str:
    from edge.history.listing import local

    if entry.start:
        return f"{local(entry.start):%Y-%m-%d %H:%M:%S}"
    return f"not known ({entry.run_s:,.0f} s into run {entry.run})"


def _length(seconds: float) -> str:
    size, unit = (1, "s") if seconds < 120 else (60, "min") if seconds < 7200 else (3600, "h")
    return f"{seconds / size:,.1f} {unit}"


def _details(entry: Entry) -> str:
    match entry:
        case EventEntry():
            repeated = f", {counted(entry.count, 'repetition')}" if entry.count else ""
            return f"{entry.confidence:.0%} sure{repeated}"
        case AlarmEntry():
            return f"{entry.level}: {entry.change}; score {entry.peak:.1f}"
        case KnockEntry():
            return f"{entry.change}; score {entry.peak:.1f}"
        case UnknownEntry():
            return f"nearest: {entry.nearest}"
        case OutageEntry():
            return f"{entry.sensor}: {entry.cause}"
    times = [
        *entry.classes.items(),
        ("unknown", entry.unknown_s),
        ("sensor fault", entry.fault_s),
        ("in alarm", entry.alarm_s),
    ]
    values = {
        "anomaly": entry.anomaly,
        "RMS": entry.rms,
        "mm/s": entry.velocity,
        "hottest": entry.max_temperature,
    }
    figures = [f"{name} {value:.3g}" for name, value in values.items() if value is not None]
    return ", ".join([*(f"{name} {seconds:.0f} s" for name, seconds in times if seconds), *figures])
