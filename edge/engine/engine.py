"""The one engine behind the service, ``predict``, ``evaluate``, ``doctor`` and Python's streams.

It takes samples and returns results. It has no thread, does no I/O, and reads no clock.
"""

import itertools
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np
from msgspec.structs import replace

from edge.contract import Contract
from edge.engine.results import (
    Condition,
    EndReason,
    Notice,
    Output,
    Result,
    Span,
    State,
    Window,
    shown,
)
from edge.engine.spans import Spans
from edge.engine.supervisor import FIRST_SAMPLE_S, LONGEST_STEP_S, Supervisor
from edge.engine.watch import VELOCITY, Watch
from edge.inputs.inputs import Inputs
from edge.inputs.sensor import Sensor
from edge.signals.grid import Grid, Place
from edge.signals.readings import Readings
from edge.signals.room import KeptRoom, RoomFollower
from edge.signals.signal import Signal, Signals
from edge.signals.windows import Cutter
from edge.tuning import AS_TRAINED, Tuning
from firmware_bridge.sources.settings import SensorSetting
from firmware_bridge.wire.base import Samples

if TYPE_CHECKING:
    from edge.engine.classifier import Classifier
    from edge.model.learner import Snapshot

VALUES_AT_A_TIME = 200_000  # of a recording
UNMEASURED = {
    "velocity": "It needs an accelerometer of over 20 Hz, and a model that knows its unit.",
    "temperature": "It needs a thermometer or a thermal camera.",
}


