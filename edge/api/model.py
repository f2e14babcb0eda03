"""The model as Python programs use it."""

import math
import os
from collections.abc import Mapping, Sequence
from functools import lru_cache

import numpy as np
from msgspec.structs import replace
from numpy.typing import ArrayLike, NDArray

from edge.api.stream import Stream
from edge.arrays import Floats, Floats32, is_finite
from edge.contract import ContractError
from edge.engine.classifier import answers
from edge.engine.results import Window
from edge.model.archive import read_model_file, write_model_file
from edge.model.file import ModelFile
from edge.model.learner import Learner
from edge.model.lesson import Lesson, checked_label
from edge.model.manifest import Manifest
from edge.model.screening import screen_graph
from edge.model.sums import Sums
from edge.signals.array_input import as_signal, checked_arrays, cut_of
from edge.signals.windows import graph_input
from edge.tuning import Tuning

WINDOWS_PER_LESSON = 256


class Model:
    """A trained model that can keep learning.

    ``windows`` maps each sensor's name to an array of (n, samples, channels) or
    (n, frames, rows, columns), in the units of the training data; see ``window_shapes``.
    """

    def __init__(self, file: ModelFile) -> None:
        for graph in file.graphs:
            screen_graph(graph)
        self.file, self.learner = file, Learner.of(file)
        self.learner.check_known_answers(file)
        labels = file.records.labels(file.lessons)
        self.lessons = [replace(x, label=labels[x.id]) for x in file.lessons if x.id in labels]
        if labels := self.learner.features.labels(file.records, file.lessons):
            counted = (replace(x, label=labels[x.id]) for x in file.lessons if x.id in labels)
            self.learner = Learner(Sums.of(file, self.learner.features, counted))
        self._contract = file.manifest.contract
        self._snapshot = self.learner.snapshot()

    @property
    def manifest(self) -> Manifest:
        """All about the model but its arrays, with its classes under today's names."""
        return self.learner.manifest

    @property
    def id(self) -> str:
        """Names the trained model; lessons do not change it."""
        return self.manifest.id

    @property
    def classes(self) -> list[str]:
        """The trained classes, and then the taught ones."""
        return list(self.learner.classes)

    @property
    def beta(self) -> Floats:
        """The readout, (hidden, classes), lessons included."""
        return self.learner.beta

    @property
    def window_shapes(self) -> dict[str, tuple[int, ...]]:
        """The shape of one window of each sensor."""
        return {spec.name: spec.window_shape for spec in self.manifest.contract.sensors}

    def hidden(self, windows: Mapping[str, ArrayLike]) -> Floats32:
        """Compute the fixed features, (n, hidden)."""
        inputs = checked_arrays(windows, self._contract)
        for spec in self._contract.sensors:
            if not len(inputs[spec.name]):
                return np.empty((0, self.manifest.hidden), dtype=np.float32)
            inputs[spec.name] = graph_input(inputs[spec.name], spec)
        return self.learner.graph.run("hidden", inputs)

    def scores(self, windows: Mapping[str, ArrayLike]) -> Floats:
        """Score windows, as (n, classes) in the order of ``classes``: no probabilities."""
        scores: Floats = self.hidden(windows).dot(self.learner.beta)
        if not is_finite(scores):
            raise ContractError("The windows' values are too large for the model. Check the unit.")
        return scores

    def predict(self, windows: Mapping[str, ArrayLike]) -> NDArray[np.str_]:
        """Give the top class of each window."""
        labels: NDArray[np.str_] = _array_of(*self.learner.classes)[self.scores(windows).argmax(1)]
        return labels

    def classify(self, windows: Mapping[str, ArrayLike]) -> list[Window]:
        """Say all that a stream would of each window, taken by itself: see ``fieldelm.Window``."""
        cut = cut_of(windows, self._contract)
        return answers(self._snapshot, cut) if cut.places else []

    def stream(
        self,
        rate: float | Mapping[str, float] | None = None,
        *,
        unit: str | Mapping[str, str] | None = None,
        sensitivity: float | dict[str, float] = 1.0,
        cooldown: float | dict[str, float] = 0.0,
        alarm_sensitivity: float = 1.0,
        velocity_warning: float | None = None,
        velocity_danger: float | None = None,
        temperature_warning: float | None = None,
        temperature_danger: float | None = None,
    ) -> Stream:
        """Start a stream to feed samples to. It follows what the model learns meanwhile.

        ``rate`` and ``unit`` are each sensor's, and by default the training data's. The rest tune
        the events, for all labels or by label, and the alarms.
        """
        limits = velocity_warning, velocity_danger, temperature_warning, temperature_danger
        tuning = Tuning(sensitivity, cooldown, alarm_sensitivity, *limits)
        return Stream(lambda: self._snapshot, rate, unit, tuning)

    def learn(self, windows: Mapping[str, ArrayLike], labels: Sequence[str] | ArrayLike) -> None:
        """Learn labelled windows by OS-ELM, and keep them as lessons. A new label adds a class."""
        checked, contract = checked_arrays(windows, self._contract), self._contract
        names = np.array([checked_label(str(label)) for label in np.ravel(labels)])
        count = len(checked[contract.sensors[0].name])
        if len(names) != count:
            raise ContractError(
                f"There are {count} windows but {len(names)} labels. Give one each."
            )
        lessons = []
        for label in dict.fromkeys(names.tolist()):
            rows = np.flatnonzero(names == label)
            for part in np.array_split(rows, math.ceil(len(rows) / WINDOWS_PER_LESSON)):
                signals = {
                    s.name: as_signal(checked[s.name][part], s, contract) for s in contract.sensors
                }
                lessons.append(Lesson.of(label, signals))
        for rows_of_lesson in [self.learner.admit(lesson) for lesson in lessons]:
            self.learner.learn(rows_of_lesson)
        file, self.lessons = self.file, self.lessons + lessons
        self.file = file.with_lessons([*file.lessons, *lessons], file.records.giving(lessons))
        if file.records.retired:  # their class may be wanted again
            self.learner = Model(self.file).learner
        self._snapshot = self.learner.snapshot()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a ``.felm`` file, with the lessons."""
        write_model_file(path, self.file)


@lru_cache(maxsize=16)
def _array_of(*classes: str) -> NDArray[np.str_]:
    return np.array(classes)


def load(path: str | os.PathLike[str]) -> Model:
    """Open a ``.felm`` file, and learn the lessons that it carries."""
    return Model(read_model_file(path))
