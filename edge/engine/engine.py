"""The one engine behind the service, ``predict``, ``evaluate``, ``doctor`` and Python's streams.

It takes samples and returns results. It has no thread, does no I/O, and reads no clock.
"""

import itertools
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from edge.contract import Contract, ContractError
from edge.engine.outages import OutageDetector
from edge.engine.results import EndReason, Output, Result, Span, shown
from edge.engine.spans import Spans
from edge.inputs.inputs import Inputs
from edge.inputs.sensor import Sensor
from edge.signals.conform import check_fit
from edge.signals.grid import Grid
from edge.signals.signal import Signal, Signals
from edge.signals.windows import Cutter
from edge.tuning import AS_TRAINED, Tuning
from firmware_bridge.sources.settings import SensorSetting
from firmware_bridge.wire.base import Samples

if TYPE_CHECKING:
    from edge.engine.classifier import Classifier
    from edge.model.learner import Snapshot

FIRST_SAMPLE_S = 20.0  # a board restarts when its port opens, and then its baud must be found
VALUES_AT_A_TIME = 200_000  # of a recording


class Engine:
    """Buffers each sensor's samples and, given a model, classifies every window that they fill."""

    def __init__(
        self,
        model: "Snapshot | None" = None,
        tuning: Tuning = AS_TRAINED,
        settings: Sequence[SensorSetting] = (),
    ) -> None:
        self.inputs, self.spans = Inputs(settings), Spans()
        self._outages = OutageDetector(self.spans)
        self.classifier: Classifier | None = None
        self.misfits: dict[str, str] = {}  # by sensor: why its rate or unit does not fit
        self._tuning = tuning
        self._grid: Grid | None = None
        self._checked: dict[str, object] = {}
        self._down: set[str] = set()
        self._expected_at: float | None = None
        self.use(model)

    @property
    def is_classifying(self) -> bool:
        return self.classifier is not None and not self._down

    def use(self, model: "Snapshot | None") -> list[Output]:
        """Change the model between two windows. If it cuts the same ones, none is skipped."""
        if model is None:
            return self.expect(None)
        contract = model.manifest.contract
        if self.classifier and self._grid and _cut_alike(contract, self._grid.contract):
            if contract != self.inputs.contract:
                self._match_to(contract)
            self._grid.contract = contract
            self.classifier.use(model)
            return []
        from edge.engine.classifier import Classifier  # the doctor must not load onnxruntime

        results = self.expect(contract)
        self.classifier = Classifier(model, self._tuning, self.spans, self._outages)
        self._grid = Grid(contract, after=self._first_start(contract))
        return results

    def expect(self, contract: Contract | None) -> list[Output]:
        """Stop classifying, but hold the streams against a contract."""
        results = self.pause()
        self.classifier = self._grid = self._expected_at = None
        self._match_to(contract)
        time = self.inputs.stream_time() or 0.0
        for name in self.spans.outages.keys() - {spec.name for spec in self.inputs.specs}:
            results += self._outages.set(name, None, time, time)
        return results

    def feed(
        self, samples: Sequence[Samples], now: float, sources: Collection[str] | None = None
    ) -> list[Output]:
        """Take what one poll of the ``sources`` that are open brought, be it nothing.

        ``now`` is in seconds, on a monotonic clock.
        """
        self._expected_at = now if self._expected_at is None else self._expected_at
        self.inputs.add(samples, now, sources)
        self._check_fits()
        return [*self._check_sensors(have_failed=False), *self._classify(), *self._check_sensors()]

    def feed_timed(self, signals: Signals, rates_hz: Mapping[str, float]) -> list[Output]:
        """Take samples that fit the model, under its sensors' names and already on one clock."""
        for name, signal in signals.items():
            if len(signal):
                self.inputs.sensors[name].rate_hz = rates_hz[name]
                self.inputs.sensors[name].keep(signal, self.inputs.now)
        return self._classify()

    def pause(self, reason: EndReason = "stop") -> list[Output]:
        """End the event and the unknown stretch. The alarm and the outages stay open."""
        return self.classifier.close(reason) if self.classifier else []

    def close(self) -> list[Output]:
        """End all that is under way, because the stream is over for good."""
        lines = [*self.pause(), *(self.classifier.last_chance() if self.classifier else ())]
        time = max((sensor.end for sensor in self.inputs.sensors.values()), default=0.0)
        return lines + [self.spans.end(x, time, time, reason="stop") for x in self.spans.under_way]

    def resume(self, spans: Iterable[Span]) -> list[Output]:
        """Take over, before any samples, what an earlier engine left open.

        An alarm or an outage goes on with no new start line. The rest are ended here.
        """
        lines: list[Output] = []
        inputs = {spec.name for spec in self.inputs.specs}
        for span in map(self.spans.keep, spans):
            if span.type == "unknown":
                lines.append(self.spans.end(span, 0.0, span.time))
            elif span.type == "event" or (span.type == "outage" and span.sensor not in inputs):
                lines.append(self.spans.end(span, 0.0, span.time, reason="stop"))
            elif span.type == "outage":
                self._down.add(span.sensor)
        return lines

    def between(self, start_s: float, end_s: float) -> dict[str, Signal]:
        """Every sensor's raw samples in a span of the stream, as far as they are still kept."""
        sensors = self.inputs.sensors.items()
        signals = {name: sensor.buffer.between(start_s, end_s) for name, sensor in sensors}
        return {name: signal for name, signal in signals.items() if len(signal)}

    def next_window_in(self) -> float | None:
        """How many more seconds of samples the next window needs, if one is on its way."""
        if not (self._grid and self.is_classifying):
            return None
        return self._grid.next_end - min(sensor.end for sensor in self._needed())

    def _needed(self) -> list[Sensor]:
        return [self.inputs.sensors[spec.name] for spec in self.inputs.specs]

    def _match_to(self, contract: Contract | None) -> None:
        self.inputs.expect(contract)
        self._checked, self.misfits = {}, {}
        for sensor in self.inputs.sensors.values():
            sensor.buffer.needed_from = np.inf
        self._down &= {spec.name for spec in self.inputs.specs}

    def _first_start(self, contract: Contract) -> float:
        """A new grid begins with the latest window, and never replays the past."""
        ends = [sensor.end for sensor in self._needed() if sensor.rate_hz]
        if ends and all(sensor.is_live(self.inputs.now) for sensor in self._needed()):
            return min(ends) - contract.window.seconds
        return max(ends, default=-np.inf)

    def _check_fits(self) -> None:
        for spec, sensor in zip(self.inputs.specs, self._needed(), strict=True):
            state = sensor.buffer, sensor.rate_hz
            if self.inputs.contract and sensor.rate_hz and self._checked.get(spec.name) != state:
                self._checked[spec.name] = state
                self.misfits.pop(spec.name, None)
                try:
                    seconds = self.inputs.contract.window.seconds
                    check_fit(sensor.layout, sensor.rate_hz, spec, seconds)
                except ContractError as error:
                    self.misfits[spec.name] = str(error)

    def _check_sensors(self, have_failed: bool = True) -> list[Output]:
        """Report the sensors that have failed since the last call, or else those that are back."""
        results: list[Output] = []
        now = self.inputs.now
        for sensor in self._needed() if self.classifier else ():
            is_down = sensor.name in self.misfits or not sensor.is_live(now)
            is_awaited = not sensor.rate_hz and now - (self._expected_at or 0) < FIRST_SAMPLE_S
            if is_down != have_failed or is_down == (sensor.name in self._down) or is_awaited:
                continue
            self._down ^= {sensor.name}
            time = self.inputs.stream_time() or 0.0
            if is_down:
                cause = "mismatch" if sensor.is_misfit or sensor.name in self.misfits else "silent"
                results += self.pause("fault")
                results += self._outages.set(sensor.name, cause, min(sensor.end, time), time)
            else:
                results += self._outages.set(sensor.name, None, min(sensor.start, time), time)
        return results

    def _classify(self) -> list[Output]:
        inputs = self._needed()
        if not (self.classifier and self._grid):
            return []
        if self.misfits or not all(sensor.rate_hz for sensor in inputs):
            self._hold_from(inputs, np.inf if self.misfits else -np.inf)
            return []
        signals = {sensor.name: sensor.buffer.latest for sensor in inputs}
        cutter = Cutter(self._grid.contract, signals, {x.name: 1 / x.rate_hz for x in inputs})
        places = self._grid.advance(cutter.signals, cutter.periods)
        self._hold_from(inputs, self._grid.needed_from)
        return [
            result for cut in cutter.batches(places) for result in self.classifier.classify(cut)
        ]

    def _hold_from(self, inputs: list[Sensor], time: float) -> None:
        """Keep what coming windows need, but wait for no sensor that may never catch up."""
        window = self._grid.contract.window.seconds if self._grid else 0.0
        is_waiting = self._expected_at is not None and not all(
            sensor.is_live(self.inputs.now) for sensor in inputs
        )
        for sensor in inputs:
            sensor.buffer.needed_from = max(time, sensor.end - window) if is_waiting else time


