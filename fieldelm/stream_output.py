"""How the lines of a stream are printed."""

from typing import Any

from fieldelm.output import notice, print_json, say


def print_line(line: dict[str, Any], as_json: bool) -> None:
    if line["type"] == "notice":
        notice(f"{line['heading']}: {line['message']}")
    elif line["type"] in ("window", "event"):
        print_json(line) if as_json else say(describe_line(line))


def describe_line(line: dict[str, Any]) -> str:
    time = f"{line['time']:9.2f} s"
    if line["type"] == "event" and line["phase"] == "start":
        return f"{time}  event: {line['label']} began at {line['start']:.2f} s"
    if line["type"] == "event":
        return f"{time}  event: {line['label']} ended after {line['end'] - line['start']:.2f} s"
    return f"{time}  {describe_window(line)}"


def describe_window(line: dict[str, Any]) -> str:
    if line["faults"]:
        return f"unknown (sensor fault: {', '.join(line['faults'])})"
    if line["unknown"]:
        return f"unknown (nearest: {line['label']})"
    return f"{line['label']}  {line['confidence']:.0%}"
