from pathlib import Path

import click

from edge.recordings.options import ReadOptions
from export.training.settings import Settings
from fieldelm.output import json_option, print_json, say, show_progress, warn
from fieldelm.reading_options import reading_options
from fieldelm.training_options import check_outputs, data_argument, training_options


@click.command()
@data_argument
@click.option(
    "--out",
    required=True,
    type=click.Path(dir_okay=False, path_type=Path),
    metavar="M.felm",
    help="The model file to write.",
)
@training_options
@click.option("--no-score", is_flag=True, help="Skip the held-out score, which takes five fits.")
@json_option
@reading_options
def command(
    data: tuple[Path, ...],
    out: Path,
    settings: Settings,
    no_score: bool,
    as_json: bool,
    reading: ReadOptions,
) -> None:
    """Train a model on the recordings in DATA, which has a folder for each label."""
    from edge.model.archive import write_model_file
    from export.datasets import load_dataset
    from export.training.trainer import train_model

    check_outputs(out)
    with show_progress() as progress:
        dataset = load_dataset(data, reading, progress, settings.channels)
        training = train_model(dataset, settings, progress, score=not no_score)
    write_model_file(out, training.file)
    for note in (*dataset.notes, *training.notes):
        warn(note)
    if as_json:
        print_json({"model": training.file.id, "classes": training.file.manifest.classes})
    else:
        say(f"Wrote {out}")
