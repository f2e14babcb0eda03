"""Whether recordings are alike enough for one model, and what may flatter its score."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np

from edge.recordings.recording import Recording
from firmware_bridge.layout import GYRO_CHANNELS, UNSPECIFIED
from firmware_bridge.text.clocks import rises
from firmware_bridge.units import format_rate

_RATES_APART = 1.1
_FEWEST_RISING = 20  # samples
_GYRO = set(GYRO_CHANNELS)
_CONVERT = "Convert the files to one unit, or record them again."

Trait = Callable[[Recording], str]


def disagreement(recordings: Sequence[Recording], channels: Sequence[str] = ()) -> str | None:
    """The first difference and its fix. If ``channels`` are named, only those must agree."""
    for what, trait, fix in _traits(recordings, channels) if recordings else ():
        kinds = defaultdict(list)
        for recording in recordings:
            kinds[trait(recording)].append(recording.name)
        if len(kinds) > 1:
            ranked = sorted(kinds.items(), key=lambda kind: -len(kind[1]))
            cases = "; ".join(_case(kind, names) for kind, names in ranked[:4])
            if UNSPECIFIED in kinds:
                fix = "Give --unit for the files that name none."
            return f"The recordings have mixed {what}: {cases}. {fix}"
    return None


def doubts(recordings: Sequence[Recording], channels: Sequence[str] = ()) -> list[str]:
    """Warnings of what would mislead training, or make its score too good."""
    labels, groups = {x.label or "" for x in recordings}, {x.group or "" for x in recordings}
    found = [*_lookalikes("labels", labels, "classes"), *_lookalikes("groups", groups, "groups")]
    for sensor in dict.fromkeys(name for one in recordings for name in one.signals):
        timed = [one for one in recordings if sensor in one.signals.keys() - one.untimed]
        found += [*_rates_by_class(sensor, timed), *_counting_channels(sensor, timed, channels)]
    return found


def _lookalikes(what: str, names: set[str], counted_as: str) -> Iterator[str]:
    spellings = defaultdict(list)
    for name in sorted(names):
        folded = unicodedata.normalize("NFKC", name).casefold()
        spellings[re.sub(r"[\s_]|(?<=\w)-(?=\D)|\.$", "", folded)].append(name)
    for alike in spellings.values():
        if len(alike) > 1 and not (what == "groups" and "/" in alike[0]):  # paths of files
            yield (
                f"The {what} {' and '.join(map(repr, alike))} differ only in letter case or "
                f"punctuation, and count as different {counted_as}. If they are one, spell "
                "them alike."
            )


def _rates_by_class(sensor: str, recordings: Sequence[Recording]) -> Iterator[str]:
    rates = defaultdict(list)
    for one in recordings:
        if one.label and (rate_hz := one.signals[sensor].rate_hz):
            rates[one.label].append(rate_hz)
    usual = sorted((float(np.median(own)), label) for label, own in rates.items())
    if usual and usual[-1][0] > _RATES_APART * usual[0][0]:
        slow, fast = (f"{label!r} at {format_rate(hz)}" for hz, label in (usual[0], usual[-1]))
        yield (
            f"The rate of {sensor} differs by class: {slow}, and {fast}. The rate can give the "
            "class away, and flatter the score. Record every class at one rate."
        )


def _counting_channels(
    sensor: str, recordings: Sequence[Recording], wanted: Sequence[str]
) -> Iterator[str]:
    signals = [x.signals[sensor] for x in recordings if len(x.signals[sensor]) >= _FEWEST_RISING]
    signals = [signal for signal in signals if signal.layout == signals[0].layout]
    channels = signals[0].layout.channels if signals and not signals[0].layout.shape else ()
    for column, name in enumerate(channels):
        rising = (rises(signal.values[:10_000, column]) for signal in signals)
        if (not wanted or {name, sensor} & set(wanted)) and all(rising):
            others = ",".join(other for other in channels if other != name)
            yield (
                f"The channel {name} of {sensor} only counts up, like a clock. It can give the "
                "class away, and flatter the score."
                + f" Leave it out with --channels {others}."
                * bool(others)
            )


def _case(kind: str, names: list[str]) -> str:
    more = f" and {len(names) - 1:,} more" if len(names) > 1 else ""
    return f"{kind} in {names[0]}{more}"


def _traits(
    recordings: Sequence[Recording], wanted: Sequence[str]
) -> Iterator[tuple[str, Trait, str]]:
    """In an order in which each may take the earlier ones for granted."""
    yield (
        "sensors and channels",
        lambda recording: " + ".join(sorted(recording.signals)),
        "Every take needs the same sensors: add the missing files, or move the odd ones out.",
    )
    for sensor, signal in recordings[0].signals.items():
        fix = "Move the odd files out."
        layouts = {one.signals[sensor].layout.channels for one in recordings}
        shared = [name for name in signal.layout.channels if all(name in x for x in layouts)]
        if shared and not signal.layout.shape:
            fix = f"Move the odd files out, or use what all have: --channels {','.join(shared)}."
        yield f"channels for {sensor}", partial(_channels, sensor, wanted), fix
        used = set(signal.layout.channels)
        used = (used & set(wanted)) or used
        if used - _GYRO:
            yield f"units for {sensor}", partial(_unit, sensor, "unit"), _CONVERT
        if used & _GYRO:
            yield f"gyroscope units for {sensor}", partial(_unit, sensor, "gyro_unit"), _CONVERT


def _channels(sensor: str, wanted: Sequence[str], recording: Recording) -> str:
    layout = recording.signals[sensor].layout
    if layout.shape:
        return f"{layout.shape[0]}x{layout.shape[1]} frames"
    used = [name for name in layout.channels if name in wanted] or layout.channels
    return ",".join(sorted(used))


def _unit(sensor: str, field: str, recording: Recording) -> str:
    return str(getattr(recording.signals[sensor].layout, field))
