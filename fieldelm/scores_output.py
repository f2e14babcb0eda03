"""Prints what ``train`` and ``evaluate`` found."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from edge.contract import Contract
from edge.tuning import EventRule, EventRules
from fieldelm.output import counted, print_table, say

if TYPE_CHECKING:
    from export.scoring.answers import Answers
    from export.scoring.evaluation import Evaluation

WIDEST_HEADER = 60  # characters of class names; past it, the columns are numbered


def print_window(contract: Contract) -> None:
    window = contract.window
    cutting = {
        "fixed": f"{window.seconds:g} s, with a label every {window.hop_s:g} s",
        "take": f"a whole take; on a stream, {window.seconds:.3g} s every {window.hop_s:g} s",
        "still": "a single frame",
    }
    say(f"Window: {cutting[window.kind]}")


def print_evaluation(evaluation: "Evaluation") -> None:
    """The score that matters most comes first."""
    answers, stream, headline = evaluation.answers, evaluation.stream, evaluation.headline
    basis = f"from {evaluation.basis}" + " (optimistic)" * bool(evaluation.optimistic)
    if evaluation.anomaly and headline == "anomaly":
        _print_anomaly(evaluation.anomaly, basis)
        if answers.known.sum() == 1:
            return
        say()
    if stream and headline in ("events", "stream"):
        if headline == "events":
            say(f"Event score (F1): {stream['f1']:.3f} {basis}")
        _print_stream(stream)
        say()
    flag = " (optimistic)" if evaluation.optimistic else ""
    windows = counted(len(answers), "window")
    say(f"Accuracy: {answers.accuracy:.1%}{flag} of {windows} from {evaluation.basis}")
    say("\nConfusion matrix (a row for each true class, a column for each answer):")
    _print_confusion(answers)
    if stream and headline == "windows":
        say()
        _print_stream(stream)
    if evaluation.anomaly and headline != "anomaly":
        say()
        _print_anomaly(evaluation.anomaly, basis)


def print_rules(rules: EventRules) -> None:
    def described(rule: EventRule) -> str:
        return f"a score of {rule.threshold:g} for {counted(rule.least_windows, 'window')}"

    say(f"Events: {described(rules.default)}, averaged over {counted(rules.smoothing, 'window')}")
    for label, rule in rules.classes.items():
        say(f"  {label}: {described(rule)}")
    if rules.background:
        say(f"  Background, which gives none: {', '.join(rules.background)}")


def print_comparison(rows: Sequence[Mapping[str, Any]]) -> None:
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


def _print_confusion(answers: "Answers") -> None:
    names, titles, recall = answers.classes, answers.classes, answers.recall
    if sum(len(name) + 3 for name in names) > WIDEST_HEADER:
        titles = tuple(str(number) for number in range(1, len(names) + 1))
        names = tuple(f"{title} {name}" for title, name in zip(titles, names, strict=True))
    rows = (
        (name, *counts, f"{recall[label]:.1%}" if label in recall else "-")
        for name, label, counts in zip(names, answers.classes, answers.confusion, strict=True)
    )
    print_table(("", *titles, "recall"), rows)


def _print_stream(stream: Mapping[str, Any]) -> None:
    windows = counted(stream["windows"], "sliding window")
    say(f"As a stream: {stream['accuracy']:.1%} of {windows}, {stream['unknown']:.1%} unknown")
    joined = " (separate takes were played end to end)" if stream["joined"] else ""
    say(f"  Missed events: {stream['misses']:,} of {stream['recordings']:,}{joined}")
    hourly = stream["false_events_per_hour"]
    say(f"  False events: {stream['false_events']:,} ({hourly:,.1f} an hour)")
    if stream["delay_s"] is not None:
        say(f"  Median delay: {stream['delay_s']:.2f} s from the true start")


def _print_anomaly(anomaly: Mapping[str, Any], basis: str) -> None:
    say(f"Alarms, {basis}. Normal is {', '.join(anomaly['normal'])}.")
    if (hourly := anomaly["false_alarms_per_hour"]) is not None:
        spent = f"{anomaly['normal_seconds']:,.0f} s of normal running"
        say(f"  False alarms: {anomaly['false_alarms']:,} in {spent} ({hourly:,.1f} an hour)")
    if anomaly["faults"]:
        say(f"  Missed faults: {anomaly['misses']:,} of {anomaly['faults']:,}")
    if anomaly["delay_s"] is not None:
        say(f"  Median delay: {anomaly['delay_s']:.2f} s from the start of a fault")
    if anomaly["auc"] is not None:
        say(f"  AUC: {anomaly['auc']:.3f} (1 if every faulty window scores above every normal one)")
    if anomaly["unscored_windows"]:
        say(f"  Windows with a sensor fault, and so no score: {anomaly['unscored_windows']:,}")
    rows = (
        (label, f"{x['windows']:,}", f"{x['median']:,.2f}", f"{x['over_limit']:.1%}")
        for label, x in anomaly["by_label"].items()
    )
    say()
    print_table(("label", "windows", "median score", "over the limit"), rows)
