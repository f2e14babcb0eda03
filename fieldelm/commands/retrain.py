import tempfile
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import click
import msgspec

from edge.protocol.base import Target
from edge.recordings.options import ReadOptions
from export.fitting.settings import Settings
from fieldelm.device_options import device_options
from fieldelm.output import json_option, print_json, print_table, say, show_progress, warn
from fieldelm.reading_options import reading_options
from fieldelm.training_options import check_outputs, training_options, typed_settings
from firmware_bridge.errors import FieldelmError, ModelRefusedError

if TYPE_CHECKING:
    from export.training.retraining import Comparison


@click.command()
@click.argument("data", nargs=-1, type=click.Path(path_type=Path))
@click.option(
    "--out",
    type=click.Path(dir_okay=False, path_type=Path),
    metavar="M.felm",
    help="Also write the new model here, even if it is not pushed.",
)
@training_options
@json_option
@device_options
@reading_options
def command(
    data: tuple[Path, ...],
    out: Path | None,
    settings: Settings,
    as_json: bool,
    target: Target,
    reading: ReadOptions,
) -> int:
    """Train on DATA and a device's lessons, and push the model if it is no worse.

    The old and the new model are compared on lessons that are held out of both. Options that
    you leave out are those of the device's model. One that had only lessons needs no DATA.
    """
    check_outputs([out], data)
    from edge.api.model import load
    from edge.model.carrying import PULLED_MODEL
    from export.datasets import load_dataset
    from export.remote.connection import Connection
    from export.training.retraining import inherited, retrain

    device = Connection(target)
    with tempfile.TemporaryDirectory() as folder:
        pulled = Path(folder)
        with show_progress() as progress:
            progress("Pulling", 0, 1)
            if not device.pull(pulled)["lessons"]:
                raise FieldelmError("The device has no lessons to learn from. Use train and push.")
            old = load(pulled / PULLED_MODEL)
            settings = replace(inherited(old), backups=(old.file,), **typed_settings(settings))
            dataset = load_dataset(
                [*data, pulled / "lessons"], reading, progress, settings.channels
            )
            training, comparison = retrain(old, dataset, settings, progress)
        for note in (*dataset.notes, *training.notes):
            warn(note)
        training.model.save(path := out or pulled / "retrained.felm")
        if not as_json:
            _print_measures(comparison)
        if is_pushed := not comparison.worse:
            device.push(path)
    if as_json:
        ids = {"old": old.id, "new": training.model.id, "pushed": is_pushed}
        print_json(ids | msgspec.to_builtins(comparison))
    elif is_pushed:
        say(f"Model {training.model.id} is no worse than {old.id}, and is now active.")
    else:
        say(f"The device keeps {old.id}, as the new model is worse. {' '.join(comparison.worse)}")
    return 0 if is_pushed else ModelRefusedError.exit_code


def _print_measures(comparison: "Comparison") -> None:
    rows = [
        (
            x.label,
            x.measure + ("" if x.held_out else " (not held out)"),
            f"{x.old:.1%}",
            f"{x.new:.1%}",
        )
        for x in comparison.measures
    ]
    print_table(("lessons of", "windows that are", "old", "new"), rows, left=2)
    say()
