"""Results go to stdout; progress, notices and warnings go to stderr.

A command gives its result both as JSON and in words, and --json decides which is printed.
"""

import json
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import click
import msgspec

from edge.progress import Progress

json_option = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")

_to_json = json.JSONEncoder(default=msgspec.to_builtins).encode


def plain(text: str) -> str:
    """Text with control characters spelt out, so that a file name cannot drive the terminal."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", lambda match: repr(match[0])[1:-1], text)


def wants_json() -> bool:
    """Whether the command was given --json."""
    source = click.get_current_context().get_parameter_source("as_json")
    return source is click.core.ParameterSource.COMMANDLINE


def print_json(result: Any) -> None:
    """Print the result as one line of JSON, if that is wanted."""
    if wants_json():
        print(_to_json(result), flush=True)  # noqa: T201 (cheaper than click, for each window)


def say(text: str = "") -> None:
    """Print a line of the result, unless JSON is wanted."""
    if not wants_json():
        click.echo(plain(text))


def notice(text: str) -> None:
    """Print a line that is no part of the result."""
    click.echo(plain(text), err=True)


def warn(*texts: str) -> None:
    """Print each as a warning."""
    for text in texts:
        notice(f"Warning: {text}")


def counted(count: int, noun: str) -> str:
    """Give a number with its noun, as in "1 class" and "2 classes"."""
    plural = "es" if noun.endswith("s") else "s"
    return f"{count:,} {noun}{'' if count == 1 else plural}"


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]], left: int = 1) -> None:
    """Print a table whose first ``left`` columns are text and the rest numbers. None is a dash."""
    if wants_json():
        return
    from rich import box
    from rich.console import Console
    from rich.table import Table

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for index, title in enumerate(header):
        table.add_column(plain(title), justify="left" if index < left else "right", overflow="fold")
    for row in rows:
        table.add_row(*("-" if cell is None else plain(str(cell)) for cell in row))
    width = None if sys.stdout.isatty() else 10_000
    Console(markup=False, emoji=False, highlight=False, width=width).print(table)


@contextmanager
def show_progress() -> Iterator[Progress]:
    """A bar on a terminal; elsewhere, one line for each stage."""
    from rich import progress as bars
    from rich.console import Console

    console = Console(stderr=True)
    columns = bars.TextColumn("{task.description}", markup=False), bars.BarColumn()
    bar = bars.Progress(
        *columns,
        bars.TaskProgressColumn(),
        bars.TimeElapsedColumn(),
        console=console,
        transient=True,
        disable=not console.is_terminal,
    )
    task, stages = bar.add_task("Starting", total=None), set()

    def report(stage: str, done: int, total: int) -> None:
        bar.update(task, description=plain(stage), completed=done, total=total)
        if not console.is_terminal and stage not in stages:
            stages.add(stage)
            notice(f"{stage}...")

    with bar:
        yield report
