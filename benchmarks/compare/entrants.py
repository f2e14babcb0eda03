"""Who is compared, and how each is trained and saved."""

import math
import pickle
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from aeon.classification.convolution_based import MiniRocketClassifier
from aeon.classification.interval_based import QUANTClassifier
from skl2onnx import to_onnx
from sklearn.ensemble import RandomForestClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks.compare import runners
from benchmarks.compare.spectral import spectral_features
from benchmarks.compare.tasks import Task
from edge.arrays import Windows
from edge.model.archive import write_model_file
from edge.progress import silent
from edge.signals.array_input import checked_arrays
from export.fitting.fitting import fit
from export.methods.auto.symmetry import best_symmetry, with_copies
from export.methods.base import Examples
from export.training.job import prepare
from export.training.trainer import train_model

OURS = "fieldelm"
Predictor = Callable[[Windows], np.ndarray]


class Form(NamedTuple):
    """A way to save a model, and to run it from the file."""

    save: Callable[[Any, Path], object]
    runner: type


@dataclass(frozen=True)
class Entrant:
    name: str
    needs: set[str]  # the sensors that a data set must have
    train: Callable[[Task, int], Any]
    form: Form
    exported: Form | None = None  # faster to run, but too slow to write for every fold
    compiles: bool = False  # on its first call, which is then not timed
    longest: float = math.inf  # samples in a window, past which it is too slow to try
    quick: Callable[[Task, int], Predictor] | None = None  # the same labels, with no file made

    @property
    def is_ours(self) -> bool:
        return self.name.startswith(OURS)


def names(examples: Examples) -> np.ndarray:
    return np.array(examples.classes)[examples.labels]


def _fieldelm(task: Task, seed: int) -> Any:
    return train_model(task.dataset, replace(task.settings, seed=seed), score=False).file


def _fieldelm_labels(task: Task, seed: int, only: tuple[str, ...] = ()) -> Predictor:
    """The exported graph and its readout. The rest of a model changes no label."""
    job = prepare(task.dataset, replace(task.settings, channels=only or task.settings.channels))
    fitted, classes = fit(job.method, job.examples, seed, silent), np.array(job.corpus.classes)

    def predict(windows: Windows) -> np.ndarray:
        hidden = fitted.graph.hidden(checked_arrays(windows, job.corpus.contract))
        return classes[(hidden @ fitted.beta).argmax(axis=1)]

    return predict


def _minirocket(task: Task, seed: int) -> Any:
    """Without overlap: its ridge step takes time as the cube of the number of windows."""
    series = task.windows.inputs["accel"].transpose(0, 2, 1)
    return MiniRocketClassifier(random_state=seed).fit(series, names(task.windows))


def _quant(task: Task, seed: int) -> Any:
    series = task.windows.inputs["accel"].transpose(0, 2, 1)
    return QUANTClassifier(random_state=seed).fit(series, names(task.windows))


def _on_spectra(task: Task, *steps: Any) -> Any:
    examples = task.overlapping_windows
    return make_pipeline(*steps).fit(spectral_features(examples.inputs["accel"]), names(examples))


def _network(task: Task, seed: int) -> Any:
    schedule = {"batch_size": 128, "learning_rate_init": 2e-3, "max_iter": 60}
    network = MLPClassifier((64, 32), alpha=0.3, random_state=seed, **schedule)
    return _on_spectra(task, StandardScaler(), network)


def _forest(task: Task, seed: int) -> Any:
    return _on_spectra(task, RandomForestClassifier(random_state=seed))


def _cnn(task: Task, seed: int) -> Any:
    """It gets the mirrored and turned copies that fieldelm chooses, and more steps for them."""
    from benchmarks.compare import cnn  # torch is installed apart, and only this entrant needs it

    examples, random = task.overlapping_windows, np.random.RandomState(seed)
    symmetry = best_symmetry(examples, random)
    return cnn.train(
        with_copies(examples, symmetry, random), seed, rounds=1 if symmetry == "none" else 2
    )


def _save_cnn(network: Any, path: Path) -> None:
    network.save(path)


def _save_model(file: Any, path: Path) -> None:
    write_model_file(path, file)


def _save_pickle(model: Any, path: Path) -> None:
    path.write_bytes(pickle.dumps(model))


def _save_onnx(pipeline: Any, path: Path) -> None:
    row = np.zeros((1, pipeline.n_features_in_), np.float32)
    graph = to_onnx(pipeline, row, target_opset=17, options={"zipmap": False})
    path.write_bytes(graph.SerializeToString())


FELM = Form(_save_model, runners.Fieldelm)
AEON = Form(_save_pickle, runners.Aeon)
PIPELINE = Form(_save_pickle, runners.Pipeline)
PIPELINE_ONNX = Form(_save_onnx, runners.PipelineOnnx)
MOTION, FRAMES, BOTH = {"accel"}, {"thermal"}, {"accel", "thermal"}
ACCEL_ALONE = partial(_fieldelm_labels, only=("accel",))
ENTRANTS = [
    Entrant(OURS, set(), _fieldelm, FELM, quick=_fieldelm_labels),
    Entrant(f"{OURS}, motion alone", BOTH, _fieldelm, FELM, quick=ACCEL_ALONE),
    Entrant("MiniRocket", MOTION, _minirocket, AEON, compiles=True),
    Entrant("QUANT", MOTION, _quant, AEON, longest=2000),
    Entrant("spectra + network", MOTION, _network, PIPELINE, PIPELINE_ONNX),
    Entrant("spectra + forest", MOTION, _forest, PIPELINE, PIPELINE_ONNX),
    Entrant("small CNN", FRAMES, _cnn, Form(_save_cnn, runners.CnnOnnx)),
]
