"""Decides which sensors can be used, and gives an outage for each that cannot.

The rule: whatever a sensor does, it either gives windows that can be scored, or an outage.
"""

import itertools
import math
from collections import defaultdict
from dataclasses import replace

import numpy as np

from edge.contract import Contract, ContractError
from edge.engine.outages import OutageDetector, Schedule
from edge.engine.results import Outage
from edge.engine.spans import Spans
from edge.inputs.inputs import Inputs
from edge.inputs.sensor import Sensor
from edge.signals.conform import check_fit
from edge.signals.faults import Fault
from edge.signals.grid import longest_pause
from edge.signals.readings import Readings
from edge.signals.signal import Signal, Signals, gap_at
from edge.signals.windows import Cut

FIRST_SAMPLE_S = 20.0  # a board restarts when its port opens, and then its baud must be found
WINDOWLESS_S, WINDOWLESS_WINDOWS = 10.0, 3  # of a stream that gives no window, before an outage
LONGEST_STEP_S = 2.0  # a longer gap is a silence, and counts for no more than this
LEFT_OUT = "It cannot be used, so only the other sensors are watched."


class Supervisor:
    """Follows the sensors that a model reads, and any point thermometer beside them."""

    def __init__(self, inputs: Inputs, spans: Spans) -> None:
        self.inputs, self.outages = inputs, OutageDetector(spans)
        self.misfits: dict[str, str] = {}  # by sensor: why its rate or unit does not fit
        self.fitting_from: dict[str, float] = {}  # no sample before this may be classified
        self.windowless_s = 0.0  # of stream, since the last window
        self.recorded: list[Signal] = []  # a recording's thermometers that the model does not read
        self._spans = spans
        self._checked: dict[str, object] = {}
        self.schedules: defaultdict[str, Schedule] = defaultdict(Schedule)
        self._expected_at: float | None = None
        self._end = -math.inf  # how far the stream had come
        self._gaps: dict[str, int] = {}  # each sensor's count at the last window

    @property
    def thermometers(self) -> list[Sensor]:
        """The point thermometers that the contract does not read."""
        if len(self.inputs.sensors) == len(self.inputs.needed):
            return []
        others = (x for x in self.inputs.sensors.values() if x not in self.inputs.needed)
        return [x for x in others if x.rate_hz and x.layout.is_thermometer]

    def expect(self, contract: Contract | None) -> list[Outage]:
        """Hold the streams against another contract. Ends the outages that no longer matter."""
        self.inputs.expect(contract)
        self._checked, self.misfits, self._expected_at, self.windowless_s = {}, {}, None, 0.0
        self._end = max((x.end for x in self.inputs.needed if x.rate_hz), default=-math.inf)
        for sensor in self.inputs.sensors.values():
            sensor.buffer.needed_from = np.inf
        return self.drop_others()

    def drop_others(self) -> list[Outage]:
        """End the outages of all but the sensors that are followed."""
        followed = {sensor.name for sensor in (*self.inputs.needed, *self.thermometers)}
        others = sorted((self._spans.outages.keys() | self.outages.trouble.keys()) - followed)
        time = self.inputs.stream_time() or 0.0
        return [line for name in others for line in self.outages.drop(name, time)]

    def check_fits(self) -> None:
        """Note each sensor's pace, and find those whose rate or unit the contract cannot take."""
        for name, sensor in self.inputs.sensors.items():
            if sensor.rate_hz:
                self.schedules[name].hear(sensor.heard_at)
        if not (contract := self.inputs.contract):
            return
        for spec, sensor in zip(contract.sensors, self.inputs.needed, strict=True):
            state = sensor.buffer, sensor.rate_hz
            if sensor.rate_hz and self._checked.get(spec.name) != state:
                self._checked[spec.name] = state
                if self.misfits.pop(spec.name, None):
                    self.fitting_from[spec.name] = max(self.fitting_from[spec.name], sensor.start)
                try:
                    check_fit(sensor.layout, sensor.rate_hz, spec, contract.window.seconds)
                except ContractError as error:
                    self.misfits[spec.name] = str(error)
            if spec.name in self.misfits:
                self.fitting_from[spec.name] = sensor.end

    def check_streams(self) -> list[Outage]:
        """Give an outage for each sensor that is silent or does not fit. Call it on every poll."""
        now, lines = self.inputs.now, []
        self._expected_at = now if self._expected_at is None else self._expected_at
        for sensor in (*self.inputs.needed, *self.thermometers):
            is_misfit = sensor.name in self.misfits or sensor.is_misfit
            if not is_misfit and sensor.is_live(now):
                continue
            allowed_s = self.schedules[sensor.name].allowed_s
            if sensor.rate_hz:
                is_due = is_misfit or now - sensor.heard_at >= allowed_s
            else:
                is_due = now - self._expected_at >= max(FIRST_SAMPLE_S, allowed_s)
            if is_due:
                self.inputs.start_clock(self._expected_at)
                time = self.inputs.stream_time() or 0.0
                cause = "mismatch" if is_misfit else "silent"
                lines += self.outages.fails(sensor.name, cause, min(sensor.end, time), time)
        return lines

    def check_thermometers(self) -> list[Outage]:
        """Follow the thermometers that no window holds."""
        lines = []
        for sensor in self.thermometers:
            if not sensor.is_live(self.inputs.now):
                continue
            if np.isfinite(sensor.buffer.latest.values[-1]).all():
                lines += self.outages.works(sensor.name, sensor.end, sensor.end)
            else:
                lines += self.outages.fails(sensor.name, "missing", sensor.end, sensor.end)
        return lines

    def check_windows(self, used: list[Sensor], last_end: float | None) -> list[Outage]:
        """Give an outage for a stream that goes on, but in pieces too short for a window."""
        if last_end is not None:
            self.windowless_s, self._end = 0.0, last_end
            for sensor in used:
                self._gaps[sensor.name] = sensor.gaps
            return []
        slowest = min(used, key=lambda sensor: sensor.end)
        self._end = max(self._end, self.fitting_from.get(slowest.name, -math.inf))
        step_s = max(0.0, slowest.end - self._end)
        if step_s > LONGEST_STEP_S:
            times = slowest.buffer.between(self._end, slowest.end).times
            step_s = float(np.minimum(np.diff(times, append=slowest.end), LONGEST_STEP_S).sum())
        self.windowless_s, self._end = self.windowless_s + step_s, max(self._end, slowest.end)
        window_s = self.inputs.contract.window.seconds if self.inputs.contract else math.inf
        if not step_s or self.windowless_s < max(WINDOWLESS_S, WINDOWLESS_WINDOWS * window_s):
            return []
        broken = [x for x in used if x.gaps > self._gaps.get(x.name, 0)] or used
        since = max(0.0, self._end - self.windowless_s)
        return [y for x in broken for y in self.outages.fails(x.name, "gaps", since, self._end)]

    def returns(self, signals: Signals) -> list[float]:
        """Give the times at which these samples end a long gap, if the model has other sensors."""
        times: list[float] = []
        for name, signal in signals.items() if len(self.inputs.specs) > 1 else ():
            sensor = self.inputs.sensors[name]
            steps = np.diff(signal.times, prepend=sensor.end if sensor.rate_hz else -np.inf)
            times += signal.times[steps > WINDOWLESS_S].tolist()
        return sorted(times)

    def left_behind(self) -> dict[str, tuple[float, float]]:
        """By sensor, a span for which it has no samples, and which another has filled."""
        spans = {}
        for spec, ahead in itertools.permutations(self.inputs.specs, 2):
            sensor, other = self.inputs.sensors[spec.name], self.inputs.sensors[ahead.name]
            times = other.buffer.latest.times
            first = int(times.searchsorted(sensor.end)) if sensor.rate_hz else 0
            patience_s = max(WINDOWLESS_S, longest_pause(spec, 1 / (sensor.rate_hz or math.inf)))
            last = first + max(1, math.ceil(patience_s * other.rate_hz))
            if last < len(times) and not self._is_broken(sensor):
                spans[spec.name] = times.item(first), times.item(last)
        return spans

    def usable(self) -> list[Sensor]:
        """Give the sensors to cut windows from. One that has failed holds up no other."""
        if not (self.misfits or self.outages.trouble):
            return self.inputs.needed
        fitting = [sensor for sensor in self.inputs.needed if sensor.name not in self.misfits]
        return [sensor for sensor in fitting if not self._is_broken(sensor)] or fitting[:1]

    def add_temperatures(self, readings: Readings) -> None:
        """Add what the thermometers outside the contract read now."""
        for sensor in self.thermometers:
            if sensor.is_live(self.inputs.now):
                _add_latest(readings, sensor.buffer.latest)

    def completed(self, cut: Cut) -> Cut:
        """Fill in, as faulty, the sensors that windows were cut without."""
        for signal in self.recorded:
            recent_s = max(WINDOWLESS_S, gap_at(signal.rate_hz or 1.0))
            for place, readings in zip(cut.places, cut.readings, strict=True):
                _add_latest(readings, signal.between(place.end - recent_s, place.end))
        if len(self.inputs.sensors) == len(cut.inputs):
            return cut
        for readings in cut.readings:
            self.add_temperatures(readings)
        for spec in self.inputs.specs:
            if spec.name not in cut.inputs:
                blank = np.zeros((len(cut), *spec.input_shape), np.float32)
                cut = replace(cut, inputs={**cut.inputs, spec.name: blank})
                for faults in cut.faults:
                    cause = self.outages.trouble.get(spec.name, "mismatch")
                    faults.append(Fault(spec.name, cause, LEFT_OUT))
        return cut

    def _is_broken(self, sensor: Sensor) -> bool:
        contract, cause = self.inputs.contract, self.outages.trouble.get(sensor.name)
        if contract is None or cause not in ("silent", "gaps", "mismatch"):
            return False
        return not sensor.is_live(self.inputs.now) or sensor.is_stuttering(contract.window.seconds)


def _add_latest(readings: Readings, thermometer: Signal) -> None:
    values = thermometer.values[-1:]
    if len(values := values[np.isfinite(values)]):
        readings.add_temperature(float(values.max()), thermometer.layout.unit)
