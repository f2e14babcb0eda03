"""Windows that a program hands over as arrays, not as timed samples."""

from collections.abc import Iterator, Mapping

import numpy as np
from numpy.typing import ArrayLike

from edge.arrays import Floats32, is_finite
from edge.contract import Contract, ContractError, SensorSpec, WindowSpec
from edge.signals.conform import CELSIUS_RANGE, LARGEST_VALUE, Conformed, conform
from edge.signals.grid import Place
from edge.signals.resample import resample
from edge.signals.signal import Signal
from edge.signals.windows import Cut
from firmware_bridge.layout import UNSPECIFIED


def checked_arrays(windows: Mapping[str, ArrayLike], contract: Contract) -> dict[str, Floats32]:
    """Each sensor's windows at the model's length, repaired. NaN that is past repair is refused."""
    arrays = _arrays(windows, contract)
    return {spec.name: _checked(arrays[spec.name], spec) for spec in contract.sensors}


def cut_of(windows: Mapping[str, ArrayLike], contract: Contract) -> Cut:
    """The windows as if cut from a stream, with their faults, and a gap before each."""
    arrays, seconds = _arrays(windows, contract), contract.window.seconds
    count = len(arrays[contract.sensors[0].name])

    def samples_of(spec: SensorSpec) -> Iterator[tuple[Conformed, slice, slice]]:
        for window in arrays[spec.name]:
            values = window.reshape(len(window), -1).astype(np.float64)
            signal = Signal(spec.layout, np.arange(len(window)) / (spec.rate_hz or 1.0), values)
            yield conform(signal, spec), slice(None), slice(None)

    places = [Place(index * seconds, (index + 1) * seconds, True) for index in range(count)]
    return Cut.of(contract, places, samples_of, check=True)


def _arrays(windows: Mapping[str, ArrayLike], contract: Contract) -> dict[str, Floats32]:
    arrays = {}
    for spec in contract.sensors:
        try:
            array = arrays[spec.name] = np.asarray(windows[spec.name], dtype=np.float32)
        except (LookupError, TypeError, ValueError):
            shapes = {each.name: each.window_shape for each in contract.sensors}
            raise ContractError(f"Give a dict of arrays, each window shaped {shapes}.") from None
        if array.shape[1:] != spec.window_shape:
            _check_length(array, spec, contract.window)
    if len(arrays) > 1 and len({len(array) for array in arrays.values()}) > 1:
        raise ContractError("The sensors have different numbers of windows. Give each the same.")
    return arrays


def _checked(array: Floats32, spec: SensorSpec) -> Floats32:
    if spec.shape:
        array = _repaired(array, spec)
    elif not is_finite(array):
        raise ContractError(f"{spec.name} holds NaN or infinity. Drop those windows.")
    if array.shape[1] == spec.samples:
        return array
    times = np.arange(array.shape[1], dtype=np.float64)
    rows = [
        resample(times, x.reshape(len(times), -1), spec.samples, spec.is_retimed) for x in array
    ]
    return np.array(rows, dtype=np.float32).reshape(-1, *spec.window_shape)


def _check_length(array: Floats32, spec: SensorSpec, window: WindowSpec) -> None:
    """A window may also come at the training data's rate, and a take at any length."""
    recorded = window.seconds * (spec.rate_hz or 0)
    if array.shape[2:] == spec.window_shape[1:] and array.shape[1]:
        is_whole = window.kind == "fixed" and abs(array.shape[1] - recorded) <= 1
        if is_whole or window.kind == "take":
            return
    expected = ", ".join(map(str, spec.window_shape))
    raise ContractError(f"{spec.name} has the shape {array.shape}; it must be (n, {expected}).")


def _repaired(array: Floats32, spec: SensorSpec) -> Floats32:
    low, high = (-LARGEST_VALUE, LARGEST_VALUE) if spec.unit == UNSPECIFIED else CELSIUS_RANGE
    if spec.unit != "K" and (not array.size or low < array.min() <= array.max() < high):
        return array
    frames = array.reshape(-1, len(spec.channels)).astype(np.float64)
    repaired = conform(Signal(spec.layout, np.zeros(len(frames)), frames), spec)
    if (repaired.spoilt & ~repaired.half_read).any():
        raise ContractError(f"{spec.name} has too many NaN or dead pixels. Drop those windows.")
    return repaired.values.reshape(array.shape).astype(np.float32)


def as_signal(windows: Floats32, spec: SensorSpec, contract: Contract) -> Signal:
    """Windows laid out in time with gaps between them, so that cutting gives them back."""
    seconds = contract.window.seconds
    values = windows.reshape(len(windows), spec.samples, -1).astype(np.float64)
    if spec.samples == 1 and contract.window.kind != "still":
        values = values.repeat(2, axis=1)  # one sample has no rate
    spacing = 5 * seconds + 2 + 2 * max(each.gap_s for each in contract.sensors)
    within = np.arange(values.shape[1]) * seconds / values.shape[1]
    times = np.arange(len(values))[:, None] * spacing + within
    return Signal(spec.layout, times.ravel(), values.reshape(times.size, -1))
