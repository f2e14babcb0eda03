"""Reading recordings from a file, a folder or a zip."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path

from edge.progress import Progress, silent
from edge.recordings.entries import entries_beside, entries_under
from edge.recordings.loading import load_take
from edge.recordings.options import ReadOptions
from edge.recordings.placing import Places, read_listings
from edge.recordings.recording import Recording
from edge.recordings.tables.table import NoTableError
from edge.recordings.takes import KNOWN, TABLES, Take, take_of, takes_in
from firmware_bridge.errors import FieldelmError, UsageError


@dataclass
class Found:
    """What a path holds."""

    recordings: list[Recording]
    notes: list[str]  # on the files that gave no recording


def read_recordings(path: Path, options: ReadOptions | None = None) -> list[Recording]:
    """Every recording at ``path``. Each labelled segment of a file is one."""
    return find_recordings(path, options).recordings


def read_recording(path: Path, options: ReadOptions | None = None) -> Recording:
    """The one take at ``path``, whole. Naming either file of a pair names the pair."""
    first, *others = find_recordings(path, options, whole=True).recordings
    if others:
        raise FieldelmError(f"{path} holds {len(others) + 1:,} recordings. Name one of its files.")
    return first


def find_recordings(
    path: Path, options: ReadOptions | None = None, progress: Progress = silent, whole: bool = False
) -> Found:
    """The recordings at ``path``, and notes. ``whole`` keeps a take whose label changes."""
    takes, places, notes = _survey(path)
    options, found = options or ReadOptions(), Found([], notes)
    for done, take in enumerate(takes, 1):
        try:
            found.recordings += _read_take(take, places, options, whole)
        except FieldelmError as error:
            if len(takes) == 1 or not _is_stray(take, places, error):
                raise
            found.notes.append(f"Skipped {error}")
        progress("Reading recordings", done, len(takes))
    if not found.recordings:
        hint = found.notes[0] if found.notes else "Put them in DATA/<label>/<group>__<take>.csv."
        raise FieldelmError(f"{path} holds no recordings. {hint}")
    _check_sensor_names(options, found.recordings)
    return found


def _survey(path: Path) -> tuple[list[Take], Places, list[str]]:
    """The takes, what their places mean, and notes on files that are missing or not read."""
    if not path.exists():
        raise FieldelmError(f"{path} does not exist. Check the path.")
    if not path.is_dir() and path.suffix.lower() != ".zip":
        entries = entries_beside(path)
        takes = [take_of(entries[0], entries)]
        return takes, Places(takes, read_listings(entries)), []
    entries, notes = entries_under(path), []
    (takes, unread), listings = takes_in(entries), read_listings(entries)
    if missing := set(listings) - {(*entry.folder, entry.name) for entry in entries}:
        notes.append(f"{path}: files in its lists of labels are missing: {len(missing):,}")
    if unread:
        notes.append(
            f"Skipped files of kinds that are not read: {len(unread):,}, such as "
            f"{unread[0].path}. If they hold samples as text, end their names with .txt."
        )
    return takes, Places(takes, listings), notes


def _is_stray(take: Take, places: Places, error: FieldelmError) -> bool:
    """Notes and indexes lie among recordings. A labelled CSV file is never taken for one."""
    no_table = isinstance(error, NoTableError) and take.entry.suffix not in TABLES
    return no_table or take.entry.suffix not in KNOWN or places.lies_loose(take)


def _read_take(take: Take, places: Places, options: ReadOptions, whole: bool) -> list[Recording]:
    pieces = load_take(take, options, places.listing(take).segments, whole)
    place, recordings = places.of(take), []
    first = pieces[0]  # of the pieces that were cut from one take, where its label changed
    for before, piece in pairwise([first, *pieces]):
        part, by_place = piece.part, piece.part.label is None
        runs_on = all(x.times[0] > before.signals[n].times[-1] for n, x in piece.signals.items())
        first = first if runs_on and part.continues(before.part) else piece
        rows = f" (rows {part.start + 1} to {part.stop})" if len(pieces) > 1 else ""
        recording = replace(
            place,
            signals=piece.signals,
            name=place.name + rows,
            label=place.label if by_place else part.label or None,
            group=part.group or place.group,
            notes=tuple(dict.fromkeys([*piece.notes, *(place.notes if by_place else ())])),
            untimed=frozenset(piece.untimed),
            cut_from=f"{take.entry.path} from row {first.part.start + 1}" if rows else None,
        )
        recordings.append(recording)
    return recordings


def _check_sensor_names(options: ReadOptions, recordings: list[Recording]) -> None:
    sensors = {name for recording in recordings for name in recording.signals}
    for option, given in (("--rate", options.rate), ("--unit", options.unit)):
        if isinstance(given, Mapping) and not sensors & set(given):
            raise UsageError(
                f"{option} names {', '.join(given)}, but the sensors here are "
                f"{', '.join(sorted(sensors))}."
            )
