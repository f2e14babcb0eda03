from pathlib import Path

import click

from edge.protocol.base import Target
from fieldelm.commands.push import describe_swap
from fieldelm.device_options import device_options
from fieldelm.output import counted, json_option, print_json, say, warn

_FOLDER = click.Path(file_okay=False, path_type=Path)


@click.command("pull")
@click.option("--out", required=True, type=_FOLDER, metavar="DIR")
@click.option("--clips", is_flag=True, help="Also fetch the clips that wait for review.")
@click.option("--secrets", is_flag=True, help="Also fetch the settings that may hold passwords.")
@json_option
@device_options
def command(out: Path, clips: bool, secrets: bool, target: Target, as_json: bool) -> None:
    """Back a device up in DIR: its model, lessons, history and settings."""
    from export.remote.backup import pull

    saved = pull(target, out, clips, secrets)
    for warning in saved.warnings:
        warn(warning)
    if as_json:
        print_json(saved)
        return
    model = f"model {saved.model} and {counted(saved.lessons, 'lesson')}"
    parts = {"the history": saved.history, "the settings": saved.settings}
    beside = " and ".join(name for name, is_saved in parts.items() if is_saved) or "nothing else"
    say(f"Saved {model if saved.model else 'no model'} in {out}, with {beside}.")
    if saved.left_out:
        say(
            f"Left out, as they may be secret: {', '.join(saved.left_out)}. --secrets fetches them."
        )


@click.command("restore")
@click.argument("folder", type=_FOLDER, metavar="DIR")
@click.option("--force", is_flag=True, help="Even if the model does not fit, as in a push.")
@json_option
@device_options
def restore(folder: Path, force: bool, target: Target, as_json: bool) -> None:
    """Give a device the model, lessons and history that were pulled into DIR."""
    from export.remote import backup

    reply = backup.restore(target, folder, force)
    if as_json:
        print_json(reply)
        return
    describe_swap(reply)
    if (config := folder / backup.CONFIG).exists():
        say(f"Its settings are not changed. The backup's are in {config}, for --config.")
