"""Keeps a model's sums on the card, so that a start or an undo need not read every lesson.

They are only ever a short cut: sums that are missing, damaged or out of date are counted again.
"""

import zlib
from contextlib import suppress

from msgspec.structs import replace

from edge.device.folder import write_shared
from edge.device.store import Store
from edge.model.features import Features
from edge.model.file import ModelFile
from edge.model.sums import ROWS_PER_PRODUCT, Reader, Sums
from firmware_bridge.errors import FieldelmError

FILE_NAME = "sums"
LARGEST_CHECKED = 1_000_000  # bytes of a lesson that is cut again at each start
WORTH_KEEPING = ROWS_PER_PRODUCT  # rows; fewer are counted faster than the file is written


def sums_of(
    store: Store, file: ModelFile, features: Features, labels: dict[str, str], read: Reader
) -> Sums:
    """Count the lessons that have these ids and labels, and keep the sums if that is worth it."""
    sums = _kept(store, file, features)
    if not (sums and _bears_out(store, sums) and sums.follow(labels, read)):
        del sums
        (sums := Sums.of(file, features)).follow(labels, read)
    if store.is_writable and sums.changed_rows >= WORTH_KEEPING:
        content = sums.pack(sums.features.fingerprint(file))
        with suppress(OSError):
            write_shared(store.folder / FILE_NAME, [content, zlib.crc32(content).to_bytes(4)])
    return sums


def _bears_out(store: Store, sums: Sums) -> bool:
    """Whether the smallest lesson still gives the rows that were counted."""
    digests = {key: digest for key, digest in sums.digests.items() if not digest.unusable}
    counted = (entry for entry in store.entries() if entry.id in digests)
    if (entry := min(counted, key=lambda entry: entry.size, default=None)) is None:
        return False
    if entry.size > LARGEST_CHECKED:
        return True
    with suppress(FieldelmError):
        for lesson in store.lessons([entry.id]):
            rows = sums.features.rows_of(replace(lesson, label=digests[entry.id].label))
            return rows.digest.checksum == digests[entry.id].checksum
    return False


def _kept(store: Store, file: ModelFile, features: Features) -> Sums | None:
    path = store.folder / FILE_NAME
    try:
        content = memoryview(path.read_bytes())
    except OSError:
        return None
    if zlib.crc32(content[:-4]) == int.from_bytes(content[-4:]):
        return Sums.unpack(content[:-4], features, features.fingerprint(file))
    store.note_damage(FILE_NAME)
    with suppress(OSError):
        path.unlink()
    return None
