"""A model's fixed part, which turns a lesson into rows for the readout and into references."""

import dataclasses
import hashlib
import math
import zlib
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from edge.arrays import Floats, Floats32
from edge.contract import ContractError
from edge.model.file import ModelFile
from edge.model.graph import RUNTIME_VERSION, Graph
from edge.model.lesson import Lesson
from edge.model.manifest import NORMAL, Manifest
from edge.model.readout import Statistics
from edge.model.records import Labelled, Records
from edge.model.references import covering
from edge.signals.faults import Fault, profile_of
from edge.signals.grid import Place
from edge.signals.long_takes import lesson_places
from edge.signals.signal import Signals
from edge.signals.windows import Cut, Cutter

MOST_WINDOWS = 20_000  # of one lesson; a longer one is cut with a longer hop
ROWS_AT_A_TIME = 2048
NO_CLASS = ""  # the label of a lesson that only shows what is normal, and gives no rows
NOVELTY_REFERENCES, NORMAL_REFERENCES = 32, 128  # of one lesson
# The share of a lesson's windows that may show each fault: of any lesson, and of a new one
UNLEARNABLE = {"missing": 0.0, "unit": 0.5, "gravity": 0.5}
TOLERATED = UNLEARNABLE | {"frozen": 0.0, "chessboard": 0.25, "clipping": 0.5}


Parts = Callable[[], Iterator[tuple[Floats32, Floats]]]


class LessonDigest(Struct, array_like=True, gc=False):
    """What is kept of a lesson once its rows have been counted."""

    label: str
    unusable: str | None = None  # why this model cannot learn it
    checksum: int = 0  # of its rows
    counts: tuple[int, int] = (0, 0)  # of the references below, before any were dropped
    points: bytes = b""  # float32 references for the novelty, the most telling first
    levels: bytes = b""  # likewise, for the anomaly score


class Rows(NamedTuple):
    """A lesson as one model sees it."""

    id: str
    digest: LessonDigest
    weights: Floats
    faults: list[list[Fault]]
    parts: Parts  # hidden rows, with their weights
    sample: Callable[[int], Cut]  # so many of its windows, evenly spread


