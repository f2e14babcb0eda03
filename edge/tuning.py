"""When events start: the rules that training stores in a model, and what a user may change."""

import math
from collections.abc import Iterable, Mapping
from numbers import Real
from typing import Annotated, Any

from msgspec import Meta, Struct, field, structs

from firmware_bridge.errors import UsageError

ALL = "*"  # stands for every label that is not named
MOST_SENSITIVE = 100.0
LONGEST_COOLDOWN_S = 7 * 86_400.0

LIMITS = {"velocity": ("mm/s", 0.001, 10_000.0), "temperature": ("degC", -273.0, 3000.0)}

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
    # Limits that hold whatever was learned, in mm/s and in degC
    velocity_warning: float | None = None
    velocity_danger: float | None = None
    temperature_warning: float | None = None
    temperature_danger: float | None = None

    def __post_init__(self) -> None:
        for value in _table(self.sensitivity).values():
            _check("The sensitivity", value, 0, MOST_SENSITIVE)
        for value in _table(self.cooldown).values():
            _check("The cooldown, in seconds,", value, 0, LONGEST_COOLDOWN_S)
        _check(
            "The alarm's sensitivity", self.alarm_sensitivity, 1 / MOST_SENSITIVE, MOST_SENSITIVE
        )
        for name, (unit, least, most) in LIMITS.items():
            warning, danger = self._limit(name)
            for limit in {warning, danger} - {None}:
                _check(f"A {name} limit, in {unit},", limit, least, most)
            if warning is not None and danger is not None and warning > danger:
                raise UsageError(
                    f"The {name}'s warning limit ({warning:g}) is above its danger limit "
                    f"({danger:g}). Swap them."
                )

    @property
    def limits(self) -> dict[str, tuple[float, float]]:
        """The warning and the danger limit of each quantity that has either."""
        limits = {}
        for name in LIMITS:
            warning, danger = (math.inf if x is None else x for x in self._limit(name))
            if min(warning, danger) < math.inf:
                limits[name] = min(warning, danger), danger
        return limits

    def _limit(self, name: str) -> tuple[float | None, float | None]:
        return getattr(self, f"{name}_warning"), getattr(self, f"{name}_danger")

    def sensitivity_of(self, label: str) -> float:
        """Give the sensitivity of one label's events."""
        table = _table(self.sensitivity)
        return table.get(label, table.get(ALL, 1.0))

    def cooldown_of(self, label: str) -> float:
        """Give the seconds for which one label's events cool down."""
        table = _table(self.cooldown)
        return table.get(label, table.get(ALL, 0.0))

    def updated(self, given: Mapping[str, ByLabel]) -> "Tuning":
        """These settings, with the given ones in their place. Other labels keep their values."""
        settings: dict[str, Any] = structs.asdict(self) | dict(given)
        for name in ("sensitivity", "cooldown"):
            settings[name] = _merged(getattr(self, name), given.get(name, {}))
        return Tuning(**settings)

    def renamed(self, names: Mapping[str, str]) -> "Tuning":
        """These settings, with each label under its new name, unless that has a value already."""
        settings = {}
        for key in ("sensitivity", "cooldown"):
            table = _table(getattr(self, key))
            if moved := {names[x]: table.pop(x) for x in list(table) if x in names}:
                settings[key] = moved | table
        return structs.replace(self, **settings)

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
