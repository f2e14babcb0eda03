"""Fills the page's template. Jinja escapes every label and file name."""

import os
from collections.abc import Sequence
from pathlib import Path

import jinja2

from edge.files import write_atomically
from export.fitting.corpus import Corpus
from export.report.findings import advice, suspects
from export.report.samples import class_samples
from export.report.timelines import alarm_rows, colour_of, event_rows, trade_off
from export.report.verdict import verdict
from export.scoring.evaluation import Evaluation, at_any_rate

MOST_GROUPS = 12
MOST_SUSPECTS = 10


def write_report(path: Path, evaluation: Evaluation, title: str, notes: Sequence[str]) -> None:
    """Write the page for an evaluation."""
    answers, stream = evaluation.answers, evaluation.stream
    corpus = Corpus.of(answers.recordings, at_any_rate(evaluation.contract), answers.classes)
    page = _template().render(
        title=title,
        folder=_shared_folder([one.name for one in answers.recordings]),
        notes=notes,
        evaluation=evaluation,
        answers=answers,
        window=evaluation.contract.window,
        groups=sorted((right.mean(), name, len(right)) for name, right in answers.groups.items()),
        most_rows=MOST_GROUPS,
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
