from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from edge.recordings.options import ReadOptions
from export.fitting.settings import Settings
from fieldelm.output import counted, json_option, notice, print_json, say, show_progress, warn
from fieldelm.reading_options import reading_options
from fieldelm.scores_output import print_evaluation, print_rules, print_window
from fieldelm.training_options import check_outputs, data_argument, report_option, training_options
from firmware_bridge.errors import UsageError

if TYPE_CHECKING:
    from export.training.trainer import Training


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
@report_option
@json_option
@reading_options
def command(
    data: tuple[Path, ...],
    out: Path,
    settings: Settings,
    no_score: bool,
    report: Path | None,
    as_json: bool,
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
    for note in notes:
        warn(note)
    if report and training.evaluation:
        from export.report import write_report

        write_report(report, training.evaluation, out.name, notes)
        notice(f"Wrote the report to {report}")
    if as_json:
        print_json(_summary(training, out))
    else:
        _print_training(training, out)


def _summary(training: "Training", out: Path) -> dict[str, Any]:
    model, scores = training.model, training.evaluation.summary() if training.evaluation else None
    return {
        "model": model.id,
        "classes": model.classes,
        "normal": list(model.manifest.anomaly.normal) if model.manifest.anomaly else [],
        "method": model.manifest.method,
        "lessons": len(model.lessons),
        "file_bytes": out.stat().st_size,
        "held_out": scores,
    }


def _print_training(training: "Training", out: Path) -> None:
    model = training.model
    print_window(model.manifest.contract)
    print_rules(model.manifest, model.classes)
    if training.evaluation:
        print_evaluation(training.evaluation)
    lessons = f", {counted(len(model.lessons), 'lesson')}" if model.lessons else ""
    say(
        f"\nWrote {out}: model {model.id}, {counted(len(model.classes), 'class')}{lessons}, "
        f"size {out.stat().st_size / 1e6:.1f} MB"
    )
