"""Prints what ``train`` and ``evaluate`` found."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from edge.contract import Contract
from edge.model.manifest import Manifest
from fieldelm.output import counted, print_table, say

if TYPE_CHECKING:
    from export.scoring.alarms import AlarmScores
    from export.scoring.evaluation import Evaluation
    from export.scoring.replay import StreamScores

WIDEST_HEADER = 60  # characters of class names; past it, the columns are numbered


def print_window(contract: Contract) -> None:
    """Say how the signals are cut."""
    window = contract.window
    cutting = {
        "fixed": f"{window.seconds:g} s, with a label every {window.hop_s:g} s",
        "take": f"a whole take; on a stream, {window.seconds:.3g} s every {window.hop_s:g} s",
        "still": "a single frame",
    }
    say(f"Window: {cutting[window.kind]}")


def print_evaluation(evaluation: "Evaluation") -> None:
    """Print each kind of score, starting with the one that matters most."""
    stream, anomaly, headline = evaluation.stream, evaluation.anomaly, evaluation.headline
    basis = evaluation.basis + (" (optimistic)" if evaluation.optimistic else "")
    parts = {}
    if evaluation.answers.known.sum() > 1:
        parts["windows"] = partial(_print_windows, evaluation)
    if stream:
        parts["events" if headline == "events" else "stream"] = partial(
            _print_stream, stream, basis if headline == "events" else None
        )
    if anomaly:
        parts["anomaly"] = partial(_print_anomaly, anomaly, basis)
    for at, name in enumerate(sorted(parts, key=lambda name: name != headline)):
        if at:
            say()
        parts[name]()


def print_rules(manifest: Manifest, classes: Sequence[str]) -> None:
    """Say which classes alarm, and which give no events."""
    if manifest.anomaly:
        faults = [label for label in classes if not manifest.anomaly.includes(label)]
        normal = [label for label in classes if label not in faults]
        if faults:
            say(f"Normal: {', '.join(normal)}. Faults, which alarm: {', '.join(faults)}.")
        elif len(normal) > 1:
            say(f"Normal: {', '.join(normal)}. For a class that should alarm, give --fault.")
        else:
            say(f"Normal: {', '.join(normal)}. Anything else alarms.")
    if manifest.events and manifest.events.background:
        say(f"Background, which gives no events: {', '.join(manifest.events.background)}.")


def print_comparison(rows: Sequence[Mapping[str, Any]]) -> None:
    """Print a row for each method, the most accurate first."""
    measured = sorted((r for r in rows if "skipped" not in r), key=lambda row: -row["accuracy"])
    header = ("method", "accuracy", "training", "latency", "file", "device memory")
    print_table(header, map(_comparison_row, measured))
    for row in rows:
        if "skipped" in row:
            say(f"\nSkipped {row['method']}: {row['skipped']}")


def _comparison_row(row: Mapping[str, Any]) -> tuple[str, ...]:
    return (
        row["method"],
        f"{row['accuracy']:.1%}",
        f"{row['training_s']:.1f} s",
        f"{row['latency_ms']:.2f} ms",
        f"{row['file_bytes'] / 1e6:.1f} MB",
        f"{row['device_mb']} MB",
    )


def _print_windows(evaluation: "Evaluation") -> None:
    answers, flag = evaluation.answers, " (optimistic)" if evaluation.optimistic else ""
    windows = counted(len(answers), "window")
    say(f"Accuracy: {answers.accuracy:.1%}{flag} of {windows} from {evaluation.basis}")
    if absent := [label for label in answers.classes if label not in answers.recall]:
        say(f"  That says nothing of {', '.join(absent)}, which the data lacks.")
    say("\nConfusion matrix (a row for each true class, a column for each answer):")
    names, titles, recall = answers.classes, answers.classes, answers.recall
    if sum(len(name) + 3 for name in names) > WIDEST_HEADER:
        titles = tuple(str(number) for number in range(1, len(names) + 1))
        names = tuple(f"{title} {name}" for title, name in zip(titles, names, strict=True))
    rows = (
        (name, *counts, f"{recall[label]:.1%}" if label in recall else "-")
        for name, label, counts in zip(names, answers.classes, answers.confusion, strict=True)
    )
    print_table(("", *titles, "recall"), rows)


def _print_stream(stream: "StreamScores", basis: str | None) -> None:
    if basis:
        say(f"Event score (F1): {stream.f1:.3f} from {basis}")
    windows = counted(stream.windows, "sliding window")
    say(f"As a stream: {stream.accuracy:.1%} of {windows}, {stream.unknown:.1%} unknown")
    joined = " (separate takes were played end to end)" if stream.joined else ""
    say(f"  Missed events: {stream.misses:,} of {stream.recordings:,}{joined}")
    say(f"  False events: {stream.false_events:,} ({stream.false_events_per_hour:,.1f} an hour)")
    if stream.background_in_events is not None:
        say(f"  Background time inside events: {stream.background_in_events:.1%}")
    if stream.delay_s is not None:
        say(f"  Median delay: {stream.delay_s:.2f} s from the true start")


def _print_anomaly(anomaly: "AlarmScores", basis: str) -> None:
    say(f"Alarms, from {basis}. Normal is {', '.join(anomaly.normal)}.")
    if anomaly.normal_in_alarm is not None:
        group, worst = next(iter(anomaly.normal_by_group.items()))
        is_telling = worst.in_alarm and len(anomaly.normal_by_group) > 1
        most = f" ({worst.in_alarm:.1%} in {group})" if is_telling else ""
        say(f"  Healthy time in alarm: {anomaly.normal_in_alarm:.1%}{most}")
        say(f"  False alarms: {anomaly.false_alarms:,} in {anomaly.normal_seconds:,.0f} s")
    if anomaly.faults:
        say(f"  Missed faults: {anomaly.misses:,} of {anomaly.faults:,}")
    if anomaly.delay_s is not None:
        say(f"  Median delay: {anomaly.delay_s:.2f} s from the start of a fault")
    if anomaly.auc is not None:
        say(f"  AUC: {anomaly.auc:.3f} (1 if every faulty window scores above every normal one)")
    if anomaly.unscored_windows:
        say(f"  Windows with a sensor fault, and so no score: {anomaly.unscored_windows:,}")
    rows = (
        (label, f"{x.windows:,}", f"{x.median:,.2f}", f"{x.over_limit:.1%}", f"{x.in_alarm:.1%}")
        for label, x in anomaly.by_label.items()
    )
    say()
    print_table(("label", "windows", "median score", "over the limit", "in alarm"), rows)
