"""Gathers the recordings under some paths into one data set."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PurePath

import numpy as np

from edge.model.lesson import checked_label
from edge.progress import Progress, silent
from edge.recordings import ReadOptions, Recording
from edge.recordings.entries import reading
from edge.recordings.reading import find_recordings
from edge.recordings.summary import condensed_notes, disagreement, doubts
from export.datasets.binary import read_arrays
from firmware_bridge.errors import FieldelmError

_SKIPS_SHOWN = 5


@dataclass(frozen=True)
class Dataset:
    """Recordings that are alike enough to train on."""

    recordings: list[Recording]  # all labelled and grouped, with the same sensors and layouts
    lessons: list[Recording]  # pulled from devices, each once; never among the recordings
    notes: list[str]


def load_dataset(
    paths: Sequence[Path],
    options: ReadOptions | None = None,
    progress: Progress = silent,
    channels: Sequence[str] = (),
) -> Dataset:
    """Read and check a data set. If ``channels`` are named, other channels need not agree."""
    options = replace(options or ReadOptions(), keep=tuple(channels), read_arrays=read_arrays)
    found = [find_recordings(path, options, progress) for path in paths]
    everything = [recording for one in found for recording in one.recordings]
    notes = [note for one in found for note in one.notes]
    if (hidden := len(notes) - _SKIPS_SHOWN) > 0:
        notes[_SKIPS_SHOWN:] = [f"Skipped {hidden:,} more files."]
    notes += condensed_notes(everything)
    lessons = {one.lesson_id: one for one in reversed(everything) if one.lesson_id}
    recordings = _labelled([one for one in everything if not one.lesson_id], notes)
    recordings = _without_copies(recordings, notes)
    if problem := disagreement(recordings, channels):
        raise FieldelmError(problem)
    if all(recording.held_out for recording in recordings):  # no split, with nothing beside it
        recordings = [replace(recording, held_out=False) for recording in recordings]
    notes += doubts(recordings, channels)
    return Dataset(recordings, list(reversed(lessons.values())), notes)


def _labelled(recordings: list[Recording], notes: list[str]) -> list[Recording]:
    labelled = []
    for recording in (recording for recording in recordings if recording.label):
        with reading(recording.name):
            labelled.append(replace(recording, label=checked_label(recording.label or "")))
    if unlabelled := [recording.name for recording in recordings if not recording.label]:
        fix = "Put each in a folder named for its label, or give it a 'label' column."
        if not labelled:
            raise FieldelmError(f"No recording has a label, {unlabelled[0]} for one. {fix}")
        notes.append(
            f"Recordings without a label were left out: {len(unlabelled):,}, such as "
            f"{unlabelled[0]}. {fix}"
        )
    return labelled


def _without_copies(recordings: list[Recording], notes: list[str]) -> list[Recording]:
    """A zip often lies beside its unpacked folder. A copy would be tested on what it taught."""
    originals, copies = dict[object, Recording](), {}
    for recording in recordings:
        values = (np.ascontiguousarray(x.values).data for x in recording.signals.values())
        digests = (hashlib.sha256(data).digest() for data in values)
        key = recording.label, PurePath(recording.name).name, *digests
        if (first := originals.setdefault(key, recording)) is not recording:
            copies[recording] = first
    if copies:
        copy, original = next(iter(copies.items()))
        notes.append(
            f"Copies were left out: {len(copies):,}, such as {copy.name}, of {original.name}."
        )
    return [recording for recording in recordings if recording not in copies]
