"""``fieldelm inspect``: prints the summary of a recording, a data set or a model."""

from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from edge.progress import silent
from edge.recordings.options import ReadOptions
from fieldelm.output import counted, print_json, print_table, say, show_progress, warn
from fieldelm.reading_options import reading_options
from firmware_bridge.layout import UNSPECIFIED
from firmware_bridge.units import format_rate

Summary = Mapping[str, Any]

_FIRST_VALUES = 6


@click.command("inspect")
@click.argument("path", type=click.Path(path_type=Path))
@reading_options
def command(path: Path, reading: ReadOptions) -> None:
    """Show what a recording, a data set or a model holds."""
    from edge.model.summary import is_model_file, summarise_model
    from edge.recordings.reading import find_recordings
    from edge.recordings.summary import summarise

    if is_model_file(path):
        summary = summarise_model(path)
    else:
        with show_progress() if path.is_dir() else nullcontext(silent) as progress:
            found = find_recordings(path, replace(reading, allow_untimed=True), progress)
        summary = summarise(found)
    print_json(summary)
    {"recording": _recording, "dataset": _data_set, "model": _model}[summary["type"]](summary)
    warn(*summary.get("notes", ()))


def _recording(summary: Summary) -> None:
    length = f" of {_duration(summary['seconds'])}" if summary["seconds"] else ""
    label = f"labelled {summary['label']!r}" if summary["label"] else "without a label"
    say(f"{'Lesson ' + summary['lesson'] if summary['lesson'] else 'A recording'}{length}, {label}")
    _sensors(summary["sensors"], "Samples")
    say()
    for sensor in summary["sensors"]:
        first = ["NaN" if value is None else f"{value:g}" for value in sensor["first"]]
        more = ", ..." if len(first) > _FIRST_VALUES else ""
        say(f"First sample of {sensor['name']}: {', '.join(first[:_FIRST_VALUES])}{more}")


def _data_set(summary: Summary) -> None:
    split = f" ({summary['training']:,} training, {summary['testing']:,} testing)"
    say(
        f"{counted(summary['recordings'], 'recording')}{split if summary['testing'] else ''}, "
        f"{counted(len(summary['classes']), 'class')}, {counted(summary['groups'], 'group')}"
        + (f", and {counted(summary['lessons'], 'lesson')}" if summary["lessons"] else "")
    )
    _sensors(summary["sensors"], "Samples")
    _labels(summary)
    for label in summary["test_only_labels"]:
        say(f"The label {label!r} is only in the test split, so it is not trained on or scored.")
    if summary["unlabelled"]:
        say(f"Training leaves out {counted(summary['unlabelled'], 'recording')} without a label.")
    if summary["problem"]:
        say(f"Training would refuse this. {summary['problem']}")


def _labels(summary: Summary) -> None:
    counts = ["recordings", *(key for key in ("testing", "lessons") if summary[key]), "groups"]
    rows = [
        [label, *(f"{row[key]:,}" for key in counts), _duration(row["seconds"])]
        for label, row in summary["labels"].items()
    ]
    if rows:
        say()
        print_table(["Label", *map(str.capitalize, counts), "Length"], rows)


def _model(summary: Summary) -> None:
    say(f"Model {summary['model']}, by the method {summary['method']}")
    say(f"Classes: {', '.join(summary['classes'])}")
    sliding = "{seconds:.4g} s, every {hop_s:.4g} s".format_map(summary["window"])
    kinds = {"take": f"a whole take; on a stream {sliding}", "still": "one frame"}
    say(f"Window: {kinds.get(summary['window']['kind'], sliding)}")
    say(
        f"Size: {summary['bytes'] / 1e6:.2f} MB, of which the graph is "
        f"{summary['graph_bytes'] / 1e6:.2f} MB; {counted(summary['hidden'], 'hidden unit')}"
    )
    _sensors(summary["sensors"], "Samples a window")
    if summary["lessons"]:
        say()
        rows = ([one["id"], one["label"], f"{one['seconds']:.1f}"] for one in summary["lessons"])
        print_table(["Lesson", "Label", "Seconds"], rows, left=2)
    if summary["training"]:
        say("\nTraining")
        _facts(summary["training"], "  ")


def _facts(facts: Summary, indent: str) -> None:
    """The manifest's free-form notes: texts, numbers, lists of lines, and maps of those."""
    for key, value in facts.items():
        name = f"{indent}{key.replace('_', ' ')}:"
        if value is None or value in ({}, []):
            continue
        if isinstance(value, dict) and len(indent) < 10:
            say(name)
            _facts(value, indent + "  ")
        elif isinstance(value, list) and isinstance(value[0], str | list):
            say("\n".join([name, *(f"{indent}  {_plainly(line)}" for line in value)]))
        else:
            say(f"{name} {_plainly(value)}")


def _plainly(value: object) -> str:
    if isinstance(value, list):
        return ", ".join(f"{item:.4g}" if isinstance(item, float) else str(item) for item in value)
    return f"{value:.4g}" if isinstance(value, float) else str(value)


def _sensors(sensors: Sequence[Summary], samples_title: str) -> None:
    rows = []
    for one in sensors:
        shape, unit, gyro_unit = one["shape"], one["unit"], one["gyro_unit"]
        channels = f"{shape[0]}x{shape[1]} pixels" if shape else ",".join(one["channel_names"])
        units = unit if gyro_unit == UNSPECIFIED else f"{unit}, {gyro_unit}"
        least = f" (at least {one['min_rate_hz']:.4g})" if one.get("min_rate_hz") else ""
        rate = format_rate(one["rate_hz"]) + least if one["rate_hz"] else "none"
        rows.append([one["name"], channels, units, rate, f"{one['samples']:,}"])
    say()
    print_table(["Sensor", "Channels", "Unit", "Rate", samples_title], rows, left=3)
    for one in (one for one in sensors if one.get("missing")):
        say(f"{one['name']} lacks {counted(one['missing'], 'value')} (empty or NaN).")


def _duration(seconds: float | None) -> str:
    if not seconds:
        return "-"
    return f"{seconds:.1f} s" if seconds < 600 else f"{seconds / 60:,.0f} min"
