"""A model's fixed part, which turns a lesson into rows for the readout and into references."""

import hashlib
import zlib
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from edge.arrays import Floats, Floats32
from edge.contract import ContractError
from edge.model.file import ModelFile
from edge.model.graph import RUNTIME_VERSION, Graph
from edge.model.lesson import Lesson
from edge.model.manifest import Manifest
from edge.model.references import covering
from edge.signals.faults import Fault, profile_of
from edge.signals.grid import Place
from edge.signals.long_takes import lesson_places
from edge.signals.windows import Cutter

MOST_WINDOWS = 20_000  # of one lesson; a longer one is cut with a longer hop
ROWS_AT_A_TIME = 2048
NOVELTY_REFERENCES, NORMAL_REFERENCES = 32, 128  # of one lesson
UNLEARNABLE = {"missing": 0.0, "unit": 0.5, "gravity": 0.5}  # past this share of the windows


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
    trace: LessonDigest
    weights: Floats
    faults: list[list[Fault]]
    parts: Callable[[], Iterator[tuple[Floats32, Floats]]]  # hidden rows, with their weights


class Features:
    """It does not hold on to its file, most of which is needed only to start again."""

    def __init__(self, file: ModelFile) -> None:
        self.manifest = _with_gravity_known(file)
        self.graph = Graph(file.graph)
        self.novelty, self.normal = file.novelty, file.normal()
        self.probes = file.probes

    def fingerprint(self, file: ModelFile) -> str:
        """Changes if this machine or its libraries may turn a lesson into other rows."""
        facts = f"{file.id} {RUNTIME_VERSION} {np.__version__}"
        rows = self.graph.hidden(file.known_inputs).tobytes()
        return hashlib.sha256(facts.encode() + rows).hexdigest()

    def rows_of(self, lesson: Lesson) -> Rows:
        """Raises FieldelmError, with the reason, if this model cannot learn the lesson."""
        cutter, normal = Cutter.of(lesson.signals, self.manifest.contract), self.normal
        places, weights = self._places(cutter, lesson.label)
        is_normal = normal is not None and lesson.label in normal.spec.normal
        is_short, stride = len(places) <= ROWS_AT_A_TIME, -(-len(places) // NOVELTY_REFERENCES)
        kept, sampled, levels, checksum = [], [], [], zlib.crc32(weights.tobytes())
        faults: list[list[Fault]] = []
        for cut in cutter.batches(places):
            hidden = self.graph.hidden(cut.inputs)
            levels += [normal.levels(cut.inputs)] if normal and is_normal else []
            if not all(np.isfinite(rows).all() for rows in [hidden, *levels[-1:]]):
                raise ContractError("The lesson's values are too large. Check their unit.")
            kept += [hidden] * is_short
            sampled.append(hidden[-len(faults) % stride :: stride].copy())
            faults += cut.faults
            checksum = zlib.crc32(hidden.tobytes(), checksum)
        refuse_faults(faults, UNLEARNABLE)
        trace = self._trace(lesson.label, checksum, np.concatenate(sampled), levels)
        if is_short:
            whole = np.concatenate(kept), weights
            return Rows(lesson.id, trace, weights, faults, lambda: iter([whole]))
        return Rows(lesson.id, trace, weights, faults, lambda: self._parts(cutter, places, weights))

    def _places(self, cutter: Cutter, label: str) -> tuple[list[Place], Floats]:
        manifest, teaching = self.manifest, self.manifest.teaching
        places = lesson_places(cutter, teaching.hop_s, label in manifest.states)
        if not places:
            raise ContractError(
                "The lesson is shorter than the model's window. Teach at least "
                f"{manifest.contract.window.seconds:g} s without a gap.",
                "too_short",
            )
        weights = lesson_weights(places, label, manifest)
        stride = -(-len(places) // MOST_WINDOWS)
        return places[::stride], np.add.reduceat(weights, range(0, len(places), stride))

    def _parts(
        self, cutter: Cutter, places: Sequence[Place], weights: Floats
    ) -> Iterator[tuple[Floats32, Floats]]:
        """The rows of a long lesson are worked out again, as they would fill a small Pi."""
        for first in range(0, len(places), ROWS_AT_A_TIME):
            rows = slice(first, first + ROWS_AT_A_TIME)
            cuts = cutter.batches(places[rows], check=False)
            yield np.concatenate([self.graph.hidden(cut.inputs) for cut in cuts]), weights[rows]

    def _trace(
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


def refuse_faults(faults: list[list[Fault]], tolerated_shares: dict[str, float]) -> None:
    """Refuse a lesson in which a kind of fault touches more than its share of the windows."""
    for kind, share in tolerated_shares.items():
        found = [next((f for f in window if f.kind == kind), None) for window in faults]
        touched = [fault for fault in found if fault]
        if len(touched) > share * len(faults):
            raise ContractError(f"Cannot learn from {touched[0].sensor}. {touched[0].message}")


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
    """A weight for each window.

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