class Features:
    """A model's graphs and references, with its classes under today's names.

    It does not hold on to its file, most of which is needed only to start again.
    """

    def __init__(self, file: ModelFile) -> None:
        self.manifest = _renamed(_with_gravity_known(file), file.records)
        self.names = {name: file.records.renamed(name) for name in file.manifest.classes}
        self.new_names = file.records.new_names()
        self.graph = Graph(file.graph)
        self.novelty, self.normal = file.novelty, file.normal()
        if self.normal and self.manifest.anomaly:
            self.normal = dataclasses.replace(self.normal, spec=self.manifest.anomaly)
        self.probes, self.records = file.probes, file.records

    def merged(self, columns: Floats) -> Floats:
        """Turn a column for each class as it was trained into one for each of today's."""
        classes = self.manifest.classes
        return columns @ np.eye(len(classes))[[classes.index(x) for x in self.names.values()]]

    def statistics(self, file: ModelFile) -> Statistics:
        """Give a fresh copy of the host's A and B."""
        statistics = file.statistics()
        statistics.b = self.merged(statistics.b)
        return statistics

    def labels(self, records: Records, lessons: Sequence[Labelled]) -> dict[str, str]:
        """Give the label under which this model learns each lesson that counts, by its id.

        A baseline joins the model's normal class. If it has several, none can be told.
        """
        classes, anomaly = self.manifest.classes, self.manifest.anomaly
        labels, baseline = records.labels(lessons), NORMAL
        if classes and NORMAL not in classes:
            baseline = anomaly.normal[0] if anomaly and len(anomaly.normal) == 1 else NO_CLASS
        waiting = records.waiting(labels, classes)
        for key, label in labels.items():
            if label == NORMAL and records.set_of(key):
                labels[key] = baseline
        return {key: label for key, label in labels.items() if key not in waiting}

    def fingerprint(self, file: ModelFile) -> str:
        """Give a digest of all that decides which rows a lesson gives, libraries included."""
        facts = f"{file.id} {self.new_names} {RUNTIME_VERSION} {np.__version__}"
        rows = self.graph.hidden(file.known_inputs).tobytes()
        return hashlib.sha256(facts.encode() + rows).hexdigest()

    def rows_of(self, lesson: Lesson) -> Rows:
        """Cut a lesson into rows; raises FieldelmError, with the reason, if it cannot be."""
        cutter, normal = Cutter.of(lesson.signals, self.manifest.contract), self.normal
        places, weights = self._places(cutter, lesson.label or NORMAL)
        is_normal = normal is not None and normal.spec.includes(lesson.label or NORMAL)
        is_short, stride = (
            len(places) <= ROWS_AT_A_TIME,
            math.ceil(len(places) / NOVELTY_REFERENCES),
        )
        kept, sampled, levels, checksum = [], [], [], zlib.crc32(weights.tobytes())
        faults: list[list[Fault]] = []
        for cut in cutter.batches(places):
            hidden = self.graph.hidden(cut.inputs)
            if normal and is_normal:
                levels.append(normal.levels(cut.inputs))
            if not all(np.isfinite(rows).all() for rows in [hidden, *levels[-1:]]):
                raise ContractError("The lesson's values are too large. Check their unit.")
            if is_short:
                kept.append(hidden)
            sampled.append(hidden[-len(faults) % stride :: stride].copy())
            faults += cut.faults
            checksum = zlib.crc32(hidden.tobytes(), checksum)
        _refuse_faults(faults, UNLEARNABLE)
        digest = self._digest(lesson.label, checksum, np.concatenate(sampled), levels)
        parts: Parts = partial(self._parts, cutter, places, weights)
        if lesson.label == NO_CLASS:
            parts = partial(iter, [])
        elif is_short:
            parts = partial(iter, [(np.concatenate(kept), weights)])
        return Rows(lesson.id, digest, weights, faults, parts, partial(_spread, cutter, places))

    def _places(self, cutter: Cutter, label: str) -> tuple[list[Place], Floats]:
        places = _places_of(cutter, self.manifest, label)
        weights = lesson_weights(places, label, self.manifest)
        stride = math.ceil(len(places) / MOST_WINDOWS)
        return places[::stride], np.add.reduceat(weights, range(0, len(places), stride))

    def _parts(
        self, cutter: Cutter, places: Sequence[Place], weights: Floats
    ) -> Iterator[tuple[Floats32, Floats]]:
        """The rows of a long lesson are worked out again, as they would fill a small Pi."""
        for first in range(0, len(places), ROWS_AT_A_TIME):
            rows = slice(first, first + ROWS_AT_A_TIME)
            cuts = cutter.batches(places[rows], check=False)
            yield np.concatenate([self.graph.hidden(cut.inputs) for cut in cuts]), weights[rows]

    def _digest(
        self, label: str, checksum: int, hidden: Floats32, levels: list[Floats32]
    ) -> LessonDigest:
        points = normal = hidden[:0]
        if self.novelty:
            points = self.novelty.embedding.points(hidden)
            points = points[covering(points, NOVELTY_REFERENCES)]
        if levels:
            normal = np.concatenate(levels)
            normal = normal[covering(normal, NORMAL_REFERENCES)]
        counts = len(points), len(normal)
        return LessonDigest(label, None, checksum, counts, points.tobytes(), normal.tobytes())


def check_faults(faults: list[list[Fault]], manifest: Manifest, label: str | None) -> None:
    """Refuse a new lesson whose sensor was faulty. With no ``label``, if it can have none.

    A machine's fault may well be violent enough to clip the sensor, and can be taught as one.
    """
    is_fault = manifest.anomaly and not manifest.anomaly.includes(label or "")
    _refuse_faults(faults, TOLERATED | {"clipping": 1.0} if is_fault else TOLERATED)


