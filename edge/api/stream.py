"""The engine as a Python program feeds it."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike

from edge.arrays import Floats
from edge.contract import ContractError, SensorSpec
from edge.engine.engine import Engine
from edge.engine.results import Result, shown
from edge.model.learner import Snapshot
from edge.signals.conform import check_fit
from edge.signals.signal import Signal
from edge.tuning import Tuning
from firmware_bridge.errors import UsageError
from firmware_bridge.units import parse_rate, parse_unit

T = TypeVar("T")


class Stream:
    """Classifies samples as they come, and gives what the service would. See ``Model.stream``."""

    def __init__(
        self,
        model: Callable[[], Snapshot],
        rate: float | Mapping[str, float] | None,
        unit: str | Mapping[str, str] | None,
        tuning: Tuning,
    ) -> None:
        self._model, self._used = model, model()
        tuning.check(self._used.classes)
        self._engine = Engine(self._used, tuning)
        contract = self._used.manifest.contract
        self._specs = {spec.name: spec for spec in contract.sensors}
        self._rates_hz = {spec.name: spec.rate_hz or 1.0 for spec in contract.sensors}
        self._rates_hz |= {name: parse_rate(str(x)) for name, x in self._by_sensor(rate).items()}
        units = {name: parse_unit(text) for name, text in self._by_sensor(unit).items()}
        self._layouts = {
            name: replace(spec.layout, unit=units.get(name, spec.unit))
            for name, spec in self._specs.items()
        }
        for name, spec in self._specs.items():
            check_fit(self._layouts[name], self._rates_hz[name], spec, contract.window.seconds)
        self._counted = dict.fromkeys(self._specs, (0.0, 0))  # a time, and the samples since it
        self._is_closed = False

    def feed(
        self, samples: Mapping[str, ArrayLike], times: Mapping[str, ArrayLike] | None = None
    ) -> list[Result]:
        """Take any number of samples of any of the sensors, and return the results that fell due.

        A sensor's samples are (n, channels) or (n, rows, columns), or one without the n. They are
        timed by their count and the rate, unless ``times`` gives seconds for each.
        """
        if self._is_closed:
            raise UsageError("The stream is closed. Start another with model.stream().")
        given: Mapping[str, ArrayLike] = self._by_sensor(samples)
        timed: Mapping[str, ArrayLike] = self._by_sensor(times)
        inputs = self._engine.inputs
        for name in self._engine.spans.outages.keys() - inputs.live().keys():
            self._counted[name] = (inputs.stream_time() or 0.0, 0)  # its count stood still
        signals = {name: self._signal(name, given[name], timed.get(name)) for name in given}
        for name, signal in signals.items():  # only now, so that a refused call changes nothing
            origin, count = self._counted[name]
            is_timed = name in timed and len(signal)
            self._counted[name] = (
                (signal.times[-1], 1) if is_timed else (origin, count + len(signal))
            )
        if (model := self._model()) is not self._used:
            self._used = model
            self._engine.use(model)
        return shown(self._engine.feed_timed(signals, self._rates_hz))

    def close(self) -> list[Result]:
        """End the stream, and return the ends of all that was under way."""
        self._is_closed = True
        return shown(self._engine.close())

    def _by_sensor(self, given: T | Mapping[str, T] | None) -> Mapping[str, T]:
        names = ", ".join(self._specs)
        if given is None:
            return {}
        if not isinstance(given, Mapping):
            if len(self._specs) > 1:
                raise UsageError(f"The model has the sensors {names}. Give a dict, by their names.")
            return dict.fromkeys(self._specs, given)
        if strange := given.keys() - self._specs.keys():
            raise UsageError(f"The model has no sensor {strange.pop()!r}. Its sensors are {names}.")
        return given

    def _signal(self, name: str, samples: ArrayLike, times: ArrayLike | None) -> Signal:
        values, (origin, count) = _rows(samples, self._specs[name]), self._counted[name]
        kept = self._engine.inputs.sensors[name].buffer.latest
        if times is None:
            indices = np.arange(count, count + len(values))
            return Signal(self._layouts[name], origin + indices / self._rates_hz[name], values)
        seconds = np.array(times, dtype=np.float64).ravel()
        steps = np.diff(np.concatenate([kept.times[-1:], seconds]))
        if len(seconds) != len(values) or not (np.isfinite(seconds).all() and (steps > 0).all()):
            raise ContractError(f"{name} needs one time for each sample, each later than the last.")
        return Signal(self._layouts[name], seconds, values)


def _rows(samples: ArrayLike, spec: SensorSpec) -> Floats:
    width, shape = len(spec.channels), spec.window_shape[1:]
    try:
        array = np.asarray(samples, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise ContractError(f"{spec.name} is not an array of numbers: {error}") from error
    is_series = array.size == 0 or (width == 1 and array.ndim < 2)
    if not (is_series or {array.shape, array.shape[1:]} & {shape, (width,)}):
        holds = f"{', '.join(map(str, shape))}), for {spec.layout.describe()}"
        raise ContractError(f"{spec.name} has the shape {array.shape}; it must be (n, {holds}.")
    return array.reshape(-1, width)
