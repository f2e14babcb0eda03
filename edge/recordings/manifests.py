"""Edge Impulse's lists of labels: ``info.labels`` and ``structured_labels.labels``."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import msgspec
from msgspec import Struct

from edge.recordings.entries import FoundFile, reading, refusing
from edge.recordings.tables.documents import parse_json
from edge.recordings.tables.parts import EXPORT_AGAIN, Part

Address = tuple[str, ...]  # a file's folders and name


@dataclass(frozen=True)
class Listing:
    """What the lists say of one file."""

    label: str | None = None  # empty if the file is listed as unlabelled
    held_out: bool | None = None
    segments: tuple[Part, ...] = ()


class _Segment(Struct, rename="camel"):
    start_index: int
    end_index: int  # inclusive
    label: str


class _Label(Struct):
    label: str = ""
    labels: list[_Segment] | dict[str, Any] = []


class _File(Struct):
    path: str
    category: str = ""
    label: _Label | str | None = None


class _Lists(Struct, rename="camel"):
    files: list[_File] = []
    structured_labels: dict[str, list[_Segment]] = {}


def read_listings(entries: Sequence[FoundFile]) -> dict[Address, Listing]:
    """Each listed file's labels. One that is listed at the top and in its folder counts once."""
    listings: dict[Address, Listing] = {}
    for name in ("info.labels", "structured_labels.labels"):
        for entry in (entry for entry in entries if entry.name.lower() == name):
            with reading(entry.path):
                lists = _parse(entry.text())
            for file in lists.files:
                listings[_address(entry, file.path)] = _listing(file)
            for path, segments in lists.structured_labels.items():
                listed = listings.get(_address(entry, path), Listing())
                listings[_address(entry, path)] = replace(listed, segments=_parts(segments))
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


def _listing(file: _File) -> Listing:
    held_out = {"testing": True, "training": False}.get(file.category.strip().lower())
    if not isinstance(file.label, _Label):
        return Listing(file.label, held_out)
    segments = file.label.labels if isinstance(file.label.labels, list) else []
    return Listing(file.label.label.strip(), held_out, _parts(segments))


def _parts(segments: Sequence[_Segment]) -> tuple[Part, ...]:
    return tuple(Part(s.start_index, s.end_index + 1, s.label.strip()) for s in segments)
