"""A take's label, group and split: from Edge Impulse's lists, or from its folder and name."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from os.path import commonprefix
from typing import Any

import msgspec
from msgspec import Struct

from edge.recordings.entries import Address, FoundFile, reading, refusing
from edge.recordings.recording import GROUP_END, Recording, stands_for
from edge.recordings.tables.documents import parse_json
from edge.recordings.tables.table import EXPORT_AGAIN, NoTableError, Part
from edge.recordings.takes import ARRAYS, KNOWN, LOGS, TABLES, Take
from firmware_bridge.errors import FieldelmError
from firmware_bridge.text.names import Note

_HELD_OUT = {"test": True, "testing": True, "train": False, "training": False}
_HELD_OUT |= dict.fromkeys(("val", "valid", "validation", "post-processing"), False)
_EXPORTED = ".ingestion-"  # in the name of each file that Edge Impulse exports
_NUMBERING = re.compile(r"(?<=[^\W\d_])[-_ (]*\d[-_ ()\d]*$")


class _Segment(Struct, rename="camel"):
    start_index: int
    end_index: int  # inclusive
    label: str


class _Label(Struct):
    label: str = ""
    labels: list[_Segment] | dict[str, Any] = []


class Listing(Struct):
    """What Edge Impulse's lists say of one file."""

    path: str
    category: str = ""
    label: _Label | str | None = None  # empty if the file is listed as unlabelled

    @property
    def segments(self) -> list[Part]:
        """Its labelled runs of rows."""
        listed = self.label.labels if isinstance(self.label, _Label) else {}
        runs = listed if isinstance(listed, list) else []
        return [Part(run.start_index, run.end_index + 1, run.label.strip()) for run in runs]


class _Lists(Struct, rename="camel"):
    files: list[Listing] = []
    structured_labels: dict[str, list[_Segment]] = {}


def read_listings(entries: Sequence[FoundFile]) -> dict[Address, Listing]:
    """Each listed file's labels. One that is listed at the top and in its folder counts once."""
    listings: dict[Address, Listing] = {}
    for name in ("info.labels", "structured_labels.labels"):
        for entry in (entry for entry in entries if entry.name.lower() == name):
            with reading(entry.path):
                lists = _parse(entry.text())
            listings |= {_address(entry, file.path): file for file in lists.files}
            for path, runs in lists.structured_labels.items():
                listings.setdefault(_address(entry, path), Listing(path)).label = _Label("", runs)
    return listings


def _parse(text: str) -> _Lists:
    if text.startswith('{"__ndjson"'):  # a very large export has a file on each line
        records = map(parse_json, filter(str.strip, text.split("\n")))
        files = (x for x in records if isinstance(x, dict) and x.get("__key") == "files")
        document = {"files": [file.get("__item") for file in files]}
    else:
        document = parse_json(text)
    with refusing((msgspec.DecodeError,), "it is no Edge Impulse list of labels", EXPORT_AGAIN):
        return msgspec.convert(document, _Lists, strict=False)


def _address(manifest: FoundFile, path: str) -> Address:
    parts = path.replace("\\", "/").split("/")
    return (*manifest.folder, *(part for part in parts if part not in ("", ".")))


