import time
from pathlib import Path

import click
from msgspec.structs import asdict

from edge.protocol.base import Target
from edge.protocol.lessons import Push, Rollback, Settle, Swapped
from fieldelm.device_options import SECONDS, device_options, find_target, state_option
from fieldelm.fleet_output import check_fleet_options, fleet_option, push_to_fleet
from fieldelm.output import counted, json_option, notice, print_json, say
from firmware_bridge.errors import FieldelmError

IN_FLIGHT_S = 1.0  # for a file that has been sent to reach the device's queue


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
    reply = _push(find_target(state, devices[0] if devices else None), request)
    print_json(reply) if as_json else describe_swap(reply)


def _push(target: Target, request: Push) -> Swapped:
    """A device that has the whole file goes on by itself, so after Ctrl-C it is asked."""
    try:
        return target.call(request)
    except KeyboardInterrupt:
        from edge.model.archive import open_model

        notice("Interrupted. The device may go on with the push, so it is being asked...")
        time.sleep(IN_FLIGHT_S)
        try:
            active = target.call(Settle()).model
            if active == open_model(request.model)[0].id:
                notice(f"The pushed model {active} is active. 'fieldelm rollback' goes back.")
            else:
                notice(f"The push was stopped in time: {active or 'no model'} is still active.")
        except FieldelmError as error:
            notice(f"{error} See 'fieldelm status'.")
        raise


def _push_to_each(
    request: Push, state: str | None, devices: tuple[str, ...], as_json: bool
) -> None:
    """One at a time, as ssh may ask for a password; a failure does not stop the rest."""
    results, exit_code = [], 0
    for device in dict.fromkeys(devices):
        try:
            reply = _push(find_target(state, device), request)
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


def describe_swap(reply: Swapped, where: str = "") -> None:
    """Print the outcome of a push, a restore or a rollback."""
    gained = reply.lessons_gained
    from_file = f", {gained} of them from the file" if gained else ""
    carried = counted(reply.lessons_carried, "lesson")
    if reply.model:
        say(f"{where}Model {reply.model} is active. It carried {carried}{from_file}.")
    if reply.lessons_removed:
        removed = counted(reply.lessons_removed, "lesson")
        say(f"{where}It dropped {removed} that had been undone or replaced elsewhere.")
    for trained, name in reply.renamed.items():
        say(f"{where}Its class {trained} is called {name} here: see 'fieldelm lessons'.")
    for lesson in reply.lessons_unusable:
        say(
            f"{where}Lesson {lesson.id[:8]} ({lesson.label}) is kept, but this model "
            f"cannot use it: {lesson.unusable}"
        )
