"""When events start: the rules that training stores in a model, and what a user may change."""

from collections.abc import Iterable, Mapping
from numbers import Real
from typing import Annotated

from msgspec import Meta, Struct, field

from firmware_bridge.errors import UsageError

ALL = "*"  # stands for every label that is not named
MOST_SENSITIVE = 100.0
LONGEST_COOLDOWN_S = 7 * 86_400.0

ByLabel = float | dict[str, float]


class EventRule(Struct, frozen=True):
    """An event starts once its class's mean score has held the threshold for so long."""

    threshold: Annotated[float, Meta(ge=0, le=1)]
    least_windows: Annotated[int, Meta(ge=1, le=10_000)]
    patience: Annotated[int, Meta(ge=0, le=10_000)] | None = None  # in place of the shared one


class EventRules(Struct, frozen=True, kw_only=True):
    """What training chose."""

    background: tuple[str, ...] = ()  # the classes that give no events
    smoothing: Annotated[int, Meta(ge=1, le=1000)]  # the scores of this many windows are averaged
    patience: Annotated[
        int, Meta(ge=0, le=10_000)
    ]  # an event outlasts this many windows without it
    default: EventRule  # for a class with no rule of its own, such as a taught one
    classes: dict[str, EventRule] = field(default_factory=dict)


class Tuning(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """What a user changes without retraining. A table gives a value for each label."""

    sensitivity: ByLabel = 1.0  # above 1, fewer misses and more false events; 0 gives no events
    cooldown: ByLabel = 0.0  # seconds after an event's end in which its label starts no other
    alarm_sensitivity: float = 1.0  # multiplies the anomaly score

    def __post_init__(self) -> None:
        for value in _table(self.sensitivity).values():
            _check("The sensitivity", value, 0, MOST_SENSITIVE)
        for value in _table(self.cooldown).values():
            _check("The cooldown, in seconds,", value, 0, LONGEST_COOLDOWN_S)
        _check(
            "The alarm's sensitivity", self.alarm_sensitivity, 1 / MOST_SENSITIVE, MOST_SENSITIVE
        )

    def sensitivity_of(self, label: str) -> float:
        table = _table(self.sensitivity)
        return table.get(label, table.get(ALL, 1.0))

    def cooldown_of(self, label: str) -> float:
        table = _table(self.cooldown)
        return table.get(label, table.get(ALL, 0.0))

    def updated(self, given: Mapping[str, ByLabel]) -> "Tuning":
        """These settings, with the given ones in their place. Other labels keep their values."""
        alarm = _table(given.get("alarm_sensitivity", self.alarm_sensitivity))[ALL]
        return Tuning(
            _merged(self.sensitivity, given.get("sensitivity", {})),
            _merged(self.cooldown, given.get("cooldown", {})),
            alarm,
        )

    def mismatch(self, classes: Iterable[str]) -> str | None:
        """A message if a label is named that is none of these classes."""
        classes = list(classes)
        strange = (_table(self.sensitivity) | _table(self.cooldown)).keys() - {ALL, *classes}
        if not strange:
            return None
        return (
            f"A sensitivity or cooldown is set for {min(strange)!r}, and the model has no such "
            f"class. Its classes are {', '.join(classes)}."
        )

    def check(self, classes: Iterable[str]) -> None:
        """Raise UsageError if a label is named that is none of these classes."""
        if message := self.mismatch(classes):
            raise UsageError(message)


def _table(value: ByLabel) -> dict[str, float]:
    return dict(value) if isinstance(value, Mapping) else {ALL: value}


def _merged(old: ByLabel, new: ByLabel) -> ByLabel:
    table = _table(old) | _table(new)
    return table[ALL] if table.keys() == {ALL} else table


def _check(what: str, value: object, least: float, most: float) -> None:
    if not (isinstance(value, Real) and least <= float(value) <= most):
        raise UsageError(f"{what} cannot be {value!r}. Give a number from {least:g} to {most:g}.")


AS_TRAINED = Tuning()
