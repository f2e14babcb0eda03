"""Train, export, stream, meet something new, learn it: the demo's steps, as lines to print."""

import itertools
import statistics
import time
from collections.abc import Generator, Iterator
from pathlib import Path

from msgspec.structs import asdict

from edge.files import write_atomically
from edge.model.archive import write_model_file
from edge.progress import Progress
from edge.protocol.lessons import Last, Teach
from export.api.to_onnx import to_onnx
from export.datasets import Dataset
from export.demo.data import CONDITIONS, HEAVY_LOAD, KNOWN, NOVEL, training_recordings
from export.demo.rig import Reply, Rig
from export.fitting.settings import Settings
from export.training.trainer import train_model

WINDOW_S, SCORED_S, TAUGHT_S = 1.0, 4.0, 4.0
STREAMED_S = 2 * len(CONDITIONS) * (SCORED_S + WINDOW_S + 0.5)
FASTEST = 10.0
HEALTHY, WATCHED_S = "running", 6.0


def speed_for(seconds: float) -> float:
    """How much faster than life the stream must run for the story to take this long."""
    return min(FASTEST, max(1.0, STREAMED_S / seconds))


def train_and_export(folder: Path, progress: Progress, only_healthy: bool = False) -> Reply:
    recordings = [one for one in training_recordings() if one.label == HEALTHY or not only_healthy]
    dataset, settings = Dataset(recordings, [], []), Settings(window=WINDOW_S)
    training = train_model(dataset, settings, progress, score=False)  # the stream will score it
    model, graph = folder / "motor.felm", folder / "motor.onnx"
    write_model_file(model, training.file)
    write_atomically(graph, to_onnx(training.model).SerializeToString())
    return {
        "path": model,
        "takes": len(recordings),
        "classes": training.model.classes,
        "model_bytes": model.stat().st_size,
        "onnx_bytes": graph.stat().st_size,
    }


def stream_and_teach(rig: Rig) -> Iterator[Reply]:
    """Lines of type ``scene``, ``window``, ``taught`` and, last, ``result``."""
    before = yield from _score(rig, [*KNOWN, NOVEL])
    lesson = asdict(rig.service.router.call(Teach(NOVEL, Last(TAUGHT_S), new=True)))
    yield {"type": "taught"} | lesson
    after = yield from _score(rig, [*KNOWN, NOVEL])
    yield {"type": "result", "new_class": NOVEL, "before": before, "after": after}


def watch_and_teach(rig: Rig) -> Iterator[Reply]:
    """A new load is taught as normal, and a fault by its name. The lines are as above."""
    scenes = []
    for condition, label in ((HEAVY_LOAD, HEALTHY), (NOVEL, NOVEL)):
        for scene in (HEALTHY, condition):
            yield {"type": "scene", "label": scene, "known": scene == HEALTHY}
            before = yield from _median_anomaly(rig.show(scene, WATCHED_S))
        yield {"type": "taught"} | asdict(
            rig.service.router.call(Teach(label, Last(WATCHED_S), new=True))
        )
        after = yield from _median_anomaly(rig.follow(WATCHED_S))
        scenes.append({"motor": condition, "taught": label, "before": before, "after": after})
    yield {"type": "result", "anomaly": scenes}


def _median_anomaly(lines: Iterator[Reply]) -> Generator[Reply, None, float]:
    scores = []
    for line in lines:
        scores += [line["anomaly"]] if line["type"] == "window" else []
        yield line
    return float(statistics.median(scores))


def _score(rig: Rig, labels: list[str]) -> Generator[Reply, None, Reply]:
    """Each scene is simulated afresh, so no window that is scored was taught."""
    right = {}
    for label in labels:
        yield {"type": "scene", "label": label, "known": label in rig.service.status().classes}
        windows = []
        for line in rig.show(label, SCORED_S):
            windows += [line] * (line["type"] == "window")
            yield line
        right[label] = sum(line["label"] == label for line in windows) / len(windows)
    return {"accuracy": sum(right.values()) / len(right), "recall": right}


KNOWN_S, NOVEL_S = 7.0, 20.0


def tour(rig: Rig, seconds: float | None) -> Iterator[Reply]:
    """A line of type ``scene`` at each change, for ``seconds`` or for ever."""
    end = time.monotonic() + (seconds or float("inf"))
    for label in itertools.cycle([*KNOWN, NOVEL]):
        yield {"type": "scene", "label": label, "known": label in KNOWN}
        for _ in rig.show(label, KNOWN_S if label in KNOWN else NOVEL_S):
            if time.monotonic() > end:
                return
