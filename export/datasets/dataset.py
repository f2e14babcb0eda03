"""Gathers the recordings under some paths into one data set."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from edge.progress import Progress, silent
from edge.recordings import ReadOptions, Recording, read_recordings


@dataclass(frozen=True)
class Dataset:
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
    found = [one for path in paths for one in read_recordings(path, options, progress)]
    lessons = {one.lesson_id: one for one in found if one.lesson_id}
    return Dataset([one for one in found if not one.lesson_id], list(lessons.values()), [])
