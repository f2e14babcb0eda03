"""What a model file holds, and how it is built. ``archive`` reads and writes the zip."""

import hashlib
import io
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from edge.arrays import Floats32, Ints, Windows
from edge.model.lesson import Lesson
from edge.model.manifest import Manifest
from edge.model.novelty import Embedding, Novelty
from edge.model.readout import Statistics
from edge.model.records import NO_RECORDS, Records
from firmware_bridge.errors import ModelRefusedError

if TYPE_CHECKING:
    from edge.model.anomaly import Normal

GRAPH = "model.onnx"
TRIANGLE, TARGETS = "readout/a_upper.npy", "readout/b.npy"
PROJECTION, CENTRE = "novelty/projection.npy", "novelty/centre.npy"
REFERENCES, REFERENCE_LABELS = "novelty/references.npy", "novelty/labels.npy"
LEVELS_GRAPH, NORMAL_LEVELS = "anomaly/levels.onnx", "anomaly/references.npy"
PROBES, PROBE_LABELS = "probes/hidden.npy", "probes/labels.npy"
LESSONS = "lessons/"
MAX_KNOWN_INPUTS = 16


@dataclass(frozen=True, eq=False)
class ModelFile:
    """A model as it was trained. Lessons and their records ride along, outside A and B."""

    manifest: Manifest
    document: Mapping[str, Any]  # the manifest as written, so that saving keeps the id
    members: Mapping[str, bytes]  # all but the manifest and the lessons
    lessons: tuple[Lesson, ...] = ()  # as they were given
    records: Records = NO_RECORDS

    @classmethod
    def build(
        cls,
        manifest: Manifest,
        graph: bytes,
        statistics: Statistics,
        known_inputs: Windows,
        novelty: Novelty | None = None,
        lessons: Sequence[Lesson] = (),
        normal: "Normal | None" = None,
        probes: tuple[Floats32, Ints] | None = None,
    ) -> "ModelFile":
        """Make a file, with its hashes and id. ``known_inputs`` go with the ``known_scores``."""
        arrays: dict[str, NDArray[Any]] = {TRIANGLE: statistics.triangle(), TARGETS: statistics.b}
        arrays |= {_known(name): array.astype("<f4") for name, array in known_inputs.items()}
        if novelty:
            arrays[PROJECTION] = novelty.embedding.projection.astype("<f4")
            arrays[CENTRE] = novelty.embedding.centre.astype("<f4")
            arrays[REFERENCES] = novelty.references.astype("<f4")
            arrays[REFERENCE_LABELS] = novelty.labels.astype("<i4")
        if probes:
            arrays[PROBES] = probes[0].clip(-6e4, 6e4).astype("<f2")
            arrays[PROBE_LABELS] = probes[1].astype("<i4")
        graphs = {GRAPH: graph}
        if normal:
            graphs[LEVELS_GRAPH] = normal.onnx
            arrays[NORMAL_LEVELS] = normal.references.astype("<f4")
        members = graphs | {name: _npy(array) for name, array in arrays.items()}
        document = msgspec.json.decode(msgspec.json.encode(manifest))
        document["hashes"] = {name: digest(content) for name, content in members.items()}
        document["id"] = model_id(document)
        return cls(msgspec.convert(document, Manifest), document, members, tuple(lessons))

    @property
    def id(self) -> str:
        """Names the trained model; lessons do not change it."""
        return self.manifest.id

    @property
    def graph(self) -> bytes:
        """The ONNX graph from windows to ``hidden`` and ``scores``."""
        return self._member(GRAPH)

    @property
    def graphs(self) -> list[bytes]:
        """Every graph that the model runs, to be screened first."""
        return [self.graph, self._member(LEVELS_GRAPH)] if self.manifest.anomaly else [self.graph]

    @property
    def known_inputs(self) -> Windows:
        """The windows whose untaught scores are in the manifest."""
        count = len(self.manifest.known_scores)
        return {
            spec.name: self._array(_known(spec.name), "<f4", (count, *spec.input_shape))
            for spec in self.manifest.contract.sensors
        }

    @property
    def novelty(self) -> Novelty | None:
        """The training windows that ``unknown`` is measured from."""
        if PROJECTION not in self.members:
            return None
        limits = np.array(self.manifest.calibration.unknown_distances)
        if len(limits) != len(self.manifest.classes):
            raise damaged("its calibration does not fit its classes")
        projection = self._array(PROJECTION, "<f4", (self.manifest.hidden, None))
        embedding = Embedding(projection, self._array(CENTRE, "<f4", projection.shape[1:]))
        references = self._array(REFERENCES, "<f4", (None, projection.shape[1] + 1))
        labels = self._array(REFERENCE_LABELS, "<i4", (len(references),))
        return Novelty(embedding, references, labels, limits)

    @property
    def probes(self) -> tuple[NDArray[np.float16], Ints] | None:
        """The hidden rows and classes of some training windows, to see what lessons do to them."""
        if PROBES not in self.members:
            return None
        hidden = self._array(PROBES, "<f2", (None, self.manifest.hidden))
        return hidden, self._array(PROBE_LABELS, "<i4", (len(hidden),))

    def normal(self) -> "Normal | None":
        """Load what the host's data showed to be normal, if the model has an anomaly score."""
        from edge.model.anomaly import Normal  # it imports onnxruntime
        from edge.model.graph import Graph

        if not (spec := self.manifest.anomaly):
            return None
        references = self._array(NORMAL_LEVELS, "<f4", (None, len(spec.levels))).copy()
        onnx, inputs = self._member(LEVELS_GRAPH), self.known_inputs
        normal = Normal(spec, onnx, Graph(onnx), references)
        levels, shape = normal.levels(inputs), (len(self.manifest.known_scores), len(spec.levels))
        if levels.shape != shape or not np.isfinite(levels).all():
            raise damaged("its anomaly graph does not fit its references")
        return normal

    def statistics(self) -> Statistics:
        """A fresh copy of the host's A and B."""
        hidden, classes = self.manifest.hidden, len(self.manifest.classes)
        triangle = self._array(TRIANGLE, "<f8", (hidden * (hidden + 1) // 2,))
        targets = self._array(TARGETS, "<f8", (hidden, classes))
        return Statistics.unpack(triangle, targets, self.manifest.mixing)

    def with_lessons(
        self, lessons: Sequence[Lesson], records: Records | None = None
    ) -> "ModelFile":
        """Give the same model with these lessons, and with other records if they are given."""
        return replace(self, lessons=tuple(lessons), records=records or self.records)

    def check_id(self) -> None:
        """Refuse a file whose id is not the digest of its content."""
        if model_id(self.document) != self.id:
            raise damaged("its manifest was changed after training")

    def _member(self, name: str) -> bytes:
        if name not in self.members:
            raise damaged(f"it lacks {name}")
        return self.members[name]

    def _array(self, name: str, dtype: str, shape: tuple[int | None, ...]) -> NDArray[Any]:
        """A view of a member. np.load would copy it, and believe the size that it claims."""
        content = self._member(name)
        stream = io.BytesIO(content)
        npy: Any = np.lib.format
        try:
            npy.read_magic(stream)
            found, by_columns, found_type = npy.read_array_header_1_0(stream)
            array = np.frombuffer(content, dtype, offset=stream.tell()).reshape(found)
        except Exception as error:  # the header's parser raises many kinds
            raise damaged(f"{name} is not a {np.dtype(dtype).name} array") from error
        sizes = zip(shape, found, strict=False)
        fits = len(found) == len(shape) and all(size in (None, got) for size, got in sizes)
        is_empty = not array.size and self.manifest.classes and name != NORMAL_LEVELS
        if by_columns or found_type != dtype or not fits or is_empty:
            raise damaged(f"{name} is {found_type} {found}, which does not fit the manifest")
        if not np.isfinite(array).all():
            raise damaged(f"{name} holds NaN or infinity")
        return array


def damaged(cause: str) -> ModelRefusedError:
    """Make the error for a model file that cannot be used."""
    return ModelRefusedError(f"The model file is damaged: {cause}. Copy it again, or retrain.")


def digest(content: bytes) -> str:
    """Give the SHA-256 of some bytes, in hexadecimal digits."""
    return hashlib.sha256(content).hexdigest()


def model_id(document: Mapping[str, Any]) -> str:
    """Give the digest of a manifest, without its lessons."""
    hashes = {name: h for name, h in document["hashes"].items() if not name.startswith(LESSONS)}
    text = json.dumps({**document, "id": "", "hashes": hashes}, sort_keys=True)
    return digest(text.encode())[:12]


def _known(sensor: str) -> str:
    return f"known/{sensor}.npy"


def _npy(array: NDArray[Any]) -> bytes:
    stream = io.BytesIO()
    np.save(stream, np.ascontiguousarray(array), allow_pickle=False)
    return stream.getvalue()