class Engine:
    """Buffers each sensor's samples and, given a model, classifies every window that they fill."""

    def __init__(
        self,
        model: "Snapshot | None" = None,
        tuning: Tuning = AS_TRAINED,
        settings: Sequence[SensorSetting] = (),
    ) -> None:
        self.inputs, self.spans = Inputs(settings), Spans()
        self.classifier: Classifier | None = None
        self._supervisor, self._watch = (
            Supervisor(self.inputs, self.spans),
            Watch(tuning, self.spans),
        )
        self._grid: Grid | None = None
        self._rooms: defaultdict[str, RoomFollower] = defaultdict(RoomFollower)
        self._latest: Window | None = None
        self._is_polled = False  # samples come as they happen, so a silence means something
        self._untold = set(tuning.limits)  # the limits that have not been found to lack a reading
        self.use(model)

    @property
    def misfits(self) -> dict[str, str]:
        """By sensor, why its rate or its unit does not fit the model."""
        return self._supervisor.misfits

    @property
    def is_learning(self) -> bool:
        """While this is set, only outages and the owner's limits give alarms."""
        return self._watch.is_learning

    @is_learning.setter
    def is_learning(self, is_learning: bool) -> None:
        self._watch.is_learning = is_learning

    @property
    def pauses_s(self) -> dict[str, float]:
        """How long each sensor that sends snapshots may be silent. Hand it to the next engine."""
        schedules = self._supervisor.schedules.copy()  # any thread may ask
        return {name: round(x.allowed_s) for name, x in schedules.items() if x.allowed_s}

    @pauses_s.setter
    def pauses_s(self, pauses_s: Mapping[str, float]) -> None:
        for name, seconds in pauses_s.items():
            self._supervisor.schedules[name].allowed_s = seconds

    @property
    def rooms(self) -> dict[str, KeptRoom]:
        """What is known of each camera's empty room. Hand it to the next engine."""
        return {name: x.kept for name, x in self._rooms.copy().items() if x.kept}

    @rooms.setter
    def rooms(self, rooms: Mapping[str, KeptRoom]) -> None:
        self._rooms.update({name: RoomFollower(kept) for name, kept in rooms.items()})

    @property
    def is_classifying(self) -> bool:
        """True while some sensor that the model reads is sending what it can take."""
        sensors = (x for x in self.inputs.needed if x.name not in self.misfits)
        return self.classifier is not None and any(x.is_live(self.inputs.now) for x in sensors)

    @property
    def latest(self) -> Window | None:
        """The last window, for as long as it is current."""
        return self._latest if self.is_classifying and not self._is_overdue() else None

    def condition(self) -> Condition:
        """Say how the machine is now, and what is not being watched."""
        running, latest = self._watch.running, self.latest
        unwatched = dict(self._supervisor.outages.trouble)
        if self._is_overdue():
            unwatched = {sensor.name: "gaps" for sensor in self._supervisor.usable()} | unwatched
        if latest and not unwatched:
            unwatched = dict.fromkeys(self._watch.unmeasured, "no reading")
        state: State = "stopped" if running.is_running is False else "well"
        if self.spans.alarm:
            state = self.spans.alarm.level
        elif unwatched or self._latest is None:
            state = "not watching"
        elif self.is_learning:
            state = "learning"
        elif self._latest.anomaly is None:
            state = "not watching"
        figures = (latest.velocity, latest.max_temperature) if latest else ()
        return Condition(state, unwatched, running.seconds, running.starts, *figures)

    def use(self, model: "Snapshot | None") -> list[Output]:
        """Change the model between two windows. If it cuts the same ones, none is skipped."""
        if model is None:
            self._watch.unlearn()
            return [*self.expect(None), *self._watch.lines(self._time())]
        contract, before = model.manifest.contract, self.inputs.contract
        if self.classifier and before and _cut_alike(contract, before):
            self.classifier.use(model)
            return [] if contract == before else [*self._supervisor.expect(contract)]
        from edge.engine.classifier import Classifier  # the doctor must not load onnxruntime

        results = self.expect(contract)
        self._watch.use(contract.window)
        self.classifier = Classifier(model, self._watch, self._supervisor)
        self._grid = Grid(contract, after=self._first_start(contract))
        return results

    def expect(self, contract: Contract | None) -> list[Output]:
        """Stop classifying, but hold the streams against a contract."""
        results = self.pause()
        self.classifier = self._grid = self._latest = None
        return [*results, *self._supervisor.expect(contract)]

    def feed(
        self, samples: Sequence[Samples], now: float, sources: Collection[str] | None = None
    ) -> list[Output]:
        """Take what one poll of the ``sources`` that are open brought, be it nothing.

        ``now`` is in seconds, on a monotonic clock.
        """
        self._is_polled = True
        self.inputs.add(samples, now, sources)
        self._supervisor.check_fits()
        if self.classifier is None:
            return []
        lines = self._classify()
        lines += self._failing([*self._supervisor.check_streams()])
        if thermometers := self._supervisor.thermometers:
            lines += [*self._supervisor.check_thermometers(), *self._check_heat(thermometers)]
        return lines

    def feed_timed(self, signals: Signals, rates_hz: Mapping[str, float]) -> list[Output]:
        """Take samples that fit the model, under its sensors' names and already on one clock.

        A sensor that falls behind the others is waited for until their next samples come.
        """
        supervisor, lines = self._supervisor, list[Output]()
        overdue = supervisor.left_behind().keys()
        given = {name: signal for name, signal in signals.items() if len(signal)}
        returns = supervisor.returns(given)
        for part, end in zip(_split(given, returns), [*returns, np.inf], strict=True):
            for name, signal in part.items():
                if len(signal):
                    self.inputs.sensors[name].rate_hz = rates_hz[name]
                    self.inputs.sensors[name].keep(signal, self.inputs.now)
            ahead = (x for x in given if given[x].times[-1] > self.inputs.sensors[x].end)
            lines += self._classify() + self._go_on_without({*overdue, *ahead}, end)
        return lines

    def pause(self, reason: EndReason = "stop") -> list[Output]:
        """End the event and the unknown stretch. The alarm and the outages stay open."""
        return self.classifier.close(reason) if self.classifier else []

    def close(self) -> list[Output]:
        """End all that is under way, because the stream is over for good."""
        time = max([self._watch.time, *(x.end for x in self.inputs.needed)])
        lines = self._go_on_without(self.inputs.sensors, np.inf)
        lines += [*self.pause(), *self._watch.last_chance(time)]
        return lines + [self.spans.end(x, time, time, reason="stop") for x in self.spans.under_way]

    def resume(self, spans: Iterable[Span]) -> list[Output]:
        """Take over, before any samples, what an earlier engine left open.

        An alarm or an outage goes on with no new start line. The rest are ended here.
        """
        lines: list[Output] = []
        for span in spans:
            self.spans.keep(replace(span, phase="start"))
            if span.type == "unknown":
                lines.append(self.spans.end(span, 0.0, span.time))
            elif span.type == "event" or (span.type == "alarm" and self.classifier is None):
                lines.append(self.spans.end(span, 0.0, span.time, reason="stop"))
            elif span.type == "alarm":
                self._watch.resume(span)
        return [*lines, *self._supervisor.drop_others()]

    def between(self, start_s: float, end_s: float) -> dict[str, Signal]:
        """Give every sensor's raw samples in a span of the stream, as far as they are kept."""
        sensors = self.inputs.sensors.items()
        signals = {name: sensor.buffer.between(start_s, end_s) for name, sensor in sensors}
        return {name: signal for name, signal in signals.items() if len(signal)}

    def next_window_in(self) -> float | None:
        """Say how many more seconds of samples the next window needs, if one is on its way."""
        if not (self._grid and self.is_classifying):
            return None
        ends = (self.inputs.sensors[spec.name].end for spec in self._grid.contract.sensors)
        return self._grid.next_end - min(ends)

    def _time(self) -> float:
        return self.inputs.stream_time() or 0.0

    def _is_overdue(self) -> bool:
        contract = self.inputs.contract
        due_s = 2 * contract.window.seconds + LONGEST_STEP_S if contract else 0.0
        return self._supervisor.windowless_s > due_s

    def _first_start(self, contract: Contract) -> float:
        """A new grid begins with the latest window, and never replays the past."""
        needed = self.inputs.needed
        ends = [sensor.end for sensor in needed if sensor.rate_hz]
        if ends and all(sensor.is_live(self.inputs.now) for sensor in needed):
            return min(ends) - contract.window.seconds
        return max(ends, default=-np.inf)

    def _failing(self, outages: list[Output]) -> list[Output]:
        """With no windows to do it, end what a sensor's failure cuts short."""
        if self._supervisor.outages.trouble and (outages or self.latest is None):
            self._watch.running.interrupt()
            return [*self.pause("fault"), *outages]
        return outages

    def _go_on_without(self, names: Collection[str], time: float) -> list[Output]:
        """Stop waiting for those of these sensors that the others had left behind by a time."""
        spans = self._supervisor.left_behind() if names and self.classifier else {}
        lines: list[Output] = []
        for name in (dead := [x for x in spans if x in names and spans[x][1] < time]):
            self.inputs.sensors[name].heard_at = -np.inf
            lines += self._supervisor.outages.fails(name, "silent", *spans[name])
        return self._failing(lines) + self._classify() if dead else []

    def _check_heat(self, thermometers: list[Sensor]) -> list[Output]:
        """A thermometer's limits hold even while there are no windows."""
        readings, end = Readings(), max(sensor.end for sensor in thermometers)
        if self.latest or all(sensor.heard_at < self.inputs.now for sensor in thermometers):
            return []
        self._supervisor.add_temperatures(readings)
        return self._watch.feed(Place(end, end, False), readings)

    def _classify(self) -> list[Output]:
        used, contract = self._supervisor.usable(), self.inputs.contract
        if not (self.classifier and self._grid and contract):
            return []
        if not (used and all(sensor.rate_hz for sensor in used)):
            self._hold_from(used, self._grid.needed_from)
            return []
        names = [sensor.name for sensor in used]
        if len(used) < len(contract.sensors):
            sensors = tuple(spec for spec in contract.sensors if spec.name in names)
            contract = replace(contract, sensors=sensors)
        self._grid.use(contract, max(self._supervisor.fitting_from.get(x, -np.inf) for x in names))
        signals = {sensor.name: sensor.buffer.latest for sensor in used}
        cutter = Cutter(contract, signals, {x.name: 1 / x.rate_hz for x in used}, self._rooms)
        places = self._grid.advance(cutter.signals, cutter.periods)
        self._hold_from(used, self._grid.needed_from)
        lines = [line for cut in cutter.batches(places) for line in self.classifier.classify(cut)]
        if places:
            self._latest = next(line for line in reversed(lines) if line.type == "window")
            lines += self._unmeasured_limits(self._latest)
            for name in self._rooms.keys() & names:
                self.inputs.sensors[name].buffer.room = self._rooms[name].picture
        last_end = places[-1].end if places else None
        return lines + self._failing([*self._supervisor.check_windows(used, last_end)])

    def _unmeasured_limits(self, window: Window) -> Iterator[Notice]:
        for name in self._watch.unmeasured if self._untold and not window.faults else ():
            may_come = self._is_polled and name != VELOCITY and window.time < FIRST_SAMPLE_S
            if name in self._untold and not may_come:
                self._untold.remove(name)
                yield Notice(f"The {name} limit is not being checked. {UNMEASURED[name]}")

    def _hold_from(self, used: list[Sensor], time: float) -> None:
        """Keep what coming windows need, but wait for no sensor that may never catch up."""
        window = self._grid.contract.window.seconds if self._grid else 0.0
        is_waiting = self._is_polled and not all(x.is_live(self.inputs.now) for x in used)
        for sensor in self.inputs.needed:
            is_brief = is_waiting or sensor not in used
            sensor.buffer.needed_from = max(time, sensor.end - window) if is_brief else time


def classify_recording(
    model: "Snapshot", signals: Signals, stream: bool = True, tuning: Tuning = AS_TRAINED
) -> Iterator[Result]:
    """The results that the service would give. Without ``stream``, a take is one window."""
    engine, cutter = Engine(model, tuning), Cutter.of(signals, model.manifest.contract)
    others = (signal for name, signal in signals.items() if name not in cutter.signals)
    engine._supervisor.recorded = [signal for signal in others if signal.layout.is_thermometer]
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
    return _split(signals, largest.times[step::step].tolist())


def _split(signals: Signals, times: list[float]) -> Iterator[Signals]:
    for start, end in itertools.pairwise([-np.inf, *times, np.inf]):
        yield {name: x.between(start, end) for name, x in signals.items()} if times else signals


def _cut_alike(first: Contract, second: Contract) -> bool:
    names = [[spec.name for spec in each.sensors] for each in (first, second)]
    return first.window == second.window and names[0] == names[1]
