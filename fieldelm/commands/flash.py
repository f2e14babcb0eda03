from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from fieldelm.device_output import print_qr_code
from fieldelm.options import PATH, sensor_option
from fieldelm.output import print_json, say, show_progress, wants_json, warn
from fieldelm.tuning_options import tuning_options
from firmware_bridge.errors import UsageError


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
def flash(target: str, unbooted: bool, uninstall: bool, dry_run: bool, **wanted: Any) -> None:
    """Put the runtime on a Raspberry Pi, or upgrade it.

    TARGET is the mounted boot partition of a card fresh from Raspberry Pi Imager, a Raspberry Pi
    OS .img file, or USER@HOST for a running Pi. The Pi needs no internet.
    """
    from export.flash.card import flash_card
    from export.flash.contents import Contents, checked_contents
    from export.flash.remote import Dialogue, flash_remote, is_login
    from export.flash.volumes import open_volume

    if uninstall:
        wanted["notify"] = None  # it may come from the environment
    contents = checked_contents(**wanted)
    warn(*contents.warnings)
    if uninstall and (not is_login(target) or contents != Contents()):
        raise UsageError("--uninstall takes a running Pi as USER@HOST, and nothing to put on it.")
    if is_login(target):
        question = f"Password for sudo on {target}"
        ask = Dialogue(show_progress, lambda: click.prompt(question, hide_input=True, err=True))
        done = flash_remote(target, contents, ask, dry_run=dry_run, uninstall=uninstall)
    else:
        volume = open_volume(target)
        with show_progress() as progress:
            done = flash_card(volume, contents, progress, dry_run=dry_run, unbooted=unbooted)
    print_json({"target": target, "dry_run": dry_run, "model": contents.model_id} | asdict(done))
    if done.python:
        model = f" and model {contents.model_id}" if contents.model_id else ""
        runtime = f"the runtime for Python {' and '.join(done.python)}"
        verb = "Would put" if dry_run else "Put"
        say(f"{verb} {runtime}{model} on {target} (about {done.size_bytes / 1e6:.0f} MB).")
    if done.changes:
        say(f"{'Would change' if dry_run else 'Changed'}: {', '.join(done.changes)}")
    for note in done.notes:
        say(note)
    if done.links and not wants_json():
        say(f"Its page, for anyone who has the link: {' or '.join(done.links)}")
        if done.kind == "image":
            say("It opens every card of this image, until 'fieldelm open --new-link' on that Pi.")
        print_qr_code(done.links[0])
    if wanted["notify"] and not dry_run:
        device = target if is_login(target) else "USER@HOST"
        say(f"To try the message: fieldelm action notify --device {device}")
