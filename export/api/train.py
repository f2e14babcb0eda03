"""``fieldelm.train``."""

import os
import warnings
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from numpy.typing import ArrayLike

from edge.api.model import Model
from edge.recordings import ReadOptions
from export.datasets import load_dataset
from export.datasets.arrays import Examples, dataset_of, window_of
from export.fitting.settings import Settings, Window
from export.training.faults import with_earlier_models
from export.training.trainer import train_model
from firmware_bridge.errors import UsageError
from firmware_bridge.units import parse_unit

PathLike = str | os.PathLike[str]


def train(
    data: PathLike | Iterable[PathLike] | Examples | Mapping[str, Examples],
    labels: ArrayLike | None = None,
    *,
    groups: ArrayLike | None = None,
    method: str = "auto",
    window: Window | None = None,
    hop: float | None = None,
    channels: str | Iterable[str] | None = None,
    seed: int = 0,
    background: str | Iterable[str] = (),
    fault: str | Iterable[str] = (),
    normal: str | Iterable[str] = (),
    options: Mapping[str, object] | None = None,
    rate: float | Mapping[str, float] | None = None,
    unit: str | Mapping[str, str] | None = None,
    frame: tuple[int, int] | None = None,
    score: bool = True,
) -> Model:
    """Train as ``fieldelm train`` does: on the recordings under some paths, or on arrays.

    With ``labels``, ``data`` is an array of windows or a list of recordings, or a dict of those by
    sensor. ``groups`` names each one's person or day, so that the score comes from others.

    ``window`` and ``hop`` are in seconds, and the window may be ``"take"``. ``background`` names
    the labels that give no events. With one label, the model watches for anything else. A
    ``fault`` is recognised and still alarms, and a ``normal`` label is never taken for one.
    ``options`` are the method's own. ``rate``, ``unit`` and ``frame`` fill in what the data
    leaves open. The held-out score goes in ``model.manifest.training["held_out"]``; it takes
    five more fits, which ``score=False`` skips.
    """
    names = channels.replace(",", " ").split() if isinstance(channels, str) else channels or ()
    texts = {key: _option_text(value) for key, value in (options or {}).items()}
    named = _labels(background), _labels(fault), _labels(normal)
    settings = Settings(method, texts, window, hop, tuple(names), seed, *named)
    given: Any = data
    if labels is not None:
        dataset = dataset_of(given, labels, groups, rate, unit, frame)
        settings = replace(settings, window=window or window_of(given, dataset))
    elif groups is not None or isinstance(rate, Mapping) or isinstance(unit, Mapping):
        raise UsageError("groups, and a rate or unit for each sensor, go with arrays and labels.")
    else:
        reading = ReadOptions(rate=rate, unit=parse_unit(unit) if unit else None, frame=frame)
        paths = _paths(given)
        dataset = load_dataset(paths, reading, channels=settings.channels)
        settings = with_earlier_models(settings, paths)
    training = train_model(dataset, settings, score=score)
    for note in (*dataset.notes, *training.notes):
        warnings.warn(note, stacklevel=2)
    return Model(training.file)


def _paths(data: Any) -> list[Path]:
    paths = [data] if isinstance(data, str | os.PathLike) else list(data)
    if isinstance(data, Mapping) or not all(isinstance(x, str | os.PathLike) for x in paths):
        raise UsageError("Arrays need their labels, as in train(windows, labels, rate=100).")
    return list(map(Path, paths))


def _labels(given: str | Iterable[str]) -> tuple[str, ...]:
    return (given,) if isinstance(given, str) else tuple(given)


def _option_text(value: object) -> str:
    return ",".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
