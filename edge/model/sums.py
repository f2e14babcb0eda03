"""The host's A and B with some lessons counted in: all that a start or an undo needs of them."""

import math
from collections.abc import Callable, Collection, Iterable
from typing import Self

import msgspec
import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from edge.arrays import Floats, Floats32
from edge.model.features import NO_CLASS, Features, LessonDigest
from edge.model.file import ModelFile
from edge.model.lesson import Lesson
from edge.model.manifest import MAX_CLASSES
from edge.model.readout import Statistics
from firmware_bridge.errors import FieldelmError, ModelRefusedError

VERSION = 2  # raise it whenever a stored lesson would give other rows
ROWS_PER_PRODUCT = 256
# Taking rows out leaves their rounding behind. Past this many times what remains, count afresh.
MOST_TAKEN_OUT = 16.0
WHOLE_DIGESTS = 32  # the newest lessons keep all their references; each doubling of age halves them

Digests = dict[str, LessonDigest]  # by lesson id, oldest first
Reader = Callable[[Collection[str]], Iterable[Lesson]]  # gives the lessons that have these ids


class _Packed(Struct):
    version: int
    fingerprint: str
    triangle: memoryview
    b: memoryview
    taken_out: memoryview
    classes: list[str]
    digests: Digests


class Sums:
    """The statistics of a model's training data and lessons, and a digest of each lesson."""

    def __init__(self, features: Features, statistics: Statistics) -> None:
        self.features, self.statistics = features, statistics
        self.classes = list(features.manifest.classes)
        self.digests: Digests = {}
        self.changed_rows = 0  # since these sums were made or unpacked
        self._taken_out = np.zeros(len(statistics.a))  # of A's diagonal

    @classmethod
    def of(cls, file: ModelFile, features: Features, lessons: Iterable[Lesson] = ()) -> Self:
        """Count a model's training data, and these lessons."""
        sums = cls(features, features.statistics(file))
        sums.add(lessons)
        return sums

    @classmethod
    def unpack(cls, content: memoryview, features: Features, fingerprint: str) -> Self | None:
        """Read packed sums, unless another model, machine or release counted them."""
        try:
            packed = msgspec.msgpack.decode(content, type=_Packed)
        except msgspec.DecodeError:
            return None
        if (packed.version, packed.fingerprint) != (VERSION, fingerprint):
            return None
        b = np.frombuffer(packed.b).reshape(features.manifest.hidden, len(packed.classes))
        statistics = Statistics.unpack(np.frombuffer(packed.triangle), b, features.manifest.mixing)
        sums = cls(features, statistics)
        sums.classes, sums.digests = packed.classes, packed.digests
        sums._taken_out += np.frombuffer(packed.taken_out)
        return sums

    def pack(self, fingerprint: str) -> bytes:
        """Give the sums as bytes, marked with ``Features.fingerprint``."""
        arrays = self.statistics.triangle(), self.statistics.b.ravel(), self._taken_out
        triangle, b, taken_out = (array.data for array in arrays)
        packed = _Packed(VERSION, fingerprint, triangle, b, taken_out, self.classes, self.digests)
        return msgspec.msgpack.encode(packed)

    def add(self, lessons: Iterable[Lesson]) -> None:
        """Count lessons, and note why for each that this model cannot learn."""
        waiting: list[tuple[Floats32, Floats, int]] = []
        for lesson in lessons:
            try:
                check_room_for(lesson.label, self.classes)
                rows = self.features.rows_of(lesson)
            except ModelRefusedError:
                raise
            except FieldelmError as error:
                self.digests[lesson.id] = LessonDigest(lesson.label, str(error))
                continue
            if lesson.label not in (*self.classes, NO_CLASS):
                self.classes.append(lesson.label)
                self.statistics.add_class()
            for hidden, weights in rows.parts():
                waiting.append((hidden, weights, self.classes.index(lesson.label)))
                if sum(len(part[0]) for part in waiting) >= ROWS_PER_PRODUCT:
                    self._count(waiting)
            self.digests[lesson.id] = rows.digest
            if len(self.digests) % ROWS_PER_PRODUCT == 0:
                trim(self.digests, self.features)
        self._count(waiting)
        trim(self.digests, self.features)

    def follow(self, labels: dict[str, str], read: Reader) -> bool:
        """Hold just these lessons, with these labels and in this order.

        False, with the sums spoilt, if a fresh count would be quicker or more exact.
        """

        def labelled(ids: Collection[str]) -> Iterable[Lesson]:
            return (replace(lesson, label=labels[lesson.id]) for lesson in read(ids))

        stale = {key for key, digest in self.digests.items() if labels.get(key) != digest.label}
        if len(stale) > len(labels) or not all(map(self._remove, read(stale))):
            return False
        if stale & self.digests.keys():  # their samples have gone
            return False
        self.add(labelled(labels.keys() - self.digests.keys()))
        if stale and len(self.classes) >= MAX_CLASSES:  # a class that had no room may have now
            return False
        self.digests = {key: self.digests[key] for key in labels if key in self.digests}
        taught = (x.label for x in self.digests.values() if x.label != NO_CLASS and not x.unusable)
        classes = list(dict.fromkeys([*self.features.manifest.classes, *taught]))
        self.statistics.b = self.statistics.b[:, [self.classes.index(name) for name in classes]]
        self.classes = classes
        for lesson in labelled(trim(self.digests, self.features)):  # newer now, so due more
            self.digests[lesson.id] = self.features.rows_of(lesson).digest
        trim(self.digests, self.features)
        return True

    def _remove(self, lesson: Lesson) -> bool:
        """Take a lesson out. False if that was not exact."""
        digest = self.digests.pop(lesson.id)
        self.changed_rows += ROWS_PER_PRODUCT
        if digest.unusable:
            return True
        rows = self.features.rows_of(replace(lesson, label=digest.label))
        if rows.digest.checksum != digest.checksum:
            return False
        before = self.statistics.a.diagonal().copy()
        for hidden, weights in rows.parts():
            labels = np.full(len(hidden), self.classes.index(digest.label))
            self.statistics.add(hidden, labels, weights, sign=-1)
        self._taken_out += before - self.statistics.a.diagonal()
        return bool((self._taken_out <= MOST_TAKEN_OUT * self.statistics.a.diagonal()).all())

    def _count(self, waiting: list[tuple[Floats32, Floats, int]]) -> None:
        """Add many short lessons in one product, and empty the list."""
        if waiting:
            hidden, weights, labels = zip(*waiting, strict=True)
            each = np.repeat(labels, list(map(len, hidden)))
            self.statistics.add(np.concatenate(hidden), each, np.concatenate(weights))
            self.changed_rows += len(each)
            waiting.clear()


def trim(digests: Digests, features: Features) -> list[str]:
    """Drop the references that older lessons are not due. Gives the lessons that have too few."""
    point_bytes = 4 * features.novelty.references.shape[1] if features.novelty else 0
    level_bytes = 4 * len(features.normal.spec.levels) if features.normal else 0
    wanting = []
    for age, (lesson_id, digest) in enumerate(reversed(digests.items())):
        halvings = (age // WHOLE_DIGESTS).bit_length()
        points = math.ceil(digest.counts[0] / 2**halvings) * point_bytes
        levels = math.ceil(digest.counts[1] / 2**halvings) * level_bytes
        digest.points, digest.levels = digest.points[:points], digest.levels[:levels]
        if len(digest.points) < points or len(digest.levels) < levels:
            wanting.append(lesson_id)
    return wanting


def check_room_for(label: str, classes: list[str]) -> None:
    """Refuse a new class, if a model has as many as it can."""
    if label not in classes and len(classes) >= MAX_CLASSES:
        raise FieldelmError(f"A model has at most {MAX_CLASSES} classes. Undo one first.")
