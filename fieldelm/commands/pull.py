from pathlib import Path

import click

from edge.protocol.base import Target
from fieldelm.commands.push import describe_swap, settling
from fieldelm.options import FOLDER, device_options
from fieldelm.output import counted, print_json, say, warn


@click.command("pull")
@click.option("--out", required=True, type=FOLDER, metavar="DIR")
@click.option("--clips", is_flag=True, help="Also fetch the clips that wait for review.")
@click.option("--secrets", is_flag=True, help="Also fetch the settings that may hold passwords.")
@device_options
def command(out: Path, clips: bool, secrets: bool, target: Target) -> None:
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
