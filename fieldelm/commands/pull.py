from pathlib import Path

import click

from fieldelm.device_options import Target, call, device_options
from fieldelm.output import counted, json_option, print_json, say


@click.command("pull")
@click.option(
    "--out", required=True, type=click.Path(file_okay=False, path_type=Path), metavar="DIR"
)
@json_option
@device_options
def command(out: Path, target: Target, as_json: bool) -> None:
    """Fetch DIR/model.felm as it stands now, and its lessons as recordings in DIR/lessons."""
    from edge.service.protocol import Pull
    from export.remote.pull import save_pull

    reply = call(target, Pull())
    file = save_pull(reply["file"], reply["undone"], out)
    if as_json:
        print_json({"model": file.id, "lessons": len(file.lessons), "out": str(out)})
    else:
        say(f"Saved model {file.id} and {counted(len(file.lessons), 'lesson')} in {out}.")
