from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from fieldelm.options import PATH, sensor_option
from fieldelm.output import print_json, say, show_progress, wants_json, warn
from fieldelm.tuning_options import tuning_options
from firmware_bridge.errors import UsageError

if TYPE_CHECKING:
    from export.flash.payload import Flashed

_FLAGS = {
    "actions.notify": "--notify URL",
    "actions.heartbeat": "--heartbeat URL",
    "mqtt": "--mqtt URL",
}


@click.command("flash")
@click.argument("target")
@click.option("--model", type=PATH, help="Without it, teach the Pi from nothing.")
@sensor_option
@click.option("--restore", type=PATH, metavar="DIR", help="A backup to put on.")
@click.option(
    "--without-secrets", is_flag=True, help="Restore a backup that lacks its notifications."
)
@click.option("--uart", is_flag=True, help="Set up GPIO 14 and 15 as /dev/ttyAMA0.")
@click.option("--i2c", is_flag=True, help="Read the chips that are wired to the Pi's own pins.")
@click.option(
    "--listen", metavar="HOST:PORT", help="Serve the live page there, and print its link."
)
@click.option(
    "--notify",
    metavar="URL",
    envvar="FIELDELM_NOTIFY",
    help="Send alarms and outages to a phone, as in ntfys://ntfy.sh/TOPIC.",
)
@click.option("--daily", metavar="HH:MM", help="With --notify: also send a report at this time.")
@click.option("--heartbeat", metavar="URL", help="Call this for as long as the Pi is watching.")
@click.option("--mqtt", metavar="URL", help="Join this broker, and trust this computer's models.")
@click.option("--name", help="The device's name in messages. Default: its host name.")
@click.option("--group", help="The fleet group whose models it takes.")
@tuning_options
@click.option(
    "--config",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="A TOML file of settings, such as actions. Options override it.",
)
@click.option("--unbooted", is_flag=True, help="The card has never booted, though it looks so.")
@click.option("--uninstall", is_flag=True, help="Remove the runtime, and keep the state.")
@click.option("--dry-run", is_flag=True, help="Check everything, and change nothing.")
def command(
    target: str,
    model: Path | None,
    sensors: tuple[str, ...],
    restore: Path | None,
    without_secrets: bool,
    uart: bool,
    i2c: bool,
    notify: str | None,
    daily: str | None,
    heartbeat: str | None,
    tuned: dict[str, Any],
    config: Path | None,
    unbooted: bool,
    uninstall: bool,
    dry_run: bool,
    **network: str | None,
) -> None:
    """Put the runtime on a Raspberry Pi, or upgrade it.

    TARGET is the mounted boot partition of a card fresh from Raspberry Pi Imager, a Raspberry Pi
    OS .img file, or USER@HOST for a running Pi. The Pi needs no internet.
    """
    from export.flash.boot_settings import Buses
    from export.flash.card import flash_card
    from export.flash.contents import Contents, action_tables, checked_contents
    from export.flash.remote import Dialogue, flash_remote, is_login, uninstall_remote
    from export.flash.volumes import open_volume

    options: dict[str, Any] = {key: value for key, value in network.items() if value is not None}
    if sensors:
        options["sensors"] = [sensor for sensor in sensors if sensor]
    actions = {} if uninstall else action_tables(notify, heartbeat, daily)
    contents = checked_contents(model, restore, config, options, actions, tuned, Buses(uart, i2c))
    if contents.lacking:
        lack = f"The backup lacks {', '.join(contents.lacking)}, so alarms may reach nobody."
        if not without_secrets:
            raise UsageError(f"{lack} Nothing was changed. {_ways_back(contents.lacking)}")
        warn(lack)
    warn(*contents.warnings)
    dialogue = Dialogue(show_progress, lambda: _ask_password(target))
    if uninstall and (not is_login(target) or contents != Contents()):
        raise UsageError("--uninstall takes a running Pi as USER@HOST, and nothing to put on it.")
    if uninstall:
        flashed = uninstall_remote(target, dialogue, dry_run=dry_run)
    elif is_login(target):
        flashed = flash_remote(target, contents, dialogue, dry_run=dry_run)
    else:
        volume = open_volume(target)
        with show_progress() as progress:
            flashed = flash_card(volume, contents, progress, dry_run=dry_run, unbooted=unbooted)
    print_json({"target": target, "dry_run": dry_run, "model": contents.model_id} | asdict(flashed))
    _describe(target, flashed, contents.model_id, dry_run)
    if actions.get("notify") and not dry_run:
        device = target if is_login(target) else "USER@HOST"
        say(f"To try the message: fieldelm action notify --device {device}")


def _ways_back(lacking: list[str]) -> str:
    flags = dict.fromkeys(_FLAGS.get(name, "--config FILE") for name in lacking)
    return (
        f"Give {' and '.join(flags)}, or pull the old device again with --secrets. To go on "
        "without, add --without-secrets."
    )


def _ask_password(target: str) -> str:
    password: str = click.prompt(f"Password for sudo on {target}", hide_input=True, err=True)
    return password


def _describe(target: str, flashed: "Flashed", model_id: str | None, dry_run: bool) -> None:
    if flashed.python:
        model = f" and model {model_id}" if model_id else ""
        runtime = f"the runtime for Python {' and '.join(flashed.python)}"
        verb = "Would put" if dry_run else "Put"
        say(f"{verb} {runtime}{model} on {target} (about {flashed.size_bytes / 1e6:.0f} MB).")
    if flashed.changes:
        say(f"{'Would change' if dry_run else 'Changed'}: {', '.join(flashed.changes)}")
    for note in flashed.notes:
        say(note)
    if flashed.links:
        from fieldelm.device_output import print_qr_code

        say(f"Its page, for anyone who has the link: {' or '.join(flashed.links)}")
        if flashed.kind == "image":
            say("It opens every card of this image, until 'fieldelm open --new-link' on that Pi.")
        if not wants_json():
            print_qr_code(flashed.links[0])
