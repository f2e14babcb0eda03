"""The commands that carry what was taught off a device, back to it, or to others."""

from pathlib import Path

import click

from edge.protocol.base import Target
from export.remote.connection import find_target
from fieldelm.commands.push import describe_swap, print_outcomes, settling
from fieldelm.fleet_output import check_fleet_options, fleet_option, names_in_group
from fieldelm.options import FOLDER, device_options
from fieldelm.output import counted, print_json, print_table, say, show_progress, warn
from firmware_bridge.errors import FieldelmError, UsageError

NAME = "{name}"


@click.command("pull")
@click.option("--out", required=True, type=FOLDER, metavar="DIR")
@click.option("--clips", is_flag=True, help="Also fetch the clips that wait for review.")
@click.option("--secrets", is_flag=True, help="Also fetch the settings that may hold passwords.")
@device_options
def pull_backup(out: Path, clips: bool, secrets: bool, target: Target) -> None:
    """Back a device up in DIR: its model, lessons, history and settings."""
    from export.remote.backup import pull

    saved = pull(target, out, clips, secrets)
    warn(*saved.warnings)
    print_json(saved)
    model = f"model {saved.model} and {counted(saved.lessons, 'lesson')}"
    parts = {"the history": saved.history, "the settings": saved.settings}
    beside = " and ".join(name for name, is_saved in parts.items() if is_saved) or "nothing else"
    say(f"Saved {model if saved.model else 'no model'} in {out}, with {beside}.")
    if saved.left_out:
        say(
            f"Left out, as they may be secret: {', '.join(saved.left_out)}. --secrets fetches them."
        )


@click.command("restore")
@click.argument("folder", type=FOLDER, metavar="DIR")
@click.option("--force", is_flag=True, help="Even if the model does not fit, as in a push.")
@device_options
def restore(folder: Path, force: bool, target: Target) -> None:
    """Give a device the model, lessons and history that were pulled into DIR."""
    from edge.model.carrying import PULLED_MODEL
    from export.remote import backup

    with settling(target, folder / PULLED_MODEL):
        print_json(reply := backup.restore(target, folder, force))
    describe_swap(reply)
    if lacking := backup.outlets_lacking(target, folder):
        warn(
            f"This device is not running the backed-up one's {', '.join(lacking)}, so its alarms "
            "may reach nobody. A restore changes no settings. To give a Pi those too, run: "
            f"fieldelm flash USER@HOST --restore {folder}"
        )
    elif (config := folder / backup.CONFIG).exists():
        say(f"Its settings are not changed. The backup's are in {config}, for --config.")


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
def share_lessons(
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
