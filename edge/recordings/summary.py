"""What recordings hold, as plain data for people and scripts."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from statistics import median
from typing import Any

import numpy as np

from edge.recordings.agreement import disagreement, doubts
from edge.recordings.reading import Found
from edge.recordings.recording import Recording
from firmware_bridge.text.names import Note

Summary = dict[str, Any]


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
    if any(recording.untimed for recording in recordings):
        return None
    lengths = (
        max(len(s) / s.rate_hz if s.rate_hz else 0.0 for s in recording.signals.values())
        for recording in recordings
    )
    return round(sum(lengths), 3)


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
