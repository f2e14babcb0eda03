"""Reads recordings from a file, a folder or a zip."""

import csv
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from pathlib import Path

import numpy as np

from edge.progress import Progress, silent
from edge.recordings.entries import FoundFile, entries_beside, entries_under, reading
from edge.recordings.options import ReadOptions
from edge.recordings.phones import METADATA, Tables, add_gyroscope, motion_among, motion_table
from edge.recordings.placing import Places, read_listings
from edge.recordings.recording import Recording
from edge.recordings.tables.documents import parse_cbor, parse_json, tables_in, tables_in_capture
from edge.recordings.tables.signals import Piece, pieces_of, saved_piece
from edge.recordings.tables.table import NoTableError, Part, Table
from edge.recordings.tables.text import table_in_text
from edge.recordings.takes import ARRAYS, SPREADSHEETS, Member, Take, take_of, takes_in
from firmware_bridge.errors import FieldelmError, UsageError
from firmware_bridge.layout import UNSPECIFIED
from firmware_bridge.text.names import Note
from firmware_bridge.text.records import excerpt

_JSON_LINES = re.compile(r"\}[ \r]*\n\{")
_DATED_S = 1e8  # a clock past this counts from 1970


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
            found.recordings.extend(_read_take(take, places, options, whole))
        except FieldelmError as error:
            if len(takes) == 1 or not places.is_stray(take, error):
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


def _read_take(take: Take, places: Places, options: ReadOptions, whole: bool) -> list[Recording]:
    pieces = _load_take(take, options, places.listing(take).segments, whole)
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


@np.errstate(invalid="ignore", over="ignore")  # a file may hold any number
def _load_take(
    take: Take, options: ReadOptions, segments: Sequence[Part], whole: bool
) -> list[Piece]:
    """A take's pieces. With ``whole``, one, with a gap between the takes that a file holds."""
    by_table: list[list[Piece]] = []
    for member in take.members:
        with reading(member.entry.path):
            for table in _tables(member, take, own := options):
                if (saved := member.saved) and list(table.names) == saved.header:
                    by_table.append([saved_piece(table, saved, options)])
                    continue
                if saved:  # its header was edited
                    unit = options.unit if saved.unit == UNSPECIFIED else saved.unit
                    own = replace(own, frame=saved.shape, unit=unit, gyro_unit=saved.gyro_unit)
                by_table.append(pieces_of(table, own, member.sensor, segments, whole))
    with reading(take.entry.path):
        pieces = _side_by_side(by_table, one_sensor=take.members[0].sensor is None)
    pieces[0].notes += options.unapplied(pieces[0].signals)
    origin = min(signal.times[0] for signal in pieces[0].signals.values())
    if origin > _DATED_S and not take.sidecar:
        for signals in (piece.signals for piece in pieces):
            signals |= {name: replace(x, times=x.times - origin) for name, x in signals.items()}
    return pieces


def _tables(member: Member, take: Take, options: ReadOptions) -> Iterator[Table]:
    tables = _tables_in(member.entry, options)
    readers: Tables = {name: partial(tables.__getitem__, name) for name in tables}
    if len(tables) == 1:
        [(name, read)] = readers.items()
        name = name or member.kind or member.entry.stem
        beside = {entry.stem: partial(_table_beside, entry, options) for entry in take.beside}
        yield motion_table(name, {**beside, name: read}, options.gravity)
        return
    names = motion_among(tables)
    others = ", ".join(excerpt(name) for name in tables if name not in names)[:200]
    if not names:
        raise FieldelmError(
            f"it mixes the rows of several sensors ({others}). Save each in a file of its own, "
            "named <group>__<take>.<sensor>.csv."
        )
    notes = (Note("the records of other sensors were left out", others),) if others else ()
    for name in names:
        yield motion_table(name, readers, options.gravity).noting(*notes)


def _tables_in(entry: FoundFile, options: ReadOptions) -> dict[str, Table]:
    if entry.suffix in SPREADSHEETS:
        raise NoTableError("it is a spreadsheet. Save or export it as CSV.")
    if entry.suffix in ARRAYS and options.read_arrays:
        return {"": options.read_arrays(entry.suffix, entry.read())}
    if entry.suffix == ".cbor":
        return tables_in(parse_cbor(entry.read()))
    text = entry.text()
    if entry.suffix == ".json" and not _JSON_LINES.search(text, 0, 200_000):
        return tables_in(parse_json(text))
    try:
        return table_in_text(text, options).by_source()
    except NoTableError:
        if tables := tables_in_capture(entry.read()):
            return tables
        raise


def _table_beside(entry: FoundFile, options: ReadOptions) -> Table:
    with reading(entry.path):
        if entry.stem.lower() == METADATA:
            return tables_in(list(csv.DictReader(entry.text().splitlines()[:2])) or [{}])[""]
        return table_in_text(entry.text(), options)


def _side_by_side(by_table: list[list[Piece]], one_sensor: bool) -> list[Piece]:
    pieces, *others = by_table
    for other in others:
        if [piece.part.label for piece in other] != [piece.part.label for piece in pieces]:
            raise FieldelmError(
                "the files recorded with it are labelled differently. Give each the same labels."
            )
        for piece, addition in zip(pieces, other, strict=True):
            piece.notes += addition.notes
            if one_sensor:
                add_gyroscope(piece, addition)
            else:
                piece.signals |= addition.signals
                piece.untimed |= addition.untimed
            signals = piece.signals.values()
            apart_s = max(s.times[0] for s in signals) - min(s.times[-1] for s in signals)
            if apart_s > 10 and not piece.untimed:
                raise FieldelmError(
                    f"its sensors' times lie {apart_s:.3g} s apart. Give both files the same clock."
                )
    return pieces
