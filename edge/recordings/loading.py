"""Reads the files of one take into pieces that hold all of its sensors."""

import csv
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from edge.recordings.entries import FoundFile, reading
from edge.recordings.options import ReadOptions
from edge.recordings.phones import METADATA, Tables, add_gyroscope, motion_among, motion_table
from edge.recordings.tables.documents import parse_cbor, parse_json, tables_in, tables_in_capture
from edge.recordings.tables.signals import Piece, pieces_of, saved_piece
from edge.recordings.tables.table import NoTableError, Part, Table
from edge.recordings.tables.text import table_in_text
from edge.recordings.takes import ARRAYS, SPREADSHEETS, Member, Take
from firmware_bridge.errors import FieldelmError
from firmware_bridge.layout import UNSPECIFIED
from firmware_bridge.text.names import Note
from firmware_bridge.text.records import excerpt

_JSON_LINES = re.compile(r"\}[ \r]*\n\{")
_DATED_S = 1e8  # a clock past this counts from 1970


@np.errstate(invalid="ignore", over="ignore")  # a file may hold any number
def load_take(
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
