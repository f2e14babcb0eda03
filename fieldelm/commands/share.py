import click

from edge.protocol.base import Target
from export.remote.connection import find_target
from fieldelm.commands.push import print_outcomes
from fieldelm.fleet_output import check_fleet_options, fleet_option, names_in_group
from fieldelm.output import print_table, show_progress, warn
from firmware_bridge.errors import FieldelmError, UsageError

NAME = "{name}"


@click.command("share")
@click.option(
    "--device",
    "hosts",
    multiple=True,
    metavar="[USER@]HOST",
    help=f"A device to reach through SSH. May be repeated. With --fleet: {NAME}.local.",
)
@click.option("--state", "states", multiple=True, metavar="DIR", help="A state folder, likewise.")
@fleet_option
@click.option("--group", help=f"With --fleet, whose devices stand for {NAME}. Default: default.")
def command(
    hosts: tuple[str, ...], states: tuple[str, ...], fleet: str | None, group: str | None
) -> int:
    """Give several devices each other's lessons, undos and renames. Each keeps its model."""
    from export.remote.sharing import share

    check_fleet_options(fleet, group)
    if fleet is None:
        targets = _targets(hosts, states, [NAME])
    elif NAME in "".join(hosts + states) or not (hosts or states):
        hosts = hosts or (() if states else (f"{NAME}.local",))
        targets = _targets(hosts, states, names_in_group(fleet, group))
    else:
        raise UsageError(
            f"With --fleet, put {NAME} in the address, as in --device pi@{NAME}.local."
        )
    if len(targets) < 2:
        why = " Beside --device, --state is a folder on that device." if hosts and states else ""
        raise UsageError(
            f"Sharing takes two devices or more.{why} Repeat --device or --state, or give --fleet."
        )
    with show_progress() as progress:
        results = share(targets, progress)
    replies = {name: x for name, x in results.items() if not isinstance(x, FieldelmError)}
    rows = [
        (name, x.model, x.knowledge, x.lessons_carried, x.lessons_gained, x.lessons_removed)
        for name, x in replies.items()
    ]
    if rows:
        print_table(("device", "model", "knows", "lessons", "gained", "removed"), rows, left=3)
    for name, reply in replies.items():
        if reply.lessons_unusable:
            warn(f"{name} keeps lessons that its model cannot use; see 'fieldelm lessons' there.")
    return print_outcomes(replies | results)


def _targets(
    hosts: tuple[str, ...], states: tuple[str, ...], names: list[str]
) -> dict[str, Target]:
    """Each of the folders on each of the hosts, for each of the names."""
    targets = {}
    for name in names:
        for host in [x.replace(NAME, name) for x in hosts] or [""]:
            for state in [x.replace(NAME, name) for x in states] or [""]:
                title = ":".join(filter(None, (host, state)))
                targets[title] = find_target(state or None, host or None)
    return targets
