"""What ``train``, ``retrain`` and ``evaluate`` share: their options, and the files they write."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from export.fitting.settings import Settings, Window
from export.methods.registry import METHOD_NAMES
from fieldelm.options import FILE, PATH, bundle
from fieldelm.output import notice
from firmware_bridge.errors import UsageError

if TYPE_CHECKING:
    from export.scoring.evaluation import Evaluation


def _settings(
    method: str, options: Sequence[str], window: str | None, channels: str | None, **plain: Any
) -> Settings:
    names = tuple((channels or "").replace(",", " ").split())
    return Settings(method.lower(), _pairs(options), _window(window), channels=names, **plain)


data_argument = click.argument("data", nargs=-1, required=True, type=PATH)
report_option = click.option(
    "--report",
    type=FILE,
    metavar="FILE.html",
    help="Also write a page with the scores, sample signals and what to record next.",
)
training_options = bundle(
    "settings",
    _settings,
    click.option(
        "--method",
        default="auto",
        show_default=True,
        metavar="NAME",
        help=f"One of: {', '.join(METHOD_NAMES)}.",
    ),
    click.option(
        "--option",
        "options",
        multiple=True,
        metavar="KEY=VALUE",
        help="A setting of the method. May be repeated.",
    ),
    click.option(
        "--window",
        metavar="SECONDS|take",
        help="The length of an example; with 'take', each recording is one. "
        "[default: chosen from the data]",
    ),
    click.option(
        "--hop", type=float, metavar="SECONDS", help="The time between labels. [default: 0.25]"
    ),
    click.option(
        "--channels",
        metavar="NAMES",
        help="Use only these channels or sensors, as in ax,ay,az or ax,ay,az,thermal.",
    ),
    click.option(
        "--background",
        multiple=True,
        metavar="LABEL",
        help="A label that gives no events, such as idle. May be repeated.",
    ),
    click.option(
        "--fault",
        "faults",
        multiple=True,
        metavar="LABEL",
        help="A label that is recognised, and still alarms. May be repeated.",
    ),
    click.option(
        "--normal",
        multiple=True,
        metavar="LABEL",
        help="A label that is no fault, though it would be taken for one. May be repeated.",
    ),
    click.option("--seed", type=int, default=0, show_default=True, help="For the random features."),
)


def typed_settings() -> dict[str, str]:
    """The fields of Settings that were given on the command line, each with its option."""
    context = click.get_current_context()
    options = {str(x.name): x.opts[0] for x in context.command.params}
    fields = (name for name in options if name in Settings.__dataclass_fields__)
    source = context.get_parameter_source
    return {name: options[name] for name in fields if source(name) is ParameterSource.COMMANDLINE}


def save_report(path: Path, evaluation: "Evaluation", title: str, notes: Sequence[str]) -> None:
    """Write the page that --report asks for."""
    from export.report import write_report

    write_report(path, evaluation, title, notes)
    notice(f"Wrote the report to {path}")


def check_outputs(outputs: Sequence[Path | None], inputs: Sequence[Path | None]) -> None:
    """Refuse an output that cannot be written, or would replace data, before the work starts."""
    taken = {path.resolve() for path in inputs if path}
    for path in filter(None, outputs):
        if path.resolve() in taken:
            raise UsageError(f"{path} is named twice, and would be overwritten. Use another name.")
        is_among_data = path.exists() and not taken.isdisjoint(path.resolve().parents)
        if is_among_data and path.suffix.lower() not in (".felm", ".html"):
            raise UsageError(f"{path} is part of the data. Use a name ending in .felm or .html.")
        taken.add(path.resolve())
        if not path.parent.is_dir():
            raise UsageError(f"There is no folder {path.parent} for {path.name}. Create it first.")


def _pairs(options: Sequence[str]) -> dict[str, str]:
    for text in options:
        if "=" not in text:
            raise UsageError(f"--option takes KEY=VALUE, such as hidden=512, not {text!r}.")
    pairs = (text.split("=", 1) for text in options)
    return {key.strip().replace("-", "_"): value for key, value in pairs}


def _window(text: str | None) -> Window | None:
    if text is None:
        return None
    if text.strip().lower() == "take":
        return "take"
    try:
        return float(text.removesuffix("s"))
    except ValueError:
        raise UsageError(
            f"--window takes seconds, such as 2 or 0.5, or the word take, not {text!r}."
        ) from None
