from pathlib import Path

import click

from edge.protocol.base import Target
from edge.protocol.lessons import Pull
from fieldelm.device_options import device_options
from fieldelm.output import counted, json_option, print_json, say, warn


@click.command("pull")
@click.option(
    "--out", required=True, type=click.Path(file_okay=False, path_type=Path), metavar="DIR"
)
@json_option
@device_options
def command(out: Path, target: Target, as_json: bool) -> None:
    """Fetch DIR/model.felm as it stands now, and its lessons as recordings in DIR/lessons."""
    from export.remote.pull import save_pull

    saved = save_pull(target.replies(Pull()), out)
    if saved.warning:
        warn(saved.warning)
    if as_json:
        print_json({"model": saved.model, "lessons": saved.lessons, "out": str(out)})
    else:
        say(f"Saved model {saved.model} and {counted(saved.lessons, 'lesson')} in {out}.")
