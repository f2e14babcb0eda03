"""``fieldelm inspect``"""

from dataclasses import replace
from pathlib import Path

import click

from edge.recordings.options import ReadOptions
from fieldelm.output import json_option, print_json, show_progress, warn
from fieldelm.reading_options import reading_options


@click.command("inspect")
@click.argument("path", type=click.Path(path_type=Path))
@json_option
@reading_options
def command(path: Path, as_json: bool, reading: ReadOptions) -> None:
    """Show what a recording, a data set or a model holds."""
    from edge.model.summary import is_model_file, summarise_model
    from edge.recordings.reading import find_recordings
    from edge.recordings.summary import summarise
    from fieldelm.inspecting import show

    options = replace(reading, allow_untimed=True)
    if is_model_file(path):
        summary = summarise_model(path)
    elif path.is_dir():
        with show_progress() as progress:
            summary = summarise(find_recordings(path, options, progress))
    else:
        summary = summarise(find_recordings(path, options))
    (print_json if as_json else show)(summary)
    for note in summary.get("notes", ()):
        warn(note)