def some_windows(signals: Signals, manifest: Manifest, most: int) -> Cut:
    """Cut a few of the windows that a lesson of these signals would have, evenly spread."""
    cutter = Cutter.of(signals, manifest.contract)
    return _spread(cutter, _places_of(cutter, manifest, None), most)


def _spread(cutter: Cutter, places: Sequence[Place], most: int) -> Cut:
    chosen = np.linspace(0, len(places) - 1, min(len(places), most))
    return cutter.cut([places[round(index)] for index in chosen])


def _places_of(cutter: Cutter, manifest: Manifest, label: str | None) -> list[Place]:
    # Squeezing normal running into one take would shift its tones. Older files keep their rows.
    is_running = manifest.format_version >= 3 and label in (NORMAL, *_watched(manifest))
    if is_running and (places := cutter.places(manifest.teaching.hop_s, stream=True)):
        return places
    if places := lesson_places(cutter, manifest.teaching.hop_s, label in manifest.states):
        return places
    raise ContractError(
        "The lesson is shorter than the model's window. Teach at least "
        f"{manifest.contract.window.seconds:g} s without a gap.",
        "too_short",
    )


def _watched(manifest: Manifest) -> tuple[str, ...]:
    return manifest.anomaly.normal if manifest.anomaly and manifest.anomaly.watches else ()


def _refuse_faults(faults: list[list[Fault]], tolerated_shares: dict[str, float]) -> None:
    """Refuse a lesson in which a kind of fault touches more than its share of the windows."""
    for kind, share in tolerated_shares.items():
        found = [next((f for f in window if f.kind == kind), None) for window in faults]
        touched = [fault for fault in found if fault]
        if len(touched) > share * len(faults):
            raise ContractError(f"Cannot learn from {touched[0].sensor}. {touched[0].message}")


def _renamed(manifest: Manifest, records: Records) -> Manifest:
    """Of two classes that were merged, the one that kept its name keeps its event rule."""

    def names(trained: Sequence[str]) -> tuple[str, ...]:
        return tuple(dict.fromkeys(map(records.renamed, trained)))

    anomaly, events = manifest.anomaly, manifest.events
    if anomaly:
        anomaly = replace(anomaly, normal=names(anomaly.normal))
    if events:
        kept = {name: x for name, x in events.classes.items() if records.renamed(name) == name}
        rules = {records.renamed(name): x for name, x in events.classes.items()} | kept
        events = replace(events, background=names(events.background), classes=rules)
    return replace(manifest, classes=names(manifest.classes), anomaly=anomaly, events=events)


def _with_gravity_known(file: ModelFile) -> Manifest:
    """The oldest files do not say whether their data lacked gravity, but hold windows of it."""
    contract, sensors = file.manifest.contract, []
    for spec in contract.sensors:
        if spec.profile.lacks_gravity is None and not spec.shape:
            lacks = profile_of(file.known_inputs[spec.name].astype(float), spec).lacks_gravity
            lacks = lacks and not spec.profile.resting_magnitude
            spec = replace(spec, profile=replace(spec.profile, lacks_gravity=lacks))
        sensors.append(spec)
    return replace(file.manifest, contract=replace(contract, sensors=tuple(sensors)))


def lesson_weights(places: Sequence[Place], label: str, manifest: Manifest) -> Floats:
    """Give each window of a lesson its weight.

    Overlapping windows repeat each other, so an unbroken stretch weighs as many windows as would
    cover it end to end, up to a limit, and its windows share that.
    """
    teaching, window = manifest.teaching, manifest.contract.window
    weight = teaching.window_weight if label in manifest.classes else teaching.new_class_weight
    segment = np.cumsum([place.starts_segment for place in places])
    sharing = np.bincount(segment)[segment]
    covered = 1 + (sharing - 1) * min(1.0, teaching.hop_s / window.seconds)
    weights: Floats = weight * np.minimum(covered, teaching.full_weight_windows) / sharing
    return weights
