"""The fleet's side of ``push`` and ``status``: options, and tables."""

from typing import Any

import click

from edge.protocol.delivery import FleetStatus
from fieldelm.output import print_json, print_table, say, show_progress, warn
from firmware_bridge.errors import DeviceUnreachableError, ModelRefusedError, UsageError

fleet_option = click.option("--fleet", metavar="URL", help="An MQTT broker, as in mqtt://HOST.")
_EXIT_CODES = {"refused": ModelRefusedError.exit_code, "silent": DeviceUnreachableError.exit_code}
_RESULTS = {"offline": "offline: gets it on return", "silent": "no report yet"}


def check_fleet_options(fleet: str | None, group: str | None, single_device: object) -> None:
    if fleet is None and group is not None:
        raise UsageError("--group goes with --fleet.")
    if fleet is not None and single_device:
        raise UsageError("Give either --fleet, or --device and --state.")


def push_to_fleet(
    url: str, group: str | None, model: bytes, force: bool, wait_s: float, as_json: bool
) -> int:
    """Returns the exit code."""
    from edge.fleet.broker import parse_broker
    from edge.fleet.topics import DEFAULT_GROUP, checked_name
    from export.fleet.rollout import Rollout

    broker, group = parse_broker(url), checked_name(group or DEFAULT_GROUP, "--group")
    with show_progress() as progress:
        result = Rollout(broker, group, model, force, progress).run(wait_s)
    print_json(result) if as_json else _describe_rollout(result)
    if not result["devices"]:
        warn(f"No device has joined the group {group} yet. Check it with 'status --fleet'.")
    return max((_EXIT_CODES.get(device["state"], 0) for device in result["devices"]), default=0)


def show_fleet(url: str, group: str | None, as_json: bool) -> None:
    from edge.fleet.broker import parse_broker
    from export.fleet.keys import public_key
    from export.fleet.session import list_devices

    found = list_devices(parse_broker(url))
    devices = [device.summary() for device in found if group in (None, device.status.group)]
    if as_json:
        print_json({"devices": devices, "key": public_key()})
        return
    if devices:
        _describe_fleet(devices)
    else:
        say(f"No device has joined{f' the group {group}' if group else ''}. Run one with --mqtt.")
    say(f"\nThis computer's key, for 'run --fleet-key': {public_key()}")


def describe_membership(fleet: FleetStatus) -> None:
    """A device's own view, as a line of its status."""
    state = "connected" if fleet.connected else "not connected"
    say(f"Broker:   {fleet.broker}, {state}, as {fleet.name} in the group {fleet.group}")
    for remark in filter(None, (fleet.problem, fleet.release and fleet.release["error"])):
        say(f"          {remark}")


def _describe_rollout(result: dict[str, Any]) -> None:
    say(f"Release {result['release']}, model {result['model']}, is out for {result['group']}.")
    if devices := result["devices"]:
        rows = [(x["name"], _result(x), x["model"], x["lessons_carried"]) for x in devices]
        _table(("device", "result", "model", "lessons carried"), rows, left=3)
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
    header = ("device", "group", "state", "model", "release", "now", "lessons")
    _table(header, [_fleet_row(device) for device in devices], left=6)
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
    )


def _now(device: dict[str, Any]) -> object:
    if device["state"] in ("alarm", "sensor_fault"):
        return device["state"].replace("_", " ")
    return device["label"] or ("normal" if device["state"] == "normal" else None)


def _table(header: tuple[str, ...], rows: list[Any], left: int) -> None:
    print_table(header, [["-" if cell is None else cell for cell in row] for row in rows], left)
