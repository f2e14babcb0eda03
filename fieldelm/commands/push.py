from pathlib import Path

import click
from msgspec.structs import asdict

from edge.protocol.base import Target
from edge.protocol.lessons import Push, Rollback
from fieldelm.device_options import SECONDS, device_options, find_target, state_option
from fieldelm.device_output import describe_swap
from fieldelm.fleet_output import check_fleet_options, fleet_option, push_to_fleet
from fieldelm.output import json_option, notice, print_json
from firmware_bridge.errors import FieldelmError


@click.command("push")
@click.argument("model", type=click.Path(dir_okay=False, path_type=Path))
@state_option
@click.option(
    "--device",
    "devices",
    multiple=True,
    metavar="[USER@]HOST",
    help="A device to reach through SSH. May be repeated.",
)
@fleet_option
@click.option("--group", help="The group that takes it, with --fleet. Default: default.")
@click.option(
    "--timeout", type=SECONDS, default=300, show_default=True, help="For the fleet's reports."
)
@click.option("--force", is_flag=True, help="Push even if it does not fit, or failed there before.")
@json_option
def command(
    model: Path,
    state: str | None,
    devices: tuple[str, ...],
    fleet: str | None,
    group: str | None,
    timeout: float,
    force: bool,
    as_json: bool,
) -> None:
    """Give a device a new MODEL. It keeps its lessons, and serves on while it checks."""
    from edge.model.archive import check_size, name_and_date

    check_fleet_options(fleet, group, state or devices)
    file, facts = click.get_current_context().with_resource(model.open("rb")), model.stat()
    check_size(facts.st_size)
    request = Push(file, force, *name_and_date(model))
    if fleet is not None:
        click.get_current_context().exit(
            push_to_fleet(fleet, group, file.read(), force, timeout, as_json)
        )
    if len(devices) > 1:
        _push_to_each(request, state, devices, as_json)
        return
    if devices:
        notice(f"Sending {facts.st_size / 1e6:.1f} MB to {devices[0]}...")
    reply = find_target(state, devices[0] if devices else None).call(request)
    print_json(reply) if as_json else describe_swap(reply)


def _push_to_each(
    request: Push, state: str | None, devices: tuple[str, ...], as_json: bool
) -> None:
    """One at a time, as ssh may ask for a password; a failure does not stop the rest."""
    results, exit_code = [], 0
    for device in dict.fromkeys(devices):
        try:
            reply = find_target(state, device).call(request)
            results.append({"device": device, "error": None} | asdict(reply))
            if not as_json:
                describe_swap(reply, f"{device}: ")
        except FieldelmError as error:
            results.append({"device": device, "error": str(error)})
            notice(f"Error: {device}: {error}")
            exit_code = max(exit_code, error.exit_code)
    if as_json:
        print_json({"devices": results})
    click.get_current_context().exit(exit_code)


@click.command("rollback")
@json_option
@device_options
def rollback(target: Target, as_json: bool) -> None:
    """Return to the previous model, with today's lessons."""

    reply = target.call(Rollback())
    print_json(reply) if as_json else describe_swap(reply)
