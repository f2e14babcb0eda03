"""Pairs the streams that have been heard with sensors' names."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, count

from edge.contract import ContractError, SensorSpec
from edge.inputs.naming import HeardStream, name_numbers
from firmware_bridge.layout import TEMPERATURE, Layout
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
    if not (settings or specs):
        return _name_all(streams, earlier)
    named = {setting.name for setting in settings}
    unnamed = [spec for spec in specs if spec.name not in named]
    matches |= _match_inputs(unnamed, _untaken(streams, matches))
    # A thermometer has its own limits, so it is watched though the model does not read it.
    thermometers = [heard for heard in _untaken(streams, matches) if heard.is_thermometer]
    return _name_all(thermometers, earlier, reserved={*named, *inputs}) | matches


def _untaken(streams: Sequence[HeardStream], matches: Matches) -> list[HeardStream]:
    taken = [found.heard for found in matches.values()]
    return [heard for heard in streams if heard not in taken]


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
    wants_thermometer = spec.layout.is_thermometer if spec else "temp" in setting.name
    for heard in _untaken(here, matches):
        if (heard.is_frames, heard.is_thermometer) == (wants_frames, wants_thermometer):
            return _try(heard, setting, spec)
    return None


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
        else:
            misfits = (x for x in tried[name] if not (x.heard in claimed or x.heard.is_thermometer))
            if misfit := next(misfits, None):
                matches[name] = misfit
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


def _name_all(
    streams: Sequence[HeardStream], earlier: Mapping[str, Match], reserved: Collection[str] = ()
) -> Matches:
    """A stream that no model or user names keeps the name that it was first given."""
    matches = {
        name: _try(found.heard, None, None)
        for name, found in earlier.items()
        if found.layout and found.heard in streams and name not in reserved
    }
    for heard in _untaken(streams, matches):
        found = _try(heard, None, None)
        stem = heard.stream or _usual_name(found)
        names = chain([stem], (f"{stem}{number}" for number in count(2)))
        matches[next(x for x in names if x not in matches and x not in reserved)] = found
    return matches


def _usual_name(found: Match) -> str:
    if found.layout and found.layout.shape:
        return "thermal"
    if found.heard.is_thermometer:
        return TEMPERATURE
    return "accel" if found.layout and "ax" in found.layout.channels else "sensor"
