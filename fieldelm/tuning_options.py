"""The options that tune events and alarms, for every command that runs a model on a stream."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import click

from edge.tuning import ALL, AS_TRAINED, LIMITS, ByLabel
from firmware_bridge.errors import UsageError

T = TypeVar("T")

_OPTIONS = (
    click.option(
        "--sensitivity",
        multiple=True,
        metavar="[LABEL=]X",
        help="Above 1, fewer events are missed and more are false; 0 gives none. "
        "May be repeated. [default: 1]",
    ),
    click.option(
        "--cooldown",
        multiple=True,
        metavar="[LABEL=]SECONDS",
        help="After an event ends, its label starts no other for so long. May be repeated.",
    ),
    click.option(
        "--alarm-sensitivity",
        type=float,
        metavar="X",
        help="Multiplies the anomaly score: above 1, alarms come sooner. [default: 1]",
    ),
    *(
        click.option(
            f"--{name}-{level}",
            type=float,
            metavar=unit.upper(),
            help=f"A {name} above this is a {level}, whatever was learned.",
        )
        for name, (unit, _, _) in LIMITS.items()
        for level in ("warning", "danger")
    ),
)


def tuning_options(command: Callable[..., T]) -> Callable[..., T]:
    """Add the options to a command, which gets those that were given as ``tuned``.

    ``AS_TRAINED.updated(tuned)``, or a configuration's ``tuning.updated(tuned)``, is the Tuning.
    """

    @functools.wraps(command)
    def with_tuning(**given: Any) -> T:
        tuned: dict[str, ByLabel] = {}
        for name in ("sensitivity", "cooldown"):
            if texts := given.pop(name):
                tuned[name] = _by_label(name, texts)
        for name in AS_TRAINED.__struct_fields__:
            if (number := given.pop(name, None)) is not None:
                tuned[name] = number
        AS_TRAINED.updated(tuned)  # refuses a value out of range before any work is done
        return command(tuned=tuned, **given)

    for option in reversed(_OPTIONS):
        option(with_tuning)
    return with_tuning


def _by_label(option: str, texts: Sequence[str]) -> dict[str, float]:
    table = {}
    for text in texts:
        label, _, number = text.rpartition("=")
        try:
            table[label.strip() or ALL] = float(number.removesuffix("s"))
        except ValueError:
            raise UsageError(
                f"--{option} takes a number, or a label and a number as in fall=2, not {text!r}."
            ) from None
    return table
