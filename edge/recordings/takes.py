"""Sorts files into takes: a lone file, a pair with its sidecar, or a phone app's export."""

import mimetypes
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from edge.recordings.entries import Address, FoundFile, reading
from edge.recordings.phones import is_phone_sensor, motion_among
from edge.recordings.recording import GROUP_END, safe_name, stands_for
from edge.recordings.sidecar import FORMAT, SavedSensor, Sidecar, parse_sidecar
from firmware_bridge.errors import FieldelmError
from firmware_bridge.text.names import sensor_of
from firmware_bridge.text.sensors import MOTION, THERMAL

TABLES = (".csv", ".tsv")
DOCUMENTS = (".json", ".cbor")
LOGS = (".txt", ".log", ".dat", ".jsonl", ".ndjson", ".lvm", ".asc", ".bin", "")
ARRAYS = (".wav", ".mat", ".npy", ".npz")
SPREADSHEETS = (".xls", ".xlsx", ".ods", ".numbers")
KNOWN = TABLES + DOCUMENTS + LOGS + ARRAYS + SPREADSHEETS
_NO_DATA = re.compile(  # prose, and what a device's backup holds beside its lessons
    r"(?i).*\.(labels|md|felm)|(readme|licen[cs]e|copying)(\.\w+)?"
    r"|(device|ledger)\.json|.*pulled-config\.toml|log\.sqlite"
)
# take1_Accelerometer and take1_Gyroscope, which may each name their own rate
_MOTION_IN_NAME = re.compile(
    r"(?<![^-_ ])(acc(?:el(?:erometer|eration)?)?|gyro?|gyroscope)(?:[-_ ][\d.]+ ?hz)?(?![^-_ ])",
    re.IGNORECASE,
)
_SENSOR_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_-]{0,31}")


@dataclass(frozen=True)
class Member:
    """One file of a take."""

    entry: FoundFile
    sensor: str | None = None
    saved: SavedSensor | None = None
    kind: str | None = None  # of motion, if the file's name says so among other words


@dataclass(frozen=True, eq=False)
class Take:
    """The files that were recorded together."""

    folder: Address
    stem: str
    members: tuple[Member, ...]
    sidecar: Sidecar | None = None
    beside: tuple[FoundFile, ...] = ()  # the other files of a phone's export

    @property
    def entry(self) -> FoundFile:
        """The file by which messages name the take."""
        return self.members[0].entry


def takes_in(entries: Sequence[FoundFile]) -> tuple[list[Take], list[FoundFile]]:
    """The takes, and the files whose endings say that they are something else, such as pictures."""
    foreign = mimetypes.MimeTypes().types_map[True].keys() - KNOWN
    folders, unread = defaultdict[Address, list[FoundFile]](list), list[FoundFile]()
    for entry in entries:
        if not _NO_DATA.fullmatch(entry.name):
            (unread if entry.suffix in foreign else folders[entry.folder]).append(entry)
    exports = {folder for folder in folders if _is_phone_export(folder, folders)}
    takes: list[Take] = []
    for folder, files in folders.items():
        if folder in exports:
            takes.append(_phone_take(folder, files))
        elif not (folder[-1] == "meta" and folder[:-1] in exports):
            takes += _takes_in_folder(files)
    return takes, unread


def take_of(named: FoundFile, beside: Sequence[FoundFile]) -> Take:
    """The take to which a file belongs, whatever the file is called."""
    for take in _takes_in_folder([e for e in beside if e.suffix in (*TABLES, ".json")]):
        is_its_sidecar = take.sidecar and named.name == f"{take.stem}.json"
        if is_its_sidecar or any(member.entry is named for member in take.members):
            return take
    return _lone(named)


def _is_phone_export(folder: Address, folders: dict[Address, list[FoundFile]]) -> bool:
    stems = [entry.stem for entry in folders[folder] if entry.suffix in TABLES]
    meta = {entry.name for entry in folders.get((*folder, "meta"), ())}
    if stems and meta & {"time.csv", "device.csv"}:
        return True
    known = sum(map(is_phone_sensor, stems))
    return bool(motion_among(stems)) and ("Metadata" in stems or 2 * known > len(stems))


