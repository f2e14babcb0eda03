from pathlib import Path

import click

from edge.recordings.options import ReadOptions
from export.fitting.settings import Settings
from fieldelm.options import FILE
from fieldelm.output import counted, print_json, say, show_progress, warn
from fieldelm.reading_options import reading_options
from fieldelm.scores_output import print_evaluation, print_rules, print_window
from fieldelm.training_options import (
    check_outputs,
    data_argument,
    report_option,
    save_report,
    training_options,
)
from firmware_bridge.errors import UsageError


@click.command()
@data_argument
@click.option(
    "--out",
    required=True,
    type=FILE,
    metavar="M.felm",
    help="The model file to write.",
)
@training_options
@click.option("--no-score", is_flag=True, help="Skip the held-out score, which takes five fits.")
@report_option
@reading_options
def command(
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
