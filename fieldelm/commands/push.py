import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import click
from msgspec.structs import asdict

from edge.protocol.base import Target
from edge.protocol.lessons import Push, Rollback, Settle, Swapped
from export.remote.connection import find_target
from fieldelm.fleet_output import check_fleet_options, fleet_option, push_to_fleet
from fieldelm.options import FILE, SECONDS, device_options, state_option
from fieldelm.output import counted, notice, print_json, say
from firmware_bridge.errors import FieldelmError

IN_FLIGHT_S = 1.0  # for a file that has been sent to reach the device's queue


@click.command("push")
@click.argument("model", type=FILE)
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
def push(
    model: Path,
    state: str | None,
    devices: tuple[str, ...],
    fleet: str | None,
    group: str | None,
    timeout: float,
    force: bool,
) -> int:
    """Give a device a new MODEL. It keeps its lessons, and serves on while it checks."""
    from edge.model.archive import check_size, name_and_date

    check_fleet_options(fleet, group)
    file, size = click.get_current_context().with_resource(model.open("rb")), model.stat().st_size
    check_size(size)
    if fleet is not None:
        return push_to_fleet(fleet, group, file.read(), force, timeout)
    results: dict[str, Swapped | FieldelmError] = {}
    for device in dict.fromkeys(devices or [""]):  # one at a time, as ssh may ask for a password
        if device:
            notice(f"Sending {size / 1e6:.1f} MB to {device}...")
        try:
            with settling(target := find_target(state, device if devices else None), model):
                results[device] = reply = target.call(Push(file, force, *name_and_date(model)))
            describe_swap(reply, f"{device}: " if len(devices) > 1 else "")
        except FieldelmError as error:
            if len(devices) < 2:
                raise
            results[device] = error
    if len(devices) > 1:
        return print_outcomes(results)
    print_json(reply)
    return 0


@click.command("rollback")
@device_options
def rollback(target: Target) -> None:
    """Return to the previous model, with today's lessons."""
    print_json(reply := target.call(Rollback()))
    describe_swap(reply)


@contextmanager
def settling(target: Target, model: Path) -> Iterator[None]:
    """Say what Ctrl-C did to a push. A device that has the whole file goes on by itself."""
    try:
        yield
    except KeyboardInterrupt:
        from edge.model.archive import read_model_file

        notice("Interrupted. The device may go on with the push, so it is being asked...")
        time.sleep(IN_FLIGHT_S)
        try:
            active = target.call(Settle()).model
            if model.exists() and active == read_model_file(model).id:
                notice(f"The pushed model {active} is active. 'fieldelm rollback' goes back.")
            else:
                notice(f"The push was stopped in time: {active or 'no model'} is still active.")
        except FieldelmError as error:
            notice(f"{error} See 'fieldelm status'.")
        raise


def print_outcomes(results: Mapping[str, Swapped | FieldelmError]) -> int:
    """Print the failures among several devices, and all as JSON. Gives the exit code."""
    devices, exit_code = list[object](), 0
    for name, result in results.items():
        if isinstance(result, FieldelmError):
            devices.append({"device": name, "error": str(result)})
            notice(f"Error: {name}: {result}")
            exit_code = max(exit_code, result.exit_code)
        else:
            devices.append({"device": name, "error": None} | asdict(result))
    print_json({"devices": devices})
    return exit_code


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
