"""A data set that a program hands over as arrays."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from edge.arrays import Floats
from edge.model.lesson import checked_label
from edge.recordings import Recording
from edge.signals.signal import Signal
from export.datasets.dataset import Dataset
from firmware_bridge.errors import UsageError
from firmware_bridge.layout import UNSPECIFIED
from firmware_bridge.text.columns import layout_by_width
from firmware_bridge.text.names import frame_layout
from firmware_bridge.units import parse_rate, parse_unit

Examples = ArrayLike | Sequence[ArrayLike]  # one array of windows, or a list of recordings
T = TypeVar("T")

_SHAPES = "Each example must be (samples, channels) or (frames, rows, columns)."


def dataset_of(
    data: Examples | Mapping[str, Examples],
    labels: ArrayLike,
    groups: ArrayLike | None,
    rate: float | Mapping[str, float] | None,
    unit: str | Mapping[str, str] | None,
    frame: tuple[int, int] | None,
) -> Dataset:
    """Make a recording of each example. Without ``groups``, all are in one."""
    names = [checked_label(str(label)) for label in np.ravel(labels)]
    owners = ["all"] * len(names) if groups is None else list(map(str, np.ravel(groups)))
    if isinstance(data, Mapping):
        sensors = {name: _arrays(name, examples, frame) for name, examples in data.items()}
    else:
        arrays = _arrays("The data", data, frame)
        sensors = {"thermal" if arrays[0].ndim == 3 else "accel": arrays}
    counts = {"labels": len(names), "groups": len(owners)}
    counts |= {name: len(arrays) for name, arrays in sensors.items()}
    if len(set(counts.values())) > 1 or not sensors:
        found = ", ".join(f"{name} {count:,}" for name, count in counts.items())
        raise UsageError(f"Give one label and one group for each example. There are: {found}.")
    signals = {
        name: _signals(name, arrays, _own(rate, name, sensors), _own(unit, name, sensors))
        for name, arrays in sensors.items()
    }
    recordings = [
        Recording({name: own[row] for name, own in signals.items()}, f"example {row}", *tags)
        for row, tags in enumerate(zip(names, owners, strict=True))
    ]
    return Dataset(recordings, [], [])


def window_of(data: Examples | Mapping[str, Examples], dataset: Dataset) -> float | None:
    """The seconds of each example, if they came as windows: in one array, and not in a list."""
    arrays = data.values() if isinstance(data, Mapping) else [data]
    if not all(isinstance(each, np.ndarray) and each.dtype != object for each in arrays):
        return None
    return round(min(x.seconds for x in dataset.recordings[0].signals.values()), 9) or None


def _own(given: T | Mapping[str, T] | None, name: str, sensors: Mapping[str, object]) -> T | None:
    if not isinstance(given, Mapping):
        return given
    if strange := given.keys() - sensors.keys():
        raise UsageError(f"There is no sensor {min(strange)!r}. The data has {', '.join(sensors)}.")
    return given.get(name)


def _arrays(name: str, examples: Any, frame: tuple[int, int] | None) -> list[Floats]:
    try:
        arrays = [np.asarray(each, dtype=np.float64) for each in examples]
    except (TypeError, ValueError) as error:
        raise UsageError(f"{name} is not arrays of numbers: {error}. {_SHAPES}") from error
    if not arrays:
        raise UsageError(f"{name} holds no example.")
    for row, array in enumerate(arrays):
        if frame and (frame[0] * frame[1] in array.shape[-1:] or array.shape == frame):
            array = array.reshape(array.size // (frame[0] * frame[1]), *frame)
        array = arrays[row] = array[:, None] if array.ndim == 1 else array
        if array.ndim not in (2, 3) or not array.size or array.shape[1:] != arrays[0].shape[1:]:
            raise UsageError(
                f"{name} has the shape {array.shape} in example {row}. {_SHAPES} "
                "Only their lengths may differ."
            )
    return arrays


def _signals(name: str, arrays: list[Floats], rate: float | None, unit: str | None) -> list[Signal]:
    if rate is None and any(len(array) > 1 for array in arrays):
        raise UsageError(
            f"Arrays carry no clock. Give the samples a second of {name}, as in rate=100. For "
            "single frames, give frame=(rows, columns)."
        )
    shape = arrays[0].shape[1:]
    layout = frame_layout(*shape) if len(shape) == 2 else layout_by_width(shape[0], False)
    layout = replace(layout, unit=parse_unit(unit) if unit else UNSPECIFIED)
    rate_hz = 1.0 if rate is None else parse_rate(str(rate))
    return [Signal(layout, np.arange(len(x)) / rate_hz, x.reshape(len(x), -1)) for x in arrays]
