"""Says a start, a rise or an end in plain words, for a person who is not at the machine."""

from edge.engine.results import Alarm, Event, Outage

_CAUSES = {
    "silent": "it sends nothing",
    "mismatch": "its rate, unit or channels do not fit the model",
    "gaps": "its stream keeps breaking off",
    "timing": "its samples are badly timed",
    "moved": "it has been moved or has come loose",
    "paused": "it was paused",
}


def sentence(line: Event | Alarm | Outage) -> str:
    """Say what happened, how bad it is, and why."""
    if isinstance(line, Event):
        return f"{line.label} {'ended' if line.phase == 'end' else 'began'}."
    lasted = duration((line.end or 0.0) - line.start)
    if isinstance(line, Outage):
        subject = "The service" if line.cause == "paused" else f"The sensor {line.sensor}"
        if line.phase != "end":
            cause = _CAUSES.get(line.cause, f"its samples are faulty ({line.cause})")
            return f"{subject} is not watching, as {cause}."
        state = "is no longer needed" if line.reason == "stop" else "is watching again"
        return f"{subject} {state}, after {lasted}."
    cause = f"{line.label} ({line.change})" if line.label else line.change
    if line.phase == "end":
        return f"The alarm is over, after {lasted}. It was: {cause}."
    level = f"Now a {line.level}" if line.phase == "rise" else line.level.capitalize()
    vibration = f" The vibration is {line.velocity:.1f} mm/s." if line.velocity else ""
    return f"{level}: {cause}.{vibration}"


def duration(seconds: float) -> str:
    """Give a length of time in the one unit that suits it."""
    for unit, length in (("days", 86_400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:.0f} {unit}"
    return f"{seconds:.0f} s"
