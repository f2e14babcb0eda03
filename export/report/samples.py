"""Draws a few windows of each class, as the model receives them.

Only numbers are drawn. Names stay in the page as text, since matplotlib would read "$" as maths.
"""

import base64
import io
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from matplotlib import colormaps, image
from matplotlib.figure import Figure

from edge.arrays import Floats32
from edge.contract import SensorSpec
from export.fitting.corpus import Corpus, evenly
from firmware_bridge.layout import GYRO_CHANNELS, MOTION_CHANNELS, UNSPECIFIED

WINDOWS_PER_CLASS, FRAMES_PER_WINDOW = 3, 4
MOST_WINDOWS = 72  # many classes get fewer each
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#555555", "#999933")
FRAME_COLOURS = "inferno"


class Picture(NamedTuple):
    """One sensor in one window, as an image."""

    url: str
    caption: str
    legend: tuple[tuple[str, str], ...] = ()  # channels and their colours; none for frames


class Example(NamedTuple):
    """One window of a class."""

    label: str
    source: str
    pictures: list[Picture]


def class_samples(corpus: Corpus) -> list[Example]:
    """Draw a few windows of each class."""
    refs = corpus.sample(max(1, min(WINDOWS_PER_CLASS, MOST_WINDOWS // len(corpus.classes))))
    inputs = corpus.raw().examples(refs).inputs
    samples = []
    for index, (recording, place) in enumerate(refs):
        pictures = [
            picture
            for spec in corpus.contract.sensors
            for picture in _pictures(inputs[spec.name], index, spec, place.end - place.start)
        ]
        source = corpus.recordings[recording]
        samples.append(Example(str(source.label), source.name, pictures))
    return samples


def _pictures(windows: Floats32, index: int, spec: SensorSpec, seconds: float) -> Iterator[Picture]:
    if spec.shape:
        yield _frames(windows[index], spec)
        return
    for is_gyro, unit in ((False, spec.unit), (True, spec.gyro_unit)):
        names = [name for name in spec.channels if (name in GYRO_CHANNELS) == is_gyro]
        if columns := [spec.channels.index(name) for name in names[: len(COLOURS)]]:
            values, caption = windows[:, :, columns], _unit(unit)
            if not set(names) <= {*MOTION_CHANNELS, *GYRO_CHANNELS} and len(names) > 1:
                spread = values.std(axis=(0, 1))  # volts would flatten a pressure beside them
                values = (values - values.mean(axis=(0, 1))) / np.where(spread, spread, 1)
                caption = "(each in its own standard deviations)"
            legend = tuple(zip(names, COLOURS, strict=False))
            yield Picture(_traces(values, index, seconds), caption, legend)


def _traces(windows: Floats32, index: int, seconds: float) -> str:
    """On one scale for all the windows, so that classes can be compared."""
    figure = Figure(figsize=(3.2, 1.5), dpi=150)
    axes = figure.add_axes((0.16, 0.17, 0.8, 0.78))
    axes.set_prop_cycle(color=COLOURS)
    times = np.arange(windows.shape[1]) * seconds / windows.shape[1]
    axes.plot(times, windows[index], linewidth=0.9, marker="." if len(times) < 12 else "")
    axes.update_datalim([(0, windows.min()), (seconds, windows.max())])
    axes.margins(x=0)
    axes.xaxis.set_major_formatter("{x:g} s")
    axes.yaxis.set_major_formatter("{x:g}")
    axes.locator_params(nbins=4)
    axes.tick_params(labelsize=8, length=2)
    axes.spines[["top", "right"]].set_visible(False)
    stream = io.BytesIO()
    figure.savefig(stream, format="png", metadata={"Software": None})
    return _data_url(stream)


def _frames(window: Floats32, spec: SensorSpec) -> Picture:
    """Side by side, with a clear column between them."""
    frames = window[evenly(np.arange(len(window)), FRAMES_PER_WINDOW)]
    strip = np.hstack(list(np.pad(frames, [(0, 0), (0, 0), (0, 1)], constant_values=np.nan)))
    low, high, stream = frames.min(), frames.max(), io.BytesIO()
    colours = colormaps[FRAME_COLOURS]((strip[:, :-1] - low) / (high - low or 1))
    image.imsave(stream, colours, format="png", metadata={"Software": ""})
    return Picture(_data_url(stream), f"{low:.4g} (dark) to {high:.4g} (bright) {_unit(spec.unit)}")


def _unit(unit: str) -> str:
    return "" if unit == UNSPECIFIED else unit


def _data_url(stream: io.BytesIO) -> str:
    return f"data:image/png;base64,{base64.b64encode(stream.getvalue()).decode()}"
