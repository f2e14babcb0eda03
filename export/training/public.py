"""``fieldelm.train``."""

import os
import warnings
from collections.abc import Iterable, Mapping
from pathlib import Path

from edge.model.model import Model
from edge.recordings import ReadOptions
from export.datasets import load_dataset
from export.training.settings import Settings, Window
from export.training.trainer import train_model
from firmware_bridge.units import parse_unit

PathLike = str | os.PathLike[str]


def train(
    data: PathLike | Iterable[PathLike],
    *,
    method: str = "auto",
    window: Window | None = None,
    hop: float | None = None,
    channels: str | Iterable[str] | None = None,
    seed: int = 0,
    options: Mapping[str, object] | None = None,
    rate: float | None = None,
    unit: str | None = None,
    frame: tuple[int, int] | None = None,
    score: bool = True,
) -> Model:
    """Train on the recordings under one or more paths, as ``fieldelm train`` does.

    ``window`` and ``hop`` are in seconds, and the window may be ``"take"``. ``options`` are the
    method's own. ``rate``, ``unit`` and ``frame`` fill in what the files leave open. The held-out
    score goes in ``model.manifest.training["held_out"]``; it takes five more fits, which
    ``score=False`` skips.
    """
    paths = [Path(data)] if isinstance(data, str | os.PathLike) else list(map(Path, data))
    names = channels.replace(",", " ").split() if isinstance(channels, str) else channels or ()
    texts = {key: _option_text(value) for key, value in (options or {}).items()}
    settings = Settings(method, texts, window, hop, tuple(names), seed)
    reading = ReadOptions(rate=rate, unit=parse_unit(unit) if unit else None, frame=frame)
    dataset = load_dataset(paths, reading, channels=settings.channels)
    training = train_model(dataset, settings, score=score)
    for note in (*dataset.notes, *training.notes):
        warnings.warn(note, stacklevel=2)
    return Model(training.file)


def _option_text(value: object) -> str:
    return ",".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
