"""Pairs the streams that have been heard with sensors' names."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from edge.contract import ContractError, SensorSpec
from edge.inputs.naming import HeardStream, name_numbers
from firmware_bridge.layout import Layout
from firmware_bridge.sources.settings import SensorSetting
from firmware_bridge.text.columns import numbered_titles


@dataclass(frozen=True)
class Match:
    """The stream that a sensor gets."""

    heard: HeardStream
    layout: Layout | None = None  # None if it does not fit
    columns: list[int] | None = None  # the ones to keep, if not all
    problem: str | None = None  # why it does not fit
    is_printed: bool = False  # it takes every number of a line; see ``Samples.printed``


Matches = dict[str, Match]


def match(
    streams: Sequence[HeardStream],
    settings: Sequence[SensorSetting],
    specs: Sequence[SensorSpec],
    earlier: Mapping[str, Match],
) -> Matches:
    """Give each sensor a stream: the user's settings first, then the model's other inputs."""
    inputs = {spec.name: spec for spec in specs}
    matches: Matches = {}
    for setting in settings:
        if found := _match_setting(setting, inputs.get(setting.name), streams, matches):
            matches[setting.name] = found
    taken = [found.heard for found in matches.values()]
    free = [heard for heard in streams if heard not in taken]
    named = {setting.name for setting in settings}
    if settings or specs:
        return matches | _match_inputs([spec for spec in specs if spec.name not in named], free)
    return _name_all(free, earlier)


def _try(heard: HeardStream, setting: SensorSetting | None, spec: SensorSpec | None) -> Match:
    """A user's names, and a model that only numbers its channels, count every printed number."""
    setting = setting or SensorSetting("", heard.source)
    readings = [heard, heard.printed] if heard.printed else [heard]
    if setting.channels or (spec and spec.recorded_channels[:1] == numbered_titles(1)):
        readings.reverse()
    problems = []
    for reading in readings:
        try:
            layout, columns = name_numbers(reading, setting, spec)
            return Match(heard, layout, columns, is_printed=reading is not heard)
        except ContractError as error:
            problems.append(str(error))
        if not (spec or setting.channels or setting.frame):
            break
    return Match(heard, problem=problems[0])


def _match_setting(
    setting: SensorSetting,
    spec: SensorSpec | None,
    streams: Sequence[HeardStream],
    matches: Matches,
) -> Match | None:
    here = [heard for heard in streams if heard.source == setting.port]
    if own := next((heard for heard in here if heard.stream in ("", setting.name)), None):
        rival = next((name for name in matches if matches[name].heard == own), None)
        if rival and matches[rival].layout:
            problem = f"{setting.port} carries only {rival}. Give {setting.name} its own port."
            return Match(own, problem=problem)
        return _try(own, setting, spec)
    # The board calls its sensors something else, so go by what they send.
    wants_frames = bool(spec.layout.shape if spec else setting.frame or "therm" in setting.name)
    taken = [found.heard for found in matches.values()]
    alike = (heard for heard in here if heard.is_frames == wants_frames and heard not in taken)
    return next((_try(heard, setting, spec) for heard in alike), None)


def _match_inputs(specs: Sequence[SensorSpec], streams: Sequence[HeardStream]) -> Matches:
    tried = {spec.name: [_try(heard, None, spec) for heard in streams] for spec in specs}
    best = {name: _best(name, found) for name, found in tried.items()}
    claimed = [found.heard for fits in best.values() for found in fits]
    matches = {}
    for name, fits in best.items():
        if len(fits) == 1 and claimed.count(fits[0].heard) == 1:
            matches[name] = fits[0]
        elif fits:
            matches[name] = _ambiguous(name, fits)
        elif misfits := [found for found in tried[name] if found.heard not in claimed]:
            matches[name] = misfits[0]
    return matches


def _best(name: str, tried: list[Match]) -> list[Match]:
    """A stream of that name, or else one that names its channels, beats bare numbers."""
    fits = [found for found in tried if found.layout]
    same_name = [found for found in fits if found.heard.stream == name]
    return same_name or [found for found in fits if found.heard.layout] or fits


def _ambiguous(name: str, fits: list[Match]) -> Match:
    ports = " and ".join(found.heard.source for found in fits)
    cause = f"{ports} could each be {name}" if len(fits) > 1 else f"{ports} fits several inputs"
    return Match(fits[0].heard, problem=f"{cause}. Choose with --sensor {name}=PORT.")


def _name_all(streams: Sequence[HeardStream], earlier: Mapping[str, Match]) -> Matches:
    """With no model, a stream keeps the name that it was first given."""
    matches = {
        name: _try(found.heard, None, None)
        for name, found in earlier.items()
        if found.layout and found.heard in streams
    }
    named = [found.heard for found in matches.values()]
    for heard in streams:
        if heard not in named:
            found = _try(heard, None, None)
            stem = heard.stream or _usual_name(found)
            names = (stem, *(f"{stem}{number}" for number in range(2, len(streams) + 1)))
            matches[next(name for name in names if name not in matches)] = found
    return matches


def _usual_name(found: Match) -> str:
    if found.layout and found.layout.shape:
        return "thermal"
    return "accel" if found.layout and "ax" in found.layout.channels else "sensor"
