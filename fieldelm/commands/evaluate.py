from pathlib import Path
from typing import Any

import click

from edge.recordings.options import ReadOptions
from edge.tuning import AS_TRAINED
from export.fitting.settings import Settings
from fieldelm.options import FILE
from fieldelm.output import print_json, show_progress, warn
from fieldelm.reading_options import reading_options
from fieldelm.scores_output import print_comparison, print_evaluation, print_window
from fieldelm.training_options import (
    check_outputs,
    data_argument,
    report_option,
    save_report,
    training_options,
    typed_settings,
)
from fieldelm.tuning_options import tuning_options
from firmware_bridge.errors import UsageError


@click.command()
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
def command(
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
