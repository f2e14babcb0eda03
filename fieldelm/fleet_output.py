"""The fleet's side of ``push`` and ``status``: options, and tables."""

from typing import Any

import click

from edge.protocol.delivery import FleetStatus
from fieldelm.options import names_a_device
from fieldelm.output import counted, notice, print_json, print_table, say, show_progress, warn
from firmware_bridge.errors import DeviceUnreachableError, ModelRefusedError, UsageError

fleet_option = click.option("--fleet", metavar="URL", help="An MQTT broker, as in mqtt://HOST.")
_EXIT_CODES = {"refused": ModelRefusedError.exit_code, "silent": DeviceUnreachableError.exit_code}
_RESULTS = {"offline": "offline: gets it on return", "silent": "no report yet"}


def check_fleet_options(fleet: str | None, group: str | None) -> None:
    """Refuse options that do not go together."""
    if fleet is None and group is not None:
        raise UsageError("--group goes with --fleet.")
    if fleet is not None and names_a_device():
        raise UsageError("Give either --fleet, or --device and --state.")


def push_to_fleet(url: str, group: str | None, model: bytes, force: bool, wait_s: float) -> int:
    """Push to a group, and print what came of it. Gives the exit code."""
    from edge.fleet.broker import parse_broker
    from edge.fleet.topics import DEFAULT_GROUP, checked_name
    from export.fleet.rollout import Rollout

    broker, group = parse_broker(url), checked_name(group or DEFAULT_GROUP, "--group")
    with show_progress() as progress:
        rollout = Rollout(broker, group, model, force, progress)
        try:
            result = rollout.run(wait_s)
        except KeyboardInterrupt:
            state = "may be out: see 'status --fleet'" if rollout.is_out else "is not out"
            notice(f"Interrupted. The release {state}.")
            raise
    print_json(result)
    _describe_rollout(result)
    if not result["devices"]:
        warn(f"No device has joined the group {group} yet. Check it with 'status --fleet'.")
        return DeviceUnreachableError.exit_code
    return max(_EXIT_CODES.get(device["state"], 0) for device in result["devices"])


def names_in_group(url: str, group: str | None) -> list[str]:
    """Give the names of the devices that have joined a group."""
    from edge.fleet.broker import parse_broker
    from edge.fleet.topics import DEFAULT_GROUP, as_name
    from export.fleet.session import list_devices

    found = list_devices(parse_broker(url))
    return [as_name(x.name) for x in found if x.status.group == (group or DEFAULT_GROUP)]


def show_fleet(url: str, group: str | None) -> None:
    """Print the devices that have joined a broker."""
    from edge.fleet.broker import parse_broker
    from export.fleet.keys import public_key
    from export.fleet.session import list_devices

    found = list_devices(parse_broker(url))
    devices = [device.summary() for device in found if group in (None, device.status.group)]
    print_json({"devices": devices, "key": public_key()})
    if devices:
        _describe_fleet(devices)
    else:
        say(f"No device has joined{f' the group {group}' if group else ''}. Run one with --mqtt.")
    say(f"\nThis computer's key, for 'run --fleet-key': {public_key()}")


def describe_membership(fleet: FleetStatus) -> None:
    """Print a device's own view of its broker, as a line of its status."""
    state = "connected" if fleet.connected else "not connected"
    waiting = f"; {counted(fleet.waiting, 'message')} to send" if fleet.waiting else ""
    say(f"Broker:   {fleet.broker}, {state}, as {fleet.name} in the group {fleet.group}{waiting}")
    for remark in filter(None, (fleet.problem, fleet.release and fleet.release.error)):
        say(f"          {remark}")


def _describe_rollout(result: dict[str, Any]) -> None:
    say(f"Release {result['release']}, model {result['model']}, is out for {result['group']}.")
    if devices := result["devices"]:
        rows = [(x["name"], _result(x), x["model"], x["lessons_carried"]) for x in devices]
        print_table(("device", "result", "model", "lessons carried"), rows, left=3)
    for device in devices:
        if device["error"]:
            say(f"{device['name']}: {device['error']}")
        if count := device["lessons_unusable"]:
            say(f"{device['name']}: this model cannot use {count} of its lessons; they are kept.")


def _result(device: dict[str, Any]) -> str:
    if device["state"] == "silent" and device["fetched_percent"] is not None:
        return f"still at work: {device['fetched_percent']}% fetched"
    return _RESULTS.get(device["state"], str(device["state"]))


def _describe_fleet(devices: list[dict[str, Any]]) -> None:
    header = ("device", "group", "state", "model", "release", "now", "lessons", "knows")
    print_table(header, [_fleet_row(device) for device in devices], left=6)
    for device in devices:
        dropped = device["events_dropped"]
        remarks = (
            device["online"] and device["alarm"] and f"Alarm: {device['alarm']['change']}",
            device["online"] and device["problem"],
            device["release"] and device["release"]["error"],
            dropped and f"{dropped:,} events were dropped while the broker was away.",
        )
        for remark in filter(None, remarks):
            say(f"{device['name']}: {remark}")
    known: dict[tuple[str, str], set[str]] = {}
    for device in devices:
        if device["knowledge"]:
            known.setdefault((device["group"], device["model"]), set()).add(device["knowledge"])
    for (group, model), digests in known.items():
        if len(digests) > 1:
            say(
                f"In the group {group}, the devices with model {model} were taught different "
                "things. 'fieldelm share' gives each of them all."
            )


def _fleet_row(device: dict[str, Any]) -> tuple[object, ...]:
    release = device["release"]
    return (
        device["name"],
        device["group"],
        "online" if device["online"] else "offline",
        device["model"],
        release and f"{release['counter'] or ''} {release['state']}".strip(),
        _now(device) if device["online"] else None,
        device["lessons"],
        device["knowledge"],
    )


def _now(device: dict[str, Any]) -> object:
    if device["state"] in ("alarm", "sensor_fault"):
        return device["state"].replace("_", " ")
    return device["label"] or ("normal" if device["state"] == "normal" else None)
