"""The demo's second story: train, export, stream, meet something new, and learn it."""

import itertools
import statistics
import time
from pathlib import Path

from msgspec import Struct

from edge.files import write_atomically
from edge.model.archive import write_model_file
from edge.progress import Progress
from export.api.to_onnx import to_onnx
from export.datasets import Dataset
from export.demo.data import CONDITIONS, KNOWN, NOVEL, training_recordings
from export.demo.rig import Rig, Scene
from export.fitting.settings import Settings
from export.training.trainer import train_model

MODEL = "motor.felm"
WINDOW_S, SCORED_S, TAUGHT_S = 1.0, 4.0, 4.0
STREAMED_S = 2 * len(CONDITIONS) * (SCORED_S + WINDOW_S + 0.5)
KNOWN_S, NOVEL_S = 7.0, 20.0  # of a tour


class Trained(Struct):
    """What the model was trained on, and its size."""

    takes: int
    classes: list[str]
    model_bytes: int
    onnx_bytes: int


class Score(Struct):
    """The share of live windows that were labelled right, in all and for each condition."""

    accuracy: float
    recall: dict[str, float]


class Learned(Struct):
    """The scores before and after a new class was taught."""

    new_class: str
    before: Score
    after: Score


def train_and_export(folder: Path, progress: Progress) -> Trained:
    """Write ``MODEL``, and its graph beside it."""
    recordings, settings = training_recordings(), Settings(window=WINDOW_S)
    training = train_model(Dataset(recordings, [], []), settings, progress, score=False)
    graph = to_onnx(training.model).SerializeToString()
    write_model_file(folder / MODEL, training.file)
    write_atomically((folder / MODEL).with_suffix(".onnx"), graph)
    size = (folder / MODEL).stat().st_size
    return Trained(len(recordings), training.model.classes, size, len(graph))


def stream_and_teach(rig: Rig) -> Learned:
    """Score every condition, teach the new one, and score them again."""
    before = _score(rig)
    rig.teach(NOVEL, TAUGHT_S)
    return Learned(NOVEL, before, _score(rig))


def tour(rig: Rig, until: float) -> None:
    """Go round the conditions, for the user to teach the new one."""
    for label in itertools.cycle(CONDITIONS):
        if time.monotonic() > until:
            return
        rig.show(_scene(rig, label), KNOWN_S if label in KNOWN else NOVEL_S)


def _score(rig: Rig) -> Score:
    """Each scene is simulated afresh, so no window that is scored was taught."""
    recall = {
        label: statistics.fmean(x.label == label for x in rig.show(_scene(rig, label), SCORED_S))
        for label in CONDITIONS
    }
    return Score(statistics.fmean(recall.values()), recall)


def _scene(rig: Rig, label: str) -> Scene:
    is_new = label == NOVEL and len(rig.service.device.view.classes) == len(KNOWN)
    return Scene(label, "a fault that it has never seen, so it needs a new class" if is_new else "")
