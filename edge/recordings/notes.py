"""Shortens what was noticed in many files to a few lines."""

from collections import defaultdict
from collections.abc import Iterable

from edge.recordings.recording import Recording


def condensed_notes(recordings: Iterable[Recording]) -> list[str]:
    """One line for each kind of note, with its first case. A note's details follow a colon."""
    cases = defaultdict(list)
    for recording in recordings:
        for note in recording.notes:
            cases[note.partition(": ")[0]].append(f"{recording.name}: {note}")
    return [
        first + (f" (and likewise in {len(others):,} more)" if others else "")
        for first, *others in cases.values()
    ]
