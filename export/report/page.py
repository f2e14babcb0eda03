"""Fills the page's template. Jinja escapes every label and file name."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import jinja2

from edge.files import write_atomically
from export.fitting.corpus import Corpus
from export.report.findings import advice, suspects
from export.report.samples import class_samples
from export.report.timelines import alarm_rows, colour_of, event_rows, trade_off
from export.report.verdict import verdict
from export.scoring.answers import Answers
from export.scoring.evaluation import Evaluation, at_any_rate

MOST_GROUPS = 12
MOST_SUSPECTS = 10


class ClassRow(NamedTuple):
    """A line of the table of classes."""

    label: str
    recall: float | None
    precision: float | None
    windows: int
    groups: int


class GroupRow(NamedTuple):
    """A line of the table of groups."""

    accuracy: float
    name: str
    windows: int


def write_report(path: Path, evaluation: Evaluation, title: str, notes: Sequence[str]) -> None:
    """Write the page for an evaluation."""
    answers, stream = evaluation.answers, evaluation.stream
    groups = sorted(GroupRow(r.mean(), name, len(r)) for name, r in answers.groups.items())
    corpus = Corpus.of(answers.recordings, at_any_rate(evaluation.contract), answers.classes)
    page = _template().render(
        title=title,
        folder=_shared_folder([one.name for one in answers.recordings]),
        notes=notes,
        evaluation=evaluation,
        answers=answers,
        window=evaluation.contract.window,
        classes=_class_rows(answers),
        groups=groups[:MOST_GROUPS],
        most_rows=MOST_GROUPS,
        group_count=len(groups),
        verdict=verdict(evaluation),
        advice=advice(evaluation),
        suspects=suspects(answers)[:MOST_SUSPECTS],
        samples=class_samples(corpus),
        colours={x: colour_of(x, answers.classes) for x in answers.classes},
        trades=trade_off(evaluation) if stream else [],
        event_rows=event_rows(evaluation.plays, answers.classes),
        alarm_rows=alarm_rows(evaluation),
    )
    write_atomically(path, page.encode(errors="replace"))  # a file's name need not be Unicode


def _shared_folder(names: list[str]) -> str:
    """Left out of the page, which may be passed on to others."""
    parents = (f"{parent}{os.sep}" for parent in Path(names[0]).parents if parent.name)
    return next((folder for folder in parents if all(n.startswith(folder) for n in names)), "")


def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("export.report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["percent"] = lambda share: "-" if share is None else f"{share:.1%}"
    environment.filters["grouped"] = lambda number: f"{number:,.0f}"
    return environment.get_template("page.html")


def _class_rows(answers: Answers) -> list[ClassRow]:
    recall, precision = answers.recall, answers.precision
    windows, groups = answers.confusion.sum(axis=1), answers.groups_per_class
    return [
        ClassRow(label, recall.get(label), precision.get(label), windows[index], groups[index])
        for index, label in enumerate(answers.classes)
    ]