def _phone_take(folder: Address, files: list[FoundFile]) -> Take:
    tables = {entry.stem: entry for entry in files if entry.suffix in TABLES}
    chosen = motion_among(tables) or list(tables)[:1]
    members = tuple(Member(tables[stem]) for stem in chosen)
    return Take(folder[:-1], folder[-1], members, beside=tuple(tables.values()))


def _takes_in_folder(files: Sequence[FoundFile]) -> Iterator[Take]:
    documents = {entry.stem: entry for entry in files if entry.suffix == ".json"}
    families = defaultdict(list)
    for entry in files:
        if entry.suffix in TABLES:
            stem = entry.stem if entry.stem in documents else entry.stem.rpartition(".")[0]
            families[stem or entry.stem].append(entry)
    sidecars = {stem: _sidecar(documents[stem]) for stem in families if stem in documents}
    unsaved: list[Take] = []
    for stem, family in families.items():
        if sidecar := sidecars.get(stem):
            yield from _saved_takes(stem, family, sidecar)
        else:
            unsaved += _unsaved_takes(stem, family)
    yield from _with_gyroscopes(unsaved)
    used = {documents[stem] for stem in sidecars if sidecars[stem]}
    yield from (_lone(entry) for entry in files if entry.suffix not in TABLES and entry not in used)


def _with_gyroscopes(takes: list[Take]) -> Iterator[Take]:
    """Join two files whose names differ only in saying accelerometer and gyroscope."""
    alike = defaultdict(list)
    for take in takes:
        found = _MOTION_IN_NAME.search(take.stem) if len(take.members) == 1 else None
        stem = (take.stem[: found.start()] + take.stem[found.end() + 1 :]) if found else take.stem
        alike[stem.strip("-_ ")].append((found[1] if found else "", take))
    for stem, pair in alike.items():
        pair.sort(key=lambda one: sensor_of(one[0]) == "g")
        if stem and [sensor_of(kind) for kind, _ in pair] == ["a", "g"]:
            members = tuple(Member(take.entry, kind=kind) for kind, take in pair)
            yield Take(pair[0][1].folder, stem, members)
        else:
            yield from (take for _, take in pair)


def _lone(entry: FoundFile) -> Take:
    return Take(entry.folder, entry.stem, (Member(entry),))


def _sidecar(entry: FoundFile) -> Sidecar | None:
    with reading(entry.path):
        text = entry.text()
        foreign = FORMAT not in text and text.rstrip().endswith(("}", "]"))
        return None if foreign else parse_sidecar(text)


def _saved_takes(stem: str, family: list[FoundFile], sidecar: Sidecar) -> Iterator[Take]:
    members = []
    for sensor in sidecar.sensors:
        named = [e for e in family if stands_for(e.stem[len(stem) + 1 :], sensor.name)]
        alone = [e for e in family if e.stem == stem and len(sidecar.sensors) == 1]
        if not (found := alone or named):
            raise FieldelmError(
                f"{family[0].path}: {stem}.{safe_name(sensor.name)}.csv, which was recorded with "
                f"it, is missing. Restore it, or delete {stem}.json to use the rest alone."
            )
        members.append(Member(found[0], sensor.name, sensor))
    yield Take(family[0].folder, stem, tuple(members), sidecar)
    yield from (_lone(e) for e in family if all(member.entry is not e for member in members))


def _unsaved_takes(stem: str, family: list[FoundFile]) -> Iterator[Take]:
    """``wave.a.csv`` and ``wave.b.csv`` are two samples, as Edge Impulse names them: no pair."""
    names = {entry.stem[len(stem) + 1 :].lower(): entry for entry in family}
    sensors = {name: entry for name, entry in names.items() if _SENSOR_NAME.fullmatch(name)}
    if len(sensors) < 2 or not (GROUP_END in stem or {MOTION, THERMAL} & set(sensors)):
        sensors = {}
    else:
        members = tuple(Member(entry, name) for name, entry in sorted(sensors.items()))
        yield Take(family[0].folder, stem, members)
    yield from (_lone(entry) for entry in family if entry not in sensors.values())
