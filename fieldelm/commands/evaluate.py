from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from edge.progress import Progress
from edge.recordings.options import ReadOptions
from edge.tuning import AS_TRAINED, Tuning
from export.fitting.settings import Settings
from fieldelm.output import json_option, notice, print_json, show_progress, warn
from fieldelm.reading_options import reading_options
from fieldelm.scores_output import print_comparison, print_evaluation, print_window
from fieldelm.training_options import (
    SETTING_NAMES,
    check_outputs,
    data_argument,
    report_option,
    training_options,
    typed_settings,
)
from fieldelm.tuning_options import tuning_options
from firmware_bridge.errors import UsageError

if TYPE_CHECKING:
    from export.scoring.evaluation import Evaluation

Data = tuple[Path, ...]


@click.command()
@data_argument
@click.option(
    "--model",
    type=click.Path(dir_okay=False, path_type=Path),
    metavar="M.felm",
    help="Score this model, with its lessons, and train nothing.",
)
@training_options
@tuning_options
@report_option
@json_option
@reading_options
def command(
    data: Data,
    model: Path | None,
    settings: Settings,
    tuned: dict[str, Any],
    report: Path | None,
    as_json: bool,
    reading: ReadOptions,
) -> None:
    """Score a model on DATA, or cross-validate train's options on its groups.

    The scored recordings are also replayed as a stream, to count misses and false events. For
    a model trained on one class, every other label is a fault that should raise an alarm.
    '--method all' compares the methods.
    """
    _check_usage(model, settings, report)
    check_outputs([report], [*data, model])
    if settings.method == "all":
        _compare(data, settings, reading, as_json)
        return
    tuning = AS_TRAINED.updated(tuned)
    with show_progress() as progress:
        if model:
            evaluation, notes = _score_model(data, model, reading, tuning, progress)
        else:
            evaluation, notes = _score_settings(data, settings, reading, tuning, progress)
    for note in notes:
        warn(note)
    if report:
        from export.report import write_report

        write_report(report, evaluation, model.name if model else settings.method, notes)
        notice(f"Wrote the report to {report}")
    if as_json:
        print_json(evaluation.summary())
    else:
        print_window(evaluation.contract)
        print_evaluation(evaluation)


def _check_usage(model: Path | None, settings: Settings, report: Path | None) -> None:
    typed = typed_settings(settings)
    for name, field in SETTING_NAMES.items():
        if model and field in typed:
            raise UsageError(f"A model brings its own settings. Leave out --{name}, or --model.")
    if report and settings.method == "all":
        raise UsageError("A report is about one method. Name it with --method.")


def _score_model(
    data: Data, path: Path, reading: ReadOptions, tuning: Tuning, progress: Progress
) -> tuple["Evaluation", list[str]]:
    from edge.api.model import load
    from export.datasets import load_dataset
    from export.training.held_out import evaluate_model

    model = load(path)
    reading = reading.for_model(model.manifest.contract)
    dataset = load_dataset(data, reading, progress, reading.keep)
    evaluation = evaluate_model(model, dataset, progress, replay=True, tuning=tuning)
    return evaluation, [*dataset.notes, *evaluation.notes]


def _score_settings(
    data: Data, settings: Settings, reading: ReadOptions, tuning: Tuning, progress: Progress
) -> tuple["Evaluation", list[str]]:
    from export.datasets import load_dataset

    dataset = load_dataset(data, reading, progress, settings.channels)
    from export.training.faults import with_earlier_models
    from export.training.trainer import evaluate_settings

    settings = with_earlier_models(settings, data)
    evaluation, notes = evaluate_settings(dataset, settings, progress, replay=True, tuning=tuning)
    return evaluation, [*dataset.notes, *notes]


def _compare(data: Data, settings: Settings, reading: ReadOptions, as_json: bool) -> None:
    from export.datasets import load_dataset
    from export.training.comparison import compare_methods

    with show_progress() as progress:
        dataset = load_dataset(data, reading, progress, settings.channels)
        rows, notes = compare_methods(dataset, settings, progress)
    for note in (*dataset.notes, *notes):
        warn(note)
    if as_json:
        print_json({"methods": rows})
    else:
        print_comparison(rows)
