"""The commands that train models, and score them."""

import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import click
from msgspec.structs import asdict

from edge.protocol.base import Target
from edge.protocol.lessons import Push
from edge.recordings.options import ReadOptions
from edge.tuning import AS_TRAINED
from export.fitting.settings import Settings
from fieldelm.commands.push import settling
from fieldelm.options import FILE, PATH, device_options
from fieldelm.output import counted, print_json, print_table, say, show_progress, warn
from fieldelm.reading_options import reading_options
from fieldelm.scores_output import print_comparison, print_evaluation, print_rules, print_window
from fieldelm.training_options import (
    check_outputs,
    data_argument,
    report_option,
    save_report,
    training_options,
    typed_settings,
)
from fieldelm.tuning_options import tuning_options
from firmware_bridge.errors import FieldelmError, ModelRefusedError, UsageError


@click.command("train")
@data_argument
@click.option("--out", required=True, type=FILE, metavar="M.felm", help="The model file to write.")
@training_options
@click.option("--no-score", is_flag=True, help="Skip the held-out score, which takes five fits.")
@report_option
@reading_options
def train(
    data: tuple[Path, ...],
    out: Path,
    settings: Settings,
    no_score: bool,
    report: Path | None,
    reading: ReadOptions,
) -> None:
    """Train a model on the recordings in DATA, which has a folder for each label.

    With one label, the model watches for anything else. Give a pulled lessons folder as
    DATA too, or alone: the lessons shape the model, and can still be undone.
    """
    if report and no_score:
        raise UsageError("The report shows the held-out score. Leave out --no-score.")
    if settings.method == "all":
        raise UsageError("Train one method. To compare them, run 'fieldelm evaluate --method all'.")
    check_outputs([out, report], data)
    from export.datasets import load_dataset

    with show_progress() as progress:
        dataset = load_dataset(data, reading, progress, settings.channels)
        from export.training.faults import with_earlier_models
        from export.training.trainer import train_model

        settings = with_earlier_models(settings, data, out)
        training = train_model(dataset, settings, progress, score=not no_score)
    training.model.save(out)
    notes = [*dataset.notes, *training.notes]
    warn(*notes)
    model, evaluation, size = training.model, training.evaluation, out.stat().st_size
    if report and evaluation:
        save_report(report, evaluation, out.name, notes)
    print_json(
        {
            "model": model.id,
            "classes": model.classes,
            "normal": model.manifest.anomaly.normal if model.manifest.anomaly else [],
            "method": model.manifest.method,
            "lessons": len(model.lessons),
            "file_bytes": size,
            "held_out": evaluation and evaluation.summary(),
        }
    )
    print_window(model.manifest.contract)
    print_rules(model.manifest, model.classes)
    if evaluation:
        print_evaluation(evaluation)
    classes = counted(len(model.classes), "class")
    lessons = f", {counted(len(model.lessons), 'lesson')}" if model.lessons else ""
    say(f"\nWrote {out}: model {model.id}, {classes}{lessons}, size {size / 1e6:.1f} MB")


@click.command("evaluate")
@data_argument
@click.option(
    "--model",
    type=FILE,
    metavar="M.felm",
    help="Score this model, with its lessons, and train nothing.",
)
@training_options
@tuning_options
@report_option
@reading_options
def evaluate(
    data: tuple[Path, ...],
    model: Path | None,
    settings: Settings,
    tuned: dict[str, Any],
    report: Path | None,
    reading: ReadOptions,
) -> None:
    """Score a model on DATA, or cross-validate train's options on its groups.

    The scored recordings are also replayed as a stream, to count misses and false events. For
    a model trained on one class, every other label is a fault that should raise an alarm.
    '--method all' compares the methods.
    """
    if model and (typed := list(typed_settings().values())):
        raise UsageError(f"A model brings its own settings. Leave out {typed[0]}, or --model.")
    if report and settings.method == "all":
        raise UsageError("A report is about one method. Name it with --method.")
    check_outputs([report], [*data, model])
    from edge.api.model import load
    from export.datasets import load_dataset

    given, tuning = load(model) if model else None, AS_TRAINED.updated(tuned)
    if given:
        reading = reading.for_model(given.manifest.contract)
    with show_progress() as progress:
        dataset = load_dataset(data, reading, progress, settings.channels or reading.keep)
        from export.training.comparison import compare_methods
        from export.training.faults import with_earlier_models
        from export.training.held_out import evaluate_model
        from export.training.trainer import evaluate_settings

        if settings.method == "all":
            rows, notes = compare_methods(dataset, settings, progress)
        elif given:
            found = evaluate_model(given, dataset, progress, replay=True, tuning=tuning)
            notes = list(found.notes)
        else:
            settings = with_earlier_models(settings, data)
            found, notes = evaluate_settings(
                dataset, settings, progress, replay=True, tuning=tuning
            )
    warn(*dataset.notes, *notes)
    if settings.method == "all":
        print_json({"methods": rows})
        print_comparison(rows)
        return
    if report:
        save_report(report, found, model.name if model else settings.method, dataset.notes + notes)
    print_json(found.summary())
    print_window(found.contract)
    print_evaluation(found)


@click.command("retrain")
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
def retrain_device(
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
