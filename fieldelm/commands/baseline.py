"""``fieldelm baseline``: learn what is normal from the stream."""

import re

import click

from edge.protocol.base import Target
from edge.protocol.baseline import BaselineStatus, EndBaseline, StartBaseline
from edge.protocol.live import Status
from fieldelm.options import device_options
from fieldelm.output import counted, print_json, say, warn
from firmware_bridge.errors import DeviceUnreachableError, UsageError

UNITS_S = {"d": 86_400, "h": 3600, "m": 60, "s": 1}


@click.command("baseline")
@click.option("--for", "duration", metavar="DURATION", help="Start one of 2m, 24h or 7d, say.")
@click.option("--end", is_flag=True, help="End it now, and watch with what it has learned.")
@device_options
def baseline(duration: str | None, end: bool, target: Target) -> None:
    """Learn what is normal for a machine, and then watch it. Alone, this shows the progress."""
    if duration is not None and end:
        raise UsageError("Give only one of --for and --end.")
    if duration is not None:
        baseline: BaselineStatus | None = target.call(StartBaseline(_seconds_in(duration)))
    elif end:
        baseline = target.call(EndBaseline())
    elif (status := target.call(Status())).running:
        baseline = status.baseline
    else:
        raise DeviceUnreachableError("The service is not running. Start it with 'fieldelm run'.")
    print_json(baseline)
    if baseline is None:
        say("There is no baseline. Start one with: fieldelm baseline --for 24h")
    else:
        say(describe_baseline(baseline))
        warn(*baseline.problems)
        if duration is not None:
            say("To see how far it has come: fieldelm baseline")
        elif baseline.lessons:
            say(f"To take it back: fieldelm undo {baseline.id[:8]}")


def describe_baseline(baseline: BaselineStatus) -> str:
    """Say how far a baseline has come."""
    sensors, lessons = " and ".join(baseline.sensors), counted(baseline.lessons, "lesson")
    done, whole = _in_words(baseline.done_s), _in_words(baseline.seconds)
    if baseline.learning and not baseline.lessons:
        return f"Learning what is normal for {sensors}, for {whole}. Let the machine work as usual."
    if not baseline.lessons:
        return "The baseline ended too early to show what is normal, so nothing of it is kept."
    if not baseline.seconds:
        return f"Watching {sensors}, with an earlier baseline of {lessons}."
    quiet = _in_words(baseline.quiet_s)
    if baseline.learning:
        news = f"It last met something new {quiet} ago."
        if baseline.settled:
            news = f"It has met nothing new for {quiet}."
        return f"Learning what is normal for {sensors}: {done} of {whole}, in {lessons}. {news}"
    news = f"It met nothing new in its last {quiet}."
    if not baseline.settled:
        news = "It was still meeting new things, so a longer one may give fewer false alarms."
    return f"Watching {sensors}, with a baseline of {done} in {lessons}. {news}"


def _seconds_in(duration: str) -> float:
    pattern = r"(\d+(?:\.\d+)?) *(d|days?|h|hours?|m|min|minutes?|s|seconds?)"
    if not (found := re.fullmatch(pattern, duration.strip().lower())):
        raise UsageError(f"{duration!r} is not a duration. Give one such as 2m, 24h or 7d.")
    return float(found[1]) * UNITS_S[found[2][0]]


def _in_words(seconds: float) -> str:
    for word, size in (("days", 86_400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:.3g} {word}"
    return f"{seconds:.0f} s"
