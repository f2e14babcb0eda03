"""A model brought to life: its fixed features, and a readout that has learned some lessons."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from edge.arrays import Floats
from edge.model.anomaly import Normal
from edge.model.features import Features, Rows, check_faults
from edge.model.file import ModelFile, damaged
from edge.model.graph import Graph
from edge.model.lesson import Lesson
from edge.model.manifest import Manifest
from edge.model.novelty import Novelty
from edge.model.readout import Readout
from edge.model.records import Records
from edge.model.sums import Sums, check_room_for, trim
from firmware_bridge.errors import ModelRefusedError

KNOWN_ANSWER_TOLERANCE = 1e-2  # float32 features differ a little between machines


@dataclass(frozen=True, eq=False)
class Snapshot:
    """All that classifying needs. It never changes, so a stream may hold it while lessons land."""

    manifest: Manifest
    graph: Graph
    classes: tuple[str, ...]
    beta: Floats
    novelty: Novelty | None
    normal: Normal | None = None
    renamed: dict[str, str] = field(default_factory=dict)  # today's class, by a name it once had


class Learner:
    """Keeps beta equal to a batch fit on the host's data plus the lessons given."""

    def __init__(self, sums: Sums) -> None:
        """Takes over the sums' memory, so they cannot be used afterwards."""
        self.features, self.classes, self._digests = sums.features, sums.classes, sums.digests
        self.manifest, self.graph = self.features.manifest, self.features.graph
        try:
            self._readout = Readout(sums.statistics)
        except np.linalg.LinAlgError as error:
            raise damaged("its readout statistics have no solution") from error

    @classmethod
    def of(cls, file: ModelFile, lessons: Iterable[Lesson] = ()) -> Self:
        """Load a model, and learn these lessons as they are labelled."""
        return cls(Sums.of(file, Features(file), lessons))

    @property
    def beta(self) -> Floats:
        """The readout, (hidden, classes)."""
        return self._readout.beta

    @property
    def labels(self) -> dict[str, str]:
        """The label of each lesson that it was given, by id."""
        return {key: digest.label for key, digest in self._digests.items()}

    @property
    def unusable(self) -> dict[str, str]:
        """By lesson id, why this model cannot learn it."""
        return {key: digest.unusable for key, digest in self._digests.items() if digest.unusable}

    def snapshot(self, records: Records | None = None) -> Snapshot:
        """Give the model as it stands now. Give ``records`` if they are newer than its file's."""
        novelty, normal = self.features.novelty, self.features.normal
        records, classes = records or self.features.records, tuple(self.classes)
        trim(self._digests, self.features)
        if digests := self._digests.values():
            novelty = novelty and novelty.including([(x.label, x.points) for x in digests])
            sets = [bool(records.set_of(key)) for key in self._digests]
            levels = zip((each.levels for each in digests), sets, strict=True)
            normal = normal and normal.including(list(levels))
        renamed = {old: new for old, new in records.later_names().items() if old not in classes}
        return Snapshot(self.manifest, self.graph, classes, self.beta, novelty, normal, renamed)

    def admit(self, lesson: Lesson) -> Rows:
        """Give a new lesson's rows, or raise the reason why it may not become a lesson.

        Every new lesson comes through here. A stored one does not, so it outlasts stricter checks.
        """
        check_room_for(lesson.label, self.classes)
        rows = self.features.rows_of(lesson)
        check_faults(rows.faults, self.manifest, lesson.label)
        return rows

    def learn(self, rows: Rows) -> None:
        """Learn a lesson's rows by OS-ELM."""
        if rows.digest.label not in self.classes:
            self.classes.append(rows.digest.label)
            self._readout.add_class()
        for hidden, weights in rows.parts():
            labels = np.full(len(hidden), self.classes.index(rows.digest.label))
            self._readout.update(hidden, labels, weights)
        self._digests[rows.id] = rows.digest

    def check_known_answers(self, file: ModelFile) -> None:
        """Refuse a model whose graph or untaught readout does not answer as on the host."""
        inputs, known = file.known_inputs, np.array(self.manifest.known_scores)
        hidden = self.graph.hidden(inputs)
        if hidden.shape != (len(known), self.manifest.hidden) or hidden.dtype != np.float32:
            raise damaged("its graph does not fit its readout")
        pairs = [(hidden @ self.beta, self.features.merged(known))]
        if self.manifest.classes:  # or else the graph has no scores
            pairs.append((self.graph.run("scores", inputs).astype(float), known))
        for scores, known in pairs:
            tolerance = KNOWN_ANSWER_TOLERANCE * np.abs(known).max(initial=1.0)
            if scores.shape != known.shape or not (np.abs(scores - known) <= tolerance).all():
                raise ModelRefusedError(
                    "The model does not give its known answers on this machine. Copy it again "
                    "or retrain; if that does not help, run 'fieldelm doctor'."
                )
        file.check_id()
