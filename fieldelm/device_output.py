"""Prints what a device says: its stream, and the link to its page."""

import sys
from collections.abc import Sequence

from edge.engine.results import Alarm, Event, Outage, Result, Window
from fieldelm.output import counted, notice, print_json, say, wants_json

_ENDINGS = {"gap": ", at a gap", "fault": ", as a sensor failed", "stop": ", as the stream stopped"}


def print_result(result: Result, **more: str) -> None:
    """Print one line of a stream. ``more`` adds keys to its JSON."""
    if result.type == "notice":
        notice(f"{result.heading}: {result.message}")
    elif wants_json():
        print_json(result.as_dict() | more)
    else:
        say(describe_line(result))


def describe_line(line: Window | Event | Alarm | Outage) -> str:
    """A window, an event, an alarm or an outage in words, after its time."""
    text = describe_window(line) if line.type == "window" else describe_change(line)
    return f"{line.time:9.2f} s  {text}"


def describe_change(line: Event | Alarm | Outage) -> str:
    """The start or the end of an event, an alarm or an outage in words."""
    when = f"began at {line.start:.2f} s"
    if line.end is not None:
        when = f"ended after {line.end - line.start:.2f} s"
        when += "" if line.type == "outage" else _ENDINGS.get(line.reason or "", "")
    if line.type == "event":
        repeated = f", {counted(line.count, 'repetition')}" if line.count else ""
        return f"event: {line.label} {when}{repeated}"
    if line.type == "outage":
        return f"outage of {line.sensor} ({line.cause}) {when}"
    name = f" ({line.label})" if line.label else ""
    if line.phase == "rise":
        when = "got worse"
    return f"ALARM, {line.level}{name}, {when}: {line.change}; peak {line.peak:.1f}"


def describe_window(line: Window) -> str:
    """A window's answer in words."""
    anomaly = "" if line.anomaly is None else f"  anomaly {line.anomaly:.2f}"
    anomaly += "" if line.velocity is None or not anomaly else f"  {line.velocity:.3g} mm/s"
    if line.faults:
        return f"unknown (sensor fault: {', '.join(line.faults)}){anomaly}"
    if not line.label:
        return "nothing learned yet"
    if line.unknown:
        return f"unknown (nearest: {line.label}){anomaly}"
    return f"{line.label}  {line.confidence:.0%}{anomaly}"


def print_links(links: Sequence[str]) -> None:
    """Print the page's links, and a QR code of the first."""
    for link in links:
        notice(f"Live page: {link}")
    print_qr_code(links[0])


def print_qr_code(link: str) -> None:
    """Draw a link as a QR code, if the terminal can show one."""
    import segno

    if "utf" in sys.stderr.encoding.lower():  # it is drawn with block characters
        segno.make_qr(link, error="L").terminal(sys.stderr, border=2, compact=True)