class Places:
    """The takes under one path. What a folder means depends on the folders beside it."""

    def __init__(self, takes: Sequence[Take], listings: Mapping[Address, Listing]) -> None:
        self._listings = listings
        self._children: dict[Address, set[str]] = defaultdict(set)
        for folder in {take.folder for take in takes}:
            for depth in range(1, len(folder)):
                self._children[folder[:depth]].add(folder[depth])
        unsettled = [take for take in takes if self._stated_label(take) is None]
        paths = {self._label_path(take.folder) for take in unsettled} - {()}
        self._wrappers = len(commonprefix([x[:-1] for x in paths]))  # noqa: RUF071 (of tuples)
        self._paths = {path[self._wrappers :] for path in paths}
        self._has_label_folders = any(
            self._label_path(take.folder) and take.entry.suffix in TABLES + LOGS + ARRAYS
            for take in takes
        )
        flat = [take for take in unsettled if not self._label_path(take.folder)]
        self._flat = set(flat) if len(flat) > 1 else set()
        self._one_name = len({_label_in_name(take.stem) for take in self._flat}) == 1

    def of(self, take: Take) -> Recording:
        """A take's label, group and split, as a recording that has no signals yet."""
        splits = [take.folder[depth] for depth in self._split_depths(take.folder)]
        held_out = {"testing": True, "training": False}.get(self.listing(take).category.lower())
        if held_out is None:
            in_test = bool(splits) and _HELD_OUT[splits[-1].lower()]
            held_out = in_test or bool(take.sidecar and take.sidecar.held_out)
        label = self._stated_label(take)
        if label is None:
            label = self._label_by_place(take, in_split=bool(splits))
        place = Recording({}, take.entry.path, label or None, _group(take), held_out)
        if saved := take.sidecar:
            place = replace(place, lesson_id=saved.lesson_id, lesson_created=saved.lesson_created)
        is_numbered = "." not in take.stem and _NUMBERING.search(take.stem)
        if take in self._flat and label == _label_in_name(take.stem) and is_numbered:
            note = Note("its label is its name without the number", repr(label))
            return replace(place, notes=(note,))
        return place

    def is_stray(self, take: Take, error: FieldelmError) -> bool:
        """Notes and indexes lie among recordings. A labelled CSV file is never taken for one."""
        no_table = isinstance(error, NoTableError) and take.entry.suffix not in TABLES
        return no_table or take.entry.suffix not in KNOWN or self._lies_loose(take)

    def _lies_loose(self, take: Take) -> bool:
        """Whether it lies beside the labels' folders, and not in one."""
        in_no_folder = not self._label_path(take.folder)[self._wrappers :]
        in_no_split = not self._split_depths(take.folder)
        unnamed = self._stated_label(take) is None
        return self._has_label_folders and in_no_folder and in_no_split and unnamed

    def listing(self, take: Take) -> Listing:
        """What Edge Impulse's lists of labels say of a take."""
        return self._listings.get((*take.entry.folder, take.entry.name), Listing(""))

    def _stated_label(self, take: Take) -> str | None:
        if (listed := self.listing(take).label) is not None:
            return listed if isinstance(listed, str) else listed.label.strip()
        if saved := take.sidecar:
            # Moving a take to another label's folder is how people correct its label.
            in_label_folder = bool(self._label_path(take.folder))
            moved = in_label_folder and not stands_for(take.folder[-1], saved.label or "")
            return None if moved else saved.label or ""
        return take.stem.partition(".")[0] if _EXPORTED in take.stem else None

    def _label_by_place(self, take: Take, in_split: bool) -> str | None:
        if path := self._label_path(take.folder)[self._wrappers :]:
            return path[-1] if GROUP_END in take.stem else self._outermost(path, take)
        if self._lies_loose(take):
            return None
        numbered_only = self._one_name and "." not in take.stem
        if take.folder and not in_split and (GROUP_END in take.stem or numbered_only):
            return take.folder[-1]
        return _label_in_name(take.stem)

    def _outermost(self, path: Address, take: Take) -> str:
        for other in self._paths if len(path) > 1 else ():
            if other[0] != path[0] and other[-1] == path[-1]:
                raise FieldelmError(
                    f"{take.entry.path}: either {path[0]!r} or {path[-1]!r} could be its label. "
                    "Lay the files out as DATA/<label>/<group>__<take>.csv."
                )
        return path[0]

    def _label_path(self, folder: Address) -> Address:
        """The folders that may name a label: those below the named one and below any split."""
        return folder[max(self._split_depths(folder), default=0) + 1 :]

    def _split_depths(self, folder: Address) -> list[int]:
        """``train`` beside ``bus`` and ``car`` is a label, and beside ``test`` a split."""
        depths = []
        for depth, name in enumerate(folder):
            beside = {other.lower() for other in self._children.get(folder[:depth], [name])}
            all_splits = beside <= set(_HELD_OUT) and (depth or name.lower().endswith("ing"))
            holds_labels = folder[: depth + 1] in self._children
            if name.lower() in _HELD_OUT and (all_splits or (depth and holds_labels)):
                depths.append(depth)
        return depths


def _label_in_name(stem: str) -> str:
    """``wave.3f2a`` as Edge Impulse has it, and ``wave_2`` or ``wave (2)`` as people do."""
    label, dotted, _ = stem.partition(".")
    return label if dotted else _NUMBERING.sub("", label.partition(GROUP_END)[0])


def _group(take: Take) -> str:
    named, marked, _ = take.stem.partition(GROUP_END)
    saved = take.sidecar.group if take.sidecar else None
    if marked and named:
        return saved if saved is not None and stands_for(named, saved) else named
    # The samples that Edge Impulse split off one recording end in .s1, .s2 and so on.
    stem = re.sub(r"(?<=.)\.s\d+$", "", take.stem) if _EXPORTED in take.stem else take.stem
    return "/".join((*take.folder[1:], stem))
