import tempfile
from dataclasses import replace
from pathlib import Path

import click
from msgspec.structs import asdict

from edge.protocol.base import Target
from edge.protocol.lessons import Push
from edge.recordings.options import ReadOptions
from export.fitting.settings import Settings
from fieldelm.commands.push import settling
from fieldelm.options import FILE, PATH, device_options
from fieldelm.output import print_json, print_table, say, show_progress, warn
from fieldelm.reading_options import reading_options
from fieldelm.training_options import check_outputs, training_options, typed_settings
from firmware_bridge.errors import FieldelmError, ModelRefusedError


@click.command()
@click.argument("data", nargs=-1, type=PATH)
@click.option(
    "--out",
    type=FILE,
    metavar="M.felm",
    help="Also write the new model here, even if it is not pushed.",
)
@training_options
@device_options
@reading_options
def command(
    data: tuple[Path, ...],
    out: Path | None,
    settings: Settings,
    target: Target,
    reading: ReadOptions,
) -> int:
    """Train on DATA and a device's lessons, and push the model if it is no worse.

    The old and the new model are compared on lessons that are held out of both. Options that
    you leave out are those of the device's model. One that had only lessons needs no DATA.
    """
    check_outputs([out], data)
    from edge.model.archive import name_and_date
    from export.datasets import load_dataset
    from export.remote.backup import as_recording, fetch_model
    from export.training.retraining import inherited, retrain, with_device_lessons

    with show_progress() as progress:
        progress("Pulling", 0, 1)
        old = fetch_model(target)
        if not old or not old.lessons:
            raise FieldelmError("The device has no lessons to learn from. Use train and push.")
        settings = replace(inherited(old), **{x: getattr(settings, x) for x in typed_settings()})
        dataset = load_dataset(data, reading, progress, settings.channels)
        labels = old.records.labels(old.lessons)
        own = [as_recording(x, labels[x.id]) for x in old.lessons if x.id in labels]
        dataset = with_device_lessons(dataset, own, old, data)
        training, comparison = retrain(old, dataset, settings, progress)
    warn(*dataset.notes, *training.notes)
    rows = []
    for x in comparison.measures:
        measure = x.measure if x.held_out else f"{x.measure} (not held out)"
        rows.append((x.label, measure, f"{x.old:.1%}", f"{x.new:.1%}"))
    print_table(("lessons of", "windows that are", "old", "new"), rows, left=2)
    new, worse = training.model, " ".join(comparison.worse)
    with tempfile.TemporaryDirectory() as folder:
        new.save(path := out or Path(folder, "retrained.felm"))
        if not worse:
            with settling(target, path):
                target.call(Push(path.read_bytes(), False, *name_and_date(path)))
    print_json({"old": old.id, "new": new.id, "pushed": not worse} | asdict(comparison))
    if worse:
        say(f"\nThe device keeps {old.id}, as the new model is worse. {worse}")
        return ModelRefusedError.exit_code
    say(f"\nModel {new.id} is no worse than {old.id}, and is now active.")
    return 0
