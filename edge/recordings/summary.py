"""What recordings hold, whether they suit one model, and what may flatter its score."""

import math
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from statistics import median
from typing import Any

import numpy as np

from edge.recordings.reading import Found
from edge.recordings.recording import Recording
from firmware_bridge.layout import UNSPECIFIED, Layout
from firmware_bridge.text.clocks import ROWS_TO_OVERRULE, rises
from firmware_bridge.text.names import Note
from firmware_bridge.units import format_rate

Summary = dict[str, Any]
_RATES_APART = 1.1


def summarise(found: Found) -> Summary:
    """The summary of a recording if there is one, and of a data set if there are more."""
    recordings = found.recordings
    notes = [*found.notes, *condensed_notes(recordings), *doubts(recordings)]
    if untimed := sorted({name for recording in recordings for name in recording.untimed}):
        notes.append(f"No clock gives the rate of {', '.join(untimed)}. Give it, as in --rate 100.")
    names = dict.fromkeys(name for recording in recordings for name in recording.signals)
    sensors = [_sensor(name, [r for r in recordings if name in r.signals]) for name in names]
    one = recordings[0]
    alone = {"type": "recording", "label": one.label, "group": one.group, "lesson": one.lesson_id}
    summary = _data_set(recordings) if len(recordings) > 1 else alone
    return summary | {"seconds": _seconds(recordings), "sensors": sensors, "notes": notes}


def _data_set(everything: Sequence[Recording]) -> Summary:
    recordings = [recording for recording in everything if not recording.lesson_id]
    by_label = defaultdict(list)
    for recording in everything:
        if recording.label:
            by_label[recording.label].append(recording)
    labels = {label: _counts(by_label[label]) for label in sorted(by_label)}
    has_training = not all(recording.held_out for recording in recordings)
    test_only = [x for x in labels if has_training and all(r.held_out for r in by_label[x])]
    return {
        "type": "dataset",
        **_counts(everything),
        "unlabelled": sum(not recording.label for recording in recordings),
        "classes": [label for label in labels if label not in test_only],
        "test_only_labels": test_only,
        "labels": labels,
        "problem": disagreement([recording for recording in recordings if recording.label]),
    }


def _counts(everything: Sequence[Recording]) -> Summary:
    recordings = [recording for recording in everything if not recording.lesson_id]
    testing = sum(recording.held_out for recording in recordings)
    return {
        "recordings": len(recordings),
        "training": len(recordings) - testing,
        "testing": testing,
        "lessons": len({recording.lesson_id for recording in everything} - {None}),
        "groups": len({recording.group for recording in recordings}),
        "seconds": _seconds(everything),
    }


def _seconds(recordings: Sequence[Recording]) -> float | None:
    """Their length without the gaps, if all are timed."""
    takes = (recording.signals.values() for recording in recordings)
    seconds = sum(max(len(x) / (x.rate_hz or math.inf) for x in signals) for signals in takes)
    return None if any(recording.untimed for recording in recordings) else round(seconds, 3)


def _sensor(name: str, recordings: Sequence[Recording]) -> Summary:
    signals = [recording.signals[name] for recording in recordings]
    timed = (recording.signals[name] for recording in recordings if name not in recording.untimed)
    rates = [signal.rate_hz for signal in timed if signal.rate_hz]
    layout = signals[0].layout
    return {
        "name": name,
        "channels": len(layout.channels),
        "channel_names": None if layout.shape else list(layout.channels),
        "shape": layout.shape,
        "samples": sum(map(len, signals)),
        "missing": sum(int((~np.isfinite(signal.values)).sum()) for signal in signals),
        "rate_hz": round(median(rates), 4) if rates else None,
        "unit": layout.unit,
        "gyro_unit": layout.gyro_unit,
        "first": [x if math.isfinite(x) else None for x in signals[0].values[0].tolist()],
    }


def condensed_notes(recordings: Iterable[Recording]) -> list[str]:
    """One line for each kind of note, with its first case."""
    cases = defaultdict(list)
    for recording in recordings:
        for note in recording.notes:
            cases[note.kind if isinstance(note, Note) else note].append(f"{recording.name}: {note}")
    return [
        first + (f" (and likewise in {len(others):,} more)" if others else "")
        for first, *others in cases.values()
    ]


def disagreement(recordings: Sequence[Recording], channels: Sequence[str] = ()) -> str | None:
    """The first difference and its fix. If ``channels`` are named, only those must agree."""
    for what, kinds, fix in _traits(recordings, channels):
        if len(set(kinds)) > 1:
            cases = []
            for kind, count in Counter(kinds).most_common(4):
                more = f" and {count - 1:,} more" if count > 1 else ""
                cases.append(f"{kind} in {recordings[kinds.index(kind)].name}{more}")
            fix = "Give --unit for the files that name none." if UNSPECIFIED in kinds else fix
            return f"The recordings have mixed {what}: {'; '.join(cases)}. {fix}"
    return None


def _traits(
    recordings: Sequence[Recording], wanted: Sequence[str]
) -> Iterator[tuple[str, list[str], str]]:
    """What must agree, each recording's value, and the fix. Each relies on the ones before."""
    fix = "Every take needs the same sensors: add the missing files, or move the odd ones out."
    yield "sensors and channels", [" + ".join(sorted(one.signals)) for one in recordings], fix
    for sensor in {name: None for one in recordings for name in one.signals}:
        first, *_ = layouts = [one.signals[sensor].layout for one in recordings]
        shared = [x for x in first.channels[:64] if all(x in one.channels for one in layouts)]
        fix = "Move the odd files out."
        if shared and not first.shape:
            fix = f"Move the odd files out, or use what all have: --channels {','.join(shared)}."
        yield f"channels for {sensor}", [_channels(layout, wanted) for layout in layouts], fix
        fix = "Convert the files to one unit, or record them again."
        for name in [x for x in first.channels if x in wanted] or first.channels[:6]:
            yield f"units for {name} of {sensor}", [one.unit_of(name) for one in layouts], fix


def _channels(layout: Layout, wanted: Sequence[str]) -> str:
    if layout.shape:
        return f"{layout.shape[0]}x{layout.shape[1]} frames"
    return ",".join(sorted([x for x in layout.channels if x in wanted] or layout.channels))


@np.errstate(invalid="ignore", over="ignore")
def doubts(recordings: Sequence[Recording], channels: Sequence[str] = ()) -> list[str]:
    """Warnings of what would mislead training, or make its score too good."""
    labels, groups = {x.label or "" for x in recordings}, {x.group or "" for x in recordings}
    named = {group for group in groups if "/" not in group}  # the others are paths of files
    found = [*_lookalikes("labels", labels, "classes"), *_lookalikes("groups", named, "groups")]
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
        if len(alike) > 1:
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
    """A clock is a channel only if a sidecar or the user says so."""
    signals = [x.signals[sensor] for x in recordings if len(x.signals[sensor]) >= ROWS_TO_OVERRULE]
    if not signals or (layout := signals[0].layout).shape or len(layout.channels) < 2:
        return
    for column, name in enumerate(layout.channels):
        rising = (rises(x.values[:10_000, column]) for x in signals if x.layout == layout)
        if (not wanted or {name, sensor} & set(wanted)) and all(rising):
            others = ",".join(other for other in layout.channels if other != name)
            yield (
                f"The channel {name} of {sensor} only counts up, like a clock. It can give the "
                f"class away, and flatter the score. Leave it out with --channels {others}."
            )
