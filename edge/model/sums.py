"""The host's A and B with some lessons counted in: all that a start or an undo needs of them."""

from collections.abc import Callable, Iterable
from typing import Self

import msgspec
import numpy as np
from msgspec import Struct

from edge.arrays import Floats, Floats32
from edge.model.features import Features, LessonDigest
from edge.model.file import ModelFile
from edge.model.lesson import Lesson
from edge.model.manifest import MAX_CLASSES
from edge.model.readout import Statistics
from firmware_bridge.errors import FieldelmError, ModelRefusedError

VERSION = 1  # raise it whenever a stored lesson would give other rows
ROWS_PER_PRODUCT = 256
# Taking rows out leaves their rounding behind. Past this many times what remains, count afresh.
MOST_TAKEN_OUT = 16.0
WHOLE_TRACES = 32  # the newest lessons keep all their references; each doubling of age halves them

Digests = dict[str, LessonDigest]  # by lesson id, oldest first


class _Packed(Struct):
    version: int
    fingerprint: str
    triangle: memoryview
    b: memoryview
    taken_out: memoryview
    classes: list[str]
    traces: Digests


class Sums:
    def __init__(self, features: Features, statistics: Statistics) -> None:
        self.features, self.statistics = features, statistics
        self.classes = list(features.manifest.classes)
        self.traces: Digests = {}
        self.changed_rows = 0  # since these sums were made or unpacked
        self._taken_out = np.zeros(len(statistics.a))  # of A's diagonal

    @classmethod
    def of(cls, file: ModelFile, features: Features, lessons: Iterable[Lesson] = ()) -> Self:
        sums = cls(features, file.statistics())
        sums.add(lessons)
        return sums

    @classmethod
    def unpack(cls, content: memoryview, features: Features, fingerprint: str) -> Self | None:
        """None if they were counted by another model, machine or release."""
        try:
            packed = msgspec.msgpack.decode(content, type=_Packed)
        except msgspec.DecodeError:
            return None
        if (packed.version, packed.fingerprint) != (VERSION, fingerprint):
            return None
        b = np.frombuffer(packed.b).reshape(-1, len(packed.classes))
        statistics = Statistics.unpack(np.frombuffer(packed.triangle), b, features.manifest.mixing)
        sums = cls(features, statistics)
        sums.classes, sums.traces = packed.classes, packed.traces
        sums._taken_out += np.frombuffer(packed.taken_out)
        return sums

    def pack(self, fingerprint: str) -> bytes:
        arrays = self.statistics.triangle(), self.statistics.b.ravel(), self._taken_out
        triangle, b, taken_out = (array.data for array in arrays)
        packed = _Packed(VERSION, fingerprint, triangle, b, taken_out, self.classes, self.traces)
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
                self.traces[lesson.id] = LessonDigest(lesson.label, str(error))
                continue
            if lesson.label not in self.classes:
                self.classes.append(lesson.label)
                self.statistics.add_class()
            for hidden, weights in rows.parts():
                waiting.append((hidden, weights, self.classes.index(lesson.label)))
                if sum(len(part[0]) for part in waiting) >= ROWS_PER_PRODUCT:
                    self._count(waiting)
            self.traces[lesson.id] = rows.trace
            if len(self.traces) % ROWS_PER_PRODUCT == 0:
                trim(self.traces, self.features)
        self._count(waiting)
        trim(self.traces, self.features)

    def remove(self, lesson: Lesson) -> bool:
        """Take a lesson out. False, with the sums spoilt, if that would not be exact."""
        trace = self.traces.pop(lesson.id)
        self.changed_rows += ROWS_PER_PRODUCT
        if trace.unusable or len(self.classes) >= MAX_CLASSES:  # another may now find room
            return bool(trace.unusable)
        rows = self.features.rows_of(lesson)
        if rows.trace.checksum != trace.checksum:
            return False
        before = self.statistics.a.diagonal().copy()
        for hidden, weights in rows.parts():
            labels = np.full(len(hidden), self.classes.index(lesson.label))
            self.statistics.add(hidden, labels, weights, sign=-1)
        self._taken_out += before - self.statistics.a.diagonal()
        taught = (each.label for each in self.traces.values() if not each.unusable)
        classes = list(dict.fromkeys([*self.features.manifest.classes, *taught]))
        self.statistics.b = self.statistics.b[:, [self.classes.index(name) for name in classes]]
        self.classes = classes
        return bool((self._taken_out <= MOST_TAKEN_OUT * self.statistics.a.diagonal()).all())

    def refill(self, lessons_of: Callable[[list[str]], Iterable[Lesson]]) -> None:
        """Cut again the few lessons that an undo made newer, and so due more references."""
        for lesson in lessons_of(trim(self.traces, self.features)):
            self.traces[lesson.id] = self.features.rows_of(lesson).trace
        trim(self.traces, self.features)

    def _count(self, waiting: list[tuple[Floats32, Floats, int]]) -> None:
        """Add many short lessons in one product, and empty the list."""
        if waiting:
            hidden, weights, labels = zip(*waiting, strict=True)
            each = np.repeat(labels, list(map(len, hidden)))
            self.statistics.add(np.concatenate(hidden), each, np.concatenate(weights))
            self.changed_rows += len(each)
            waiting.clear()


def trim(traces: Digests, features: Features) -> list[str]:
    """Drop the references that older lessons are not due. Gives the lessons that have too few."""
    point_bytes = features.novelty.references[0].nbytes if features.novelty else 0
    level_bytes = features.normal.references[0].nbytes if features.normal else 0
    wanting = []
    for age, (lesson_id, trace) in enumerate(reversed(traces.items())):
        halvings = (age // WHOLE_TRACES).bit_length()
        points = -(-trace.counts[0] >> halvings) * point_bytes
        levels = -(-trace.counts[1] >> halvings) * level_bytes
        trace.points, trace.levels = trace.points[:points], trace.levels[:levels]
        if len(trace.points) < points or len(trace.levels) < levels:
            wanting.append(lesson_id)
    return wanting


def check_room_for(label: str, classes: list[str]) -> None:
    if label not in classes and len(classes) >= MAX_CLASSES:
        raise FieldelmError(f"A model has at most {MAX_CLASSES} classes. Undo one first.")
