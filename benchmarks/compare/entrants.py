"""Who is compared, and how each is trained and saved."""

import pickle
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from aeon.classification.convolution_based import MiniRocketClassifier
from pyoselm import OSELMClassifier
from river import linear_model, optim, preprocessing
from skl2onnx import to_onnx
from sklearn.ensemble import RandomForestClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import LabelBinarizer, StandardScaler

from benchmarks.compare import cnn, runners
from benchmarks.compare.spectral import spectral_features
from benchmarks.compare.tasks import Task
from edge.model.archive import write_model_file
from export.methods.base import Examples
from export.training.trainer import train_model

OURS = "fieldelm"


@dataclass(frozen=True)
class Entrant:
    name: str
    needs: set[str]  # the sensors that a data set must have
    train: Callable[[Task, int], Any]
    save: Callable[[Any, Path], object]
    runner: type


def names(examples: Examples) -> np.ndarray:
    return np.array(examples.classes)[examples.labels]


def train_fieldelm(task: Task, seed: int, only: tuple[str, ...] = ()) -> Any:
    settings = replace(task.settings, seed=seed, channels=only or task.settings.channels)
    return train_model(task.dataset, settings, score=False).file


def _minirocket(task: Task, seed: int) -> Any:
    """Without overlap: its ridge step takes time as the cube of the number of windows."""
    series = task.windows.inputs["accel"].transpose(0, 2, 1)
    return MiniRocketClassifier(random_state=seed).fit(series, names(task.windows))


def _on_spectra(task: Task, *steps: Any) -> Any:
    examples = task.overlapping_windows
    return make_pipeline(*steps).fit(spectral_features(examples.inputs["accel"]), names(examples))


def _network(task: Task, seed: int) -> Any:
    network = MLPClassifier((64, 32), alpha=0.3, batch_size=64, max_iter=60, random_state=seed)
    return _on_spectra(task, StandardScaler(), network)


def _forest(task: Task, seed: int) -> Any:
    return _on_spectra(task, RandomForestClassifier(random_state=seed))


def _pyoselm(task: Task, seed: int) -> Any:
    """It has no ridge term, so it needs several times more windows than hidden units."""
    hidden = min(1024, len(task.overlapping_windows) // 3)
    binarizer = LabelBinarizer(neg_label=-1)  # its default is shared by every instance
    machine = OSELMClassifier(hidden, binarizer=binarizer, use_woodbury=True, random_state=seed)
    return _on_spectra(task, StandardScaler(), machine)


def _river(task: Task, seed: int) -> Any:
    """One pass in random order, or more if there are few windows."""
    examples = task.overlapping_windows
    rows, labels = runners.river_rows(examples.inputs), names(examples).tolist()
    model = preprocessing.StandardScaler() | linear_model.SoftmaxRegression(optim.SGD(0.01))
    for index in np.random.default_rng(seed).permutation(max(len(rows), 2000)) % len(rows):
        model.learn_one(rows[index], labels[index])
    return model


def _cnn(task: Task, seed: int) -> Any:
    return cnn.train(task.overlapping_windows, seed)


def _save_model(file: Any, path: Path) -> None:
    write_model_file(path, file)


def _save_pickle(model: Any, path: Path) -> None:
    path.write_bytes(pickle.dumps(model))


def _save_onnx(pipeline: Any, path: Path) -> None:
    row = np.zeros((1, pipeline.n_features_in_), np.float32)
    graph = to_onnx(pipeline, row, target_opset=17, options={"zipmap": False})
    path.write_bytes(graph.SerializeToString())


def _ours(name: str, needs: set[str], *only: str) -> Entrant:
    return Entrant(name, needs, partial(train_fieldelm, only=only), _save_model, runners.Fieldelm)


ENTRANTS = [
    _ours(OURS, set()),
    _ours(f"{OURS}, motion alone", {"accel", "thermal"}, "accel"),
    _ours(f"{OURS}, frames alone", {"accel", "thermal"}, "thermal"),
    Entrant("MiniRocket", {"accel"}, _minirocket, _save_pickle, runners.MiniRocket),
    Entrant("spectra + network", {"accel"}, _network, _save_onnx, runners.SpectralOnnx),
    Entrant("spectra + forest", {"accel"}, _forest, _save_onnx, runners.SpectralOnnx),
    Entrant("spectra + pyoselm", {"accel"}, _pyoselm, _save_pickle, runners.Pyoselm),
    Entrant("spectra + river", {"accel"}, _river, _save_pickle, runners.River),
    Entrant("small CNN", {"thermal"}, _cnn, cnn.save, runners.CnnOnnx),
]
