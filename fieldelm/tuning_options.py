"""The options that tune events and alarms, for every command that runs a model on a stream."""

from collections.abc import Sequence
from typing import Any

import click

from edge.tuning import ALL, AS_TRAINED, LIMITS, ByLabel
from fieldelm.options import bundle
from firmware_bridge.errors import UsageError


def _tuned(**options: Any) -> dict[str, ByLabel]:
    """The options that were given, for ``Tuning.updated``."""
    given = {name: value for name, value in options.items() if value not in (None, ())}
    tuned = {k: _by_label(k, x) if isinstance(x, tuple) else x for k, x in given.items()}
    AS_TRAINED.updated(tuned)  # refuses a value out of range before any work is done
    return tuned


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


tuning_options = bundle(
    "tuned",
    _tuned,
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