def classify_recording(
    model: "Snapshot", signals: Signals, stream: bool = True, tuning: Tuning = AS_TRAINED
) -> Iterator[Result]:
    """The results that the service would give. Without ``stream``, a take is one window."""
    engine, cutter = Engine(model, tuning), Cutter.of(signals, model.manifest.contract)
    if engine.classifier and cutter.contract.window.kind == "take" and not stream:
        for cut in cutter.batches(cutter.places()):
            yield from shown(engine.classifier.classify(cut))
    else:
        rates_hz = {name: 1 / period for name, period in cutter.periods.items()}
        for part in _in_parts(cutter.signals):
            yield from shown(engine.feed_timed(part, rates_hz))
    yield from shown(engine.close())


def _in_parts(signals: Signals) -> Iterator[Signals]:
    largest = max(signals.values(), key=lambda signal: signal.values.size)
    step = max(1, VALUES_AT_A_TIME // largest.values.shape[1])
    for start, end in itertools.pairwise([-np.inf, *largest.times[step::step], np.inf]):
        yield {name: signal.between(start, end) for name, signal in signals.items()}


def _cut_alike(first: Contract, second: Contract) -> bool:
    names = [[spec.name for spec in each.sensors] for each in (first, second)]
    return first.window == second.window and names[0] == names[1]
