"""The options that ``train``, ``retrain`` and ``evaluate`` share."""

import functools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

import click
from click.core import ParameterSource

from export.fitting.settings import Settings, Window
from export.methods.registry import METHOD_NAMES
from firmware_bridge.errors import UsageError

T = TypeVar("T")

# Each option, and its field of Settings
SETTING_NAMES = {
    **{
        name: name
        for name in ("method", "window", "hop", "channels", "seed", "background", "normal")
    },
    "option": "options",
    "fault": "faults",
}

data_argument = click.argument("data", nargs=-1, required=True, type=click.Path(path_type=Path))
report_option = click.option(
    "--report",
    type=click.Path(dir_okay=False, path_type=Path),
    metavar="FILE.html",
    help="Also write a page with the scores, sample signals and what to record next.",
)

_OPTIONS = (
    click.option(
        "--method",
        default="auto",
        show_default=True,
        metavar="NAME",
        help=f"One of: {', '.join(METHOD_NAMES)}.",
    ),
    click.option(
        "--option",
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


def training_options(command: Callable[..., T]) -> Callable[..., T]:
    """Add the options to a command, which gets them as ``settings: Settings``."""

    @functools.wraps(command)
    def with_settings(**given: Any) -> T:
        typed = {name: given.pop(name) for name in SETTING_NAMES}
        settings = Settings(
            method=typed["method"].lower(),
            options=_pairs(typed["option"]),
            window=_window(typed["window"]),
            hop=typed["hop"],
            channels=tuple((typed["channels"] or "").replace(",", " ").split()),
            seed=typed["seed"],
            background=typed["background"],
            faults=typed["fault"],
            normal=typed["normal"],
        )
        return command(settings=settings, **given)

    for option in reversed(_OPTIONS):
        option(with_settings)
    return with_settings


def typed_settings(settings: Settings) -> dict[str, Any]:
    """The settings that were given on the command line, by their fields."""
    source = click.get_current_context().get_parameter_source
    typed = (x for name, x in SETTING_NAMES.items() if source(name) is ParameterSource.COMMANDLINE)
    return {field: getattr(settings, field) for field in typed}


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
